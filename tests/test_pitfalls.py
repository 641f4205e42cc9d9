"""Faults that inference tools keep shipping, and that only a whole compiled model would show."""

import numpy as np
import pytest
from onnx import TensorProto

import edgekiln as ek
from tests.frontends.onnx_compiled import run_compiled
from tests.frontends.onnx_models import (
    assert_same,
    floats,
    ints,
    model,
    node,
    random,
    run_onnxruntime,
)


def check(proto, **feeds):
    assert_same(run_compiled(proto, feeds), run_onnxruntime(proto, feeds))


def test_weights_may_arrive_through_a_cast_or_a_dequantise():
    nodes = [
        node("Cast", "halves", "first", to=TensorProto.FLOAT),
        node("DequantizeLinear", "bytes scales", "second", axis=0),
        node("Conv", "x first", "a"),
        node("Conv", "a second", "y"),
    ]
    constants = {
        "halves": random(4, 3, 1, 1).astype(np.float16),
        "bytes": (random(4, 4, 1, 1) * 40).astype(np.int8),
        "scales": floats(0.01, 0.02, 0.04, 0.08),
    }
    x = random(1, 3, 5, 6)
    check(model(nodes, {"x": x}, constants), x=x)


def test_a_bias_follows_its_axis_when_every_axis_has_its_size():
    nodes = [node("Conv", "x w bias", "a"), node("Add", "a bias", "b"), node("Mul", "b bias", "y")]
    x = random(4, 4, 4, 4)
    check(model(nodes, {"x": x}, {"w": random(4, 4, 1, 1), "bias": floats(1, 2, 3, 4)}), x=x)


def test_zero_padding_before_a_max_pool_counts_as_data():
    nodes = [node("Pad", "x pads", "a"), node("MaxPool", "a", "y", kernel_shape=[2, 2])]
    x = np.full((1, 1, 2, 2), -1, np.float32)
    (y,) = run_compiled(model(nodes, {"x": x}, {"pads": ints(0, 0, 1, 0, 0, 0, 0, 1)}), {"x": x})
    assert y.tolist() == [[[[0, 0], [-1, 0]]]]


def test_exposing_a_tensor_changes_no_result():
    nodes = [
        node("Conv", "x w", "a", pads=[1, 0, 0, 1]),
        node("BatchNormalization", "a scale shift shift scale", "b"),
        node("Relu", "b", "c"),
        node("Add", "c a", "y"),
    ]
    x = random(1, 3, 9, 8)
    constants = {"w": random(5, 3, 2, 2), "scale": abs(random(5)) + 1, "shift": random(5, seed=1)}
    for outputs in ("y", "y a", "b y", "c y b a"):
        check(model(nodes, {"x": x}, constants, outputs), x=x)


@pytest.mark.parametrize("op", ["Div", "Mod", "Pow", "Max"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_folding_agrees_with_the_compiled_code(op, dtype):
    a, b = (grid.astype(dtype) for grid in np.meshgrid([-7, -1, 0, 2, 9], [-2, -1, 0, 3]))
    nodes = [node(op, "a b", "y", fmod=1 if op == "Mod" else None)]
    folded = run_compiled(model(nodes, {}, {"a": a, "b": b}), {})
    assert_same(run_compiled(model(nodes, {"a": a, "b": b}), {"a": a, "b": b}), folded, 1e-6, 0)


def test_a_softmax_of_nothing_is_nan_and_large_logits_are_safe():
    x = np.float32([[-np.inf, -np.inf], [3e38, -3e38], [-1e4, -1e4], [0, -np.inf]])
    (y,) = run_compiled(model([node("Softmax", "x", "y")], {"x": x}), {"x": x})
    np.testing.assert_array_equal(y, [[np.nan, np.nan], [1, 0], [0.5, 0.5], [1, 0]])


def test_precision_is_never_lowered():
    x = np.float64([[1 + 2**-40, -1]])
    proto = model([node("MatMul", "x w", "y")], {"x": x}, {"w": np.ones((2, 1))})
    assert run_compiled(proto, {"x": x})[0].item() == 2**-40
    big = ints(2**62 + 1)
    proto = model([node("Add", "x one", "y")], {"x": big}, {"one": ints(1)})
    assert run_compiled(proto, {"x": big})[0].item() == 2**62 + 2


def test_empty_tensors_and_scalars_pass_through():
    nodes = [
        node("Mul", "x s", "a"),
        node("Concat", "a x", "y", axis=1),
        node("ReduceSum", "y", "z", keepdims=0),
    ]
    compiled = ek.compile(model(nodes, {"x": ("rows", 3), "s": ()}, outputs="y z"))
    outputs = compiled.run({"x": np.zeros((0, 3), np.float32), "s": np.float32(2)})
    assert (outputs["y"].shape, outputs["z"].shape, outputs["z"].item()) == ((0, 6), (), 0)


def test_negative_steps_and_axes_may_arrive_at_run_time():
    feeds = {
        "x": random(3, 7),
        "starts": ints(-2),
        "ends": ints(-99),
        "axes": ints(-1),
        "steps": ints(-2),
    }
    check(model([node("Slice", " ".join(feeds), "y")], feeds), **feeds)
