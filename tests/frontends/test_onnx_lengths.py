"""Ops along an axis whose length depends on the data, or may be zero."""

import numpy as np
import pytest

import edgekiln as ek
from tests.frontends.onnx_models import assert_same, ints, model, node, random, run_onnxruntime

X = random(40)
LEVELS = [-9, 0, 1.5, 9]  # They keep all, about half, a few and none.


def after_masking(*nodes, outputs="y", **constants):
    """A model in which `mask` marks the elements of `x` above `level`, and `kept` holds them."""
    start = [node("Greater", "x level", "mask"), node("Compress", "x mask", "kept")]
    return model([*start, *nodes], {"x": X, "level": ()}, constants, outputs)


def above(level):
    return {"x": X, "level": np.array(level, np.float32)}


def agree(proto):
    compiled = ek.compile(proto, threads=1)
    for feeds in map(above, LEVELS):
        assert_same(compiled.run(feeds).values(), run_onnxruntime(proto, feeds))


@pytest.mark.parametrize(
    "second",
    [
        [node("Compress", "other mask", "also")],
        [
            node("NonZero", "mask", "rows"),
            node("Transpose", "rows", "columns"),
            node("GatherND", "other columns", "also"),
        ],
    ],
    ids=["Compress", "NonZero"],
)
def test_two_uses_of_a_mask_fit_together(second):
    agree(after_masking(*second, node("Mul", "kept also", "y"), other=random(40, seed=1)))


def test_different_masks_do_not_fit_together():
    nodes = node("Not", "mask", "rest"), node("Compress", "x rest", "also")
    with pytest.raises(ek.UnsupportedError, match="depends on the data"):
        ek.compile(after_masking(*nodes, node("Mul", "kept also", "y")))


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(0, 10, 1), (1, 2**63 - 1, 1), (-5, 2**63 - 1, 1), (2, -1, 1), (3, 30, 2), (-1, -(2**63), -1)],
)
def test_a_slice_is_clamped_to_the_length(start, end, step):
    limits = {"start": ints(start), "end": ints(end), "axis": ints(0), "step": ints(step)}
    agree(after_masking(node("Slice", "kept start end axis step", "y"), **limits))


def test_top_k_of_at_most_the_length():
    nodes = node("Shape", "kept", "n"), node("Min", "n most", "k"), node("TopK", "kept k", "y at")
    agree(after_masking(*nodes, outputs="y at", most=ints(20)))


def test_searching_an_empty_axis_fails_the_run_and_names_the_node():
    compiled = ek.compile(after_masking(node("ArgMax", "kept", "y", name="it")))
    with pytest.raises(ek.InputError, match=r"'it'.*empty"):
        compiled.run(above(9))
    assert compiled.run(above(0))["y"] == X[X > 0].argmax()


def test_a_cache_may_start_empty():
    nodes = [
        node("Concat", "past x", "present", axis=0),
        node("Gemm", "x present", "scores", transB=1),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights present", "y"),
    ]
    proto = model(nodes, {"past": ("n", 8), "x": (1, 8)}, outputs="y present")
    compiled, past = ek.compile(proto, {"past": (range(33), 8)}), random(0, 8)
    for step in range(4):
        feeds = {"past": past, "x": random(1, 8, seed=step)}
        y, past = compiled.run(feeds).values()
        assert_same([y, past], run_onnxruntime(proto, feeds))
