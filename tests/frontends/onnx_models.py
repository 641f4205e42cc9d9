"""Small ONNX models for tests, and what onnxruntime and the core ops' references make of them."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from edgekiln import ir
from edgekiln.frontends.onnx import load

_TYPES = {"i": (TensorProto.INT64, []), "go": (TensorProto.BOOL, [])}


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def node(op_type, inputs, outputs, **attributes):
    """Names are separated by spaces, and `_` is one left out. None omits an attribute."""
    inputs, outputs = (["" if n == "_" else n for n in text.split()] for text in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, **attributes)


def model(nodes, inputs, constants=None, outputs="y", opset=19):
    """`inputs` maps each name to an example array, or to the shape of a float32 tensor."""
    graph = helper.make_graph(
        nodes,
        "test",
        [_declare(name, example) for name, example in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def _declare(name, example):
    if isinstance(example, np.ndarray):
        element_type = helper.np_dtype_to_tensor_dtype(example.dtype)
        return helper.make_tensor_value_info(name, element_type, example.shape)
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, example)


def block(inputs, nodes, outputs):
    """Inputs are float tensors, but for a loop's counter `i` and its condition `go`."""
    declared = [
        helper.make_tensor_value_info(name, *_TYPES.get(name, (TensorProto.FLOAT, None)))
        for name in inputs.split()
    ]
    results = map(helper.make_empty_tensor_value_info, outputs.split())
    return helper.make_graph(nodes, "block", declared, list(results))


def single(op_type, x, *constants, opset=19, outputs="y", **attributes):
    """One node, named `it`, on the input `x`. Its other inputs are constants, or None to omit."""
    names = ["_" if value is None else f"c{i}" for i, value in enumerate(constants)]
    given = {name: value for name, value in zip(names, constants, strict=True) if name != "_"}
    only = node(op_type, " ".join(["x", *names]), outputs, name="it", **attributes)
    return model([only], {"x": x}, given, outputs, opset)


def import_graph(proto, **shapes):
    """The verified graph. An input that is not in `shapes` has its declared shape."""
    loaded = load(proto.SerializeToString(), None)
    graph = loaded.to_graph({x.name: x.shape for x in loaded.inputs} | shapes)
    ir.verify(graph)
    return graph


def evaluate(graph, feeds):
    return list(ir.evaluate(graph, [feeds[value.name] for value in graph.inputs]).values())


def run_onnxruntime(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(ours, theirs)


def check(proto, **feeds):
    """Assert that the model imports to a graph that agrees with onnxruntime, and return that."""
    graph = import_graph(proto, **{name: array.shape for name, array in feeds.items()})
    assert_same(evaluate(graph, feeds), run_onnxruntime(proto, feeds))
    return graph


def check_single(op_type, x, *constants, **options):
    return check(single(op_type, x, *constants, **options), x=x)


def ops_of(graph, kind):
    return [node.op for node in graph.nodes if isinstance(node.op, kind)]
