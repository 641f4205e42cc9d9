"""What ONNX's node cases leave out: old opsets, edges, and the form of the imported graph."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgekiln import ops
from tests.frontends.onnx_models import (
    assert_same,
    check,
    check_single,
    evaluate,
    floats,
    import_graph,
    ints,
    model,
    node,
    random,
    single,
)

X = random(2, 4, 3, 5)
STATISTICS = [random(4, seed=1), random(4, seed=2), random(4, seed=3), np.abs(random(4))]


@pytest.mark.parametrize(
    ("op_type", "opset", "constants", "attributes"),
    [
        ("Softmax", 11, [], {}),
        ("Softmax", 11, [], {"axis": 2}),
        ("Softmax", 13, [], {"axis": 1}),
        ("LogSoftmax", 7, [], {}),
        ("Clip", 7, [], {"min": -0.5}),
        ("Clip", 11, [None, np.float32(0.5)], {}),
        ("LeakyRelu", 7, [], {"alpha": 1.5}),
        ("LeakyRelu", 7, [], {"alpha": -0.5}),
        ("PRelu", 9, [random(4, 1, 1)], {}),
        ("Pow", 15, [np.int64(3)], {}),
        ("Dropout", 7, [], {"ratio": 0.3}),
        ("Slice", 9, [], {"starts": [1, -3], "ends": [9, -1], "axes": [1, 3]}),
        ("Pad", 7, [], {"pads": [0, 1, -1, 2, 0, 0, 2, -3], "value": 1.5}),
        ("Pad", 11, [ints(0, 0, 2, -1, 0, 0, 1, 3)], {"mode": "reflect"}),
        ("Pad", 19, [ints(2, 1, 0, 3), None, ints(-1, 1)], {"mode": "edge"}),
        ("Pad", 19, [ints(0, 0, 2, 1, 0, 0, 1, 3)], {"mode": "wrap"}),
        ("Unsqueeze", 11, [], {"axes": [-1, 0]}),
        ("Flatten", 11, [], {"axis": 4}),
        ("ReduceMean", 11, [], {"axes": [-1, 1], "keepdims": 0}),
        ("ReduceSum", 11, [], {"axes": [2]}),
        ("ReduceL2", 13, [], {}),
        ("Gather", 13, [ints([0, -1], [3, 3])], {"axis": 1}),
        ("Gather", 13, [ints()], {"axis": 1}),
        ("Tile", 13, [ints(1, 2, 0, 3)], {}),
        ("Expand", 13, [ints(3, 1, 1, 1, 1)], {}),
        ("MatMul", 13, [random(5)], {}),
        ("LRN", 7, [], {"size": 3, "alpha": 0.5}),
        ("LRN", 7, [], {"size": 11, "alpha": 0.5}),
        ("BatchNormalization", 7, STATISTICS, {"epsilon": 0.1, "momentum": 0.5}),
        ("BatchNormalization", 7, [np.abs(random(4, 3, 5))] * 4, {"spatial": 0}),
        ("GroupNormalization", 21, STATISTICS[:2], {"num_groups": 2}),
    ],
)
def test_op(op_type, opset, constants, attributes):
    check_single(op_type, X, *constants, opset=opset, **attributes)


def test_group_normalization_once_scaled_whole_groups():
    scale, bias = random(2), random(2, seed=1)
    old = single("GroupNormalization", X, scale, bias, num_groups=2, opset=18)
    new = single("GroupNormalization", X, scale.repeat(2), bias.repeat(2), num_groups=2, opset=21)
    assert_same(*(evaluate(import_graph(proto), {"x": X}) for proto in (old, new)))


def test_split():
    check_single("Split", X, outputs="a b", axis=-1, split=[2, 3], opset=11)
    check_single("Split", X, outputs="a b", axis=1, opset=7)
    check_single("Split", X, outputs="a b c", axis=3, num_outputs=3)


def test_slices_are_clamped():
    positions = [-(2**63), -6, -5, -1, 0, 2, 5, 2**40]
    for start, end, step in product(positions, positions, [1, 3, -1, -2]):
        check_single("Slice", random(5), ints(start), ints(end), ints(0), ints(step))


@pytest.mark.parametrize("op_type", ["Softplus", "Mish", "Elu", "Selu", "Celu", "HardSwish"])
def test_activations_survive_large_inputs(op_type):
    check_single(op_type, floats(-1e4, -100, -1, 0, 1, 100, 1e4))


def test_evenly_spaced_indices_become_a_slice():
    graph = check_single("Gather", X, ints(-1, 2, 0), axis=3)
    assert [node.op for node in graph.nodes] == [ops.Slice(3, 4, 3, -2)]


def test_half_precision_weights_fold_through_a_cast():
    nodes = [node("Cast", "half", "w", to=TensorProto.FLOAT), node("Mul", "w x", "y")]
    graph = check(model(nodes, {"x": X}, {"half": random(5).astype(np.float16)}), x=X)
    assert graph.outputs["y"].operands[1].constant.shape == (1, 1, 1, 5)


def sparse(indices):
    values = numpy_helper.from_array(floats(7, 8), "values")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 2])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.5, 2.0]}, floats(1.5, 2)),
        ({"value_int": 3}, np.int64(3)),
        ({"value_ints": [3, 4]}, ints(3, 4)),
        ({"value": helper.make_tensor("", TensorProto.INT8, [2], [-3, 4])}, np.int8([-3, 4])),
        ({"sparse_value": sparse(ints(1, 2))}, floats([0, 7], [8, 0])),
        ({"sparse_value": sparse(ints([0, 1], [1, 0]))}, floats([0, 7], [8, 0])),
    ],
)
def test_constant_forms(attributes, expected):
    graph = import_graph(model([node("Constant", "", "y", **attributes)], {}))
    assert_same(evaluate(graph, {}), [expected])


def test_names_and_origins():
    nodes = [
        node("Conv", "x w b", "c", name="conv"),
        node("Identity", "c", "same"),
        node("Relu", "same", "y"),
    ]
    constants = {"w": random(3, 4, 1, 1), "b": random(3)}
    graph = check(model(nodes, {"x": X}, constants, outputs="y same x"), x=X)
    assert list(graph.outputs) == ["y", "same", "x"]
    computed = [(n.op.mnemonic, n.result.name, n.origins) for n in graph.nodes if n.inputs]
    assert computed == [("conv", "", ("conv",)), ("map", "c", ("conv",)), ("map", "y", ("Relu y",))]
