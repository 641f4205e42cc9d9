"""Indices that arrive at run time, and results whose length depends on the data."""

import numpy as np
import pytest

import edgekiln
from tests.frontends.onnx_compiled import check_fed, fed, run_compiled
from tests.frontends.onnx_models import (
    assert_same,
    floats,
    ints,
    model,
    node,
    random,
    run_onnxruntime,
)

X = random(3, 4, 5)


def indices(extent, *shape):
    return np.random.default_rng(shape).integers(-extent, extent, shape)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(axis):
    check_fed("Gather", X, indices(3, 2, 9), axis=axis)
    check_fed("Gather", X, np.int32(-2), axis=axis)
    check_fed("GatherElements", X, indices(3, 2, 3, 4), axis=axis)


@pytest.mark.parametrize(
    ("shape", "batch_axes"), [((7, 1), 0), ((2, 5, 3), 0), ((3, 2), 1), ((3, 4, 6, 1), 2)]
)
def test_gather_nd(shape, batch_axes):
    check_fed("GatherND", X, indices(3, *shape), batch_dims=batch_axes)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_combine_repeated_indices(reduction):
    where = indices(4, 2, 9, 3)
    check_fed("ScatterElements", X, where, random(2, 9, 3), axis=1, reduction=reduction)
    check_fed("ScatterND", X, indices(3, 20, 2), random(20, 5), reduction=reduction)


@pytest.mark.parametrize("bad", [3, -4, 2**32, -(2**63)])
@pytest.mark.parametrize(
    ("op_type", "shape", "updates"),
    [
        ("Gather", (2,), []),
        ("GatherElements", (1, 2, 2), []),
        ("GatherND", (2, 1), []),
        ("ScatterElements", (1, 2, 2), [random(1, 2, 2)]),
        ("ScatterND", (2, 1), [random(2, 4, 5)]),
    ],
)
def test_a_bad_index_fails_the_run_and_names_the_node(op_type, shape, updates, bad):
    where = np.zeros(shape, np.int64)
    where.flat[-1] = bad
    with pytest.raises(edgekiln.InputError, match=r"'it'.*out of range"):
        run_compiled(*fed(op_type, X, where, *updates))


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_keeps_ties_in_order(largest):
    x = random(3, 40, 2).round()
    check_fed("TopK", x, ints(7), outputs="y at", axis=1, largest=largest)


@pytest.mark.parametrize("x", [X.round(), X * 0, X > -9, ints(0, 2, 0)], ids=lambda x: x.dtype.name)
def test_non_zero(x):
    check_fed("NonZero", x)


def test_compress():
    check_fed("Compress", X, np.array([True, False, True]), axis=1)
    check_fed("Compress", X, random(60) > 0)
    check_fed("Compress", X, np.zeros(3, bool), axis=0)


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(is_sorted):
    options = {"outputs": "y first groups counts", "sorted": is_sorted}
    check_fed("Unique", X.round(), **options)
    check_fed("Unique", indices(1, 2, 20), axis=1, **options)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "least"), [(5, 0.2), (1000, None), (3, 99.0)])
def test_non_max_suppression(centred, most, least):
    boxes, scores = np.abs(random(2, 50, 4)), random(2, 3, 50)
    limits = ints(most), floats(0.3), least and floats(least)
    check_fed("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred)


@pytest.mark.parametrize("most", [0, 4, 2**63 - 1])
def test_suppression_by_a_stored_limit_among_any_number_of_boxes(most):
    only = node("NonMaxSuppression", "boxes scores most overlap least", "y")
    limits = {"most": ints(most), "overlap": floats(0.3), "least": floats(2)}
    proto = model([only], {"boxes": (2, "n", 4), "scores": (2, 80, "n")}, limits)
    compiled = edgekiln.compile(
        proto, {"boxes": (2, range(8401), 4), "scores": (2, 80, range(8401))}
    )
    for count in (8400, 0, 3, 70):
        feeds = {"boxes": np.abs(random(2, count, 4)), "scores": random(2, 80, count).round(1)}
        assert_same(compiled.run(feeds).values(), run_onnxruntime(proto, feeds))


@pytest.mark.parametrize("shape", [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
def test_suppression_of_nothing(shape):
    check_fed("NonMaxSuppression", random(shape[0], shape[2], 4), random(*shape), ints(2))


def test_one_hot_ignores_indices_out_of_range():
    check_fed("OneHot", indices(7, 3, 4), np.int64(5), floats(-1, 2), axis=1)


def test_reverse_sequence():
    check_fed("ReverseSequence", X, ints(4, 1, 3), batch_axis=0, time_axis=1)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_gives_the_first_of_equal_maxima(order):
    window = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 0, 0, 2]}
    check_fed("MaxPool", random(2, 3, 5, 6).round(), outputs="y at", storage_order=order, **window)
