"""ONNX's own node cases. Each is answered rightly or refused."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from edgekiln.errors import UnsupportedError
from edgekiln.frontends.onnx import OPSETS, supported_ops
from tests.frontends.onnx_models import assert_same, evaluate, import_graph


def as_array(item):
    return numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item


def is_plain(item):
    return isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "fiub"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        found = load_model_tests(kind="node")
    return [
        case
        for case in found
        if all(entry.version in OPSETS for entry in case.model.opset_import if not entry.domain)
    ]


def passes(case, first_constant):
    """Whether the case is supported with its inputs from `first_constant` on as initializers."""
    inputs, expected = ([as_array(item) for item in items] for items in case.data_sets[0])
    if not all(map(is_plain, inputs + expected)):
        return False
    proto = onnx.ModelProto()
    proto.CopyFrom(case.model)
    feeds = {info.name: np.asarray(x) for info, x in zip(proto.graph.input, inputs, strict=True)}
    for name in list(feeds)[first_constant:]:
        proto.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    try:
        graph = import_graph(proto, **{name: x.shape for name, x in feeds.items()})
    except UnsupportedError:
        return False
    assert_same(evaluate(graph, feeds), list(map(np.asarray, expected)), case.rtol, 1e-6)
    return True


def test_every_case_is_right_or_refused(cases):
    passed, wrong = [], {}
    for case in cases:
        try:
            if any([passes(case, 99), passes(case, 1)]) or passes(case, 0):
                passed.append(case)
        except Exception as fault:
            wrong[case.name] = str(fault)
    assert not wrong
    assert len(passed) >= 975
    exercised = {node.op_type for case in passed for node in case.model.graph.node}
    assert exercised == set(supported_ops())
