"""One ONNX node whose inputs arrive at run time, as compiled code and in onnxruntime."""

import numpy as np
from onnx import helper

import edgekiln
from tests.frontends.onnx_models import assert_same, model, node, run_onnxruntime


def fed(op_type, *arrays, outputs="y", opset=22, domain="", **attributes):
    """The model, whose node is named `it`, and its feeds. None omits an input."""
    names = ["_" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    feeds = {name: np.asarray(x) for name, x in zip(names, arrays, strict=True) if name != "_"}
    only = node(op_type, " ".join(names), outputs, name="it", domain=domain, **attributes)
    proto = model([only], feeds, outputs=outputs.replace("_", ""), opset=opset)
    if domain:
        proto.opset_import.append(helper.make_opsetid(domain, 1))
    return proto, feeds


def run_compiled(proto, feeds):
    return list(edgekiln.compile(proto, threads=1).run(feeds).values())


def check_fed(op_type, *arrays, **options):
    proto, feeds = fed(op_type, *arrays, **options)
    assert_same(run_compiled(proto, feeds), run_onnxruntime(proto, feeds))
