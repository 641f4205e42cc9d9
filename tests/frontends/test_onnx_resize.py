"""Resize and Upsample."""

from itertools import product

import numpy as np
import pytest

from edgekiln import ops
from tests.frontends.onnx_models import (
    check_single,
    evaluate,
    floats,
    import_graph,
    ints,
    ops_of,
    random,
    single,
)

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [(2, 3), (0.5, 0.25), (1.5, 0.75), (1, 4), (0.125, 2.25)]
SIZES = [(16, 12), (4, 3), (1, 9), (13, 1), (5, 7)]


def sweep(**attributes):
    x = random(1, 2, 8, 6)
    for scales in SCALES:
        check_single("Resize", x, None, floats(1, 1, *scales), **attributes)
    for sizes in SIZES:
        check_single("Resize", x, None, None, ints(1, 2, *sizes), **attributes)


@pytest.mark.parametrize(("coordinates", "rounding"), list(product(COORDINATES, ROUNDINGS)))
def test_nearest(coordinates, rounding):
    sweep(coordinate_transformation_mode=coordinates, nearest_mode=rounding)


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_interpolation(coordinates):
    common = {"coordinate_transformation_mode": coordinates}
    sweep(mode="linear", **common)
    sweep(mode="cubic", **common)
    sweep(mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1, **common)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_tensorflow_nearest(rounding):
    options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
    check_single("Resize", random(2, 2, 4, 6), floats(), floats(1, 1, 2, 0.5), opset=11, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_opsets(mode):
    x = random(1, 2, 5, 10)
    check_single("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
    check_single("Upsample", x, floats(1, 1, 3, 2.5), mode=mode, opset=9)
    check_single("Resize", x, floats(1, 1, 2.5, 0.75), mode=mode, opset=10)


@pytest.mark.parametrize("scale", [0.3, 1 / 3, 0.6, 0.7, 1.2, 1.7])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel"])
def test_nearest_with_scales_that_floats_cannot_hold(scale, coordinates):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    check_single("Resize", random(40), None, floats(scale), **options)


def test_a_decimal_scale_gives_the_size_that_was_meant():
    check_single("Resize", random(1, 1, 10, 10), None, floats(1, 1, 0.7, 0.9), mode="linear")


@pytest.mark.parametrize(
    ("rounding", "positions"),
    [
        ("round_prefer_floor", [0, 2, 4, 6, 8, 10, 12]),
        ("round_prefer_ceil", [1, 3, 5, 7, 9, 11, 13]),
    ],
)
def test_ties(rounding, positions):
    graph = import_graph(single("Resize", (14,), None, None, ints(7), nearest_mode=rounding))
    (result,) = evaluate(graph, {"x": np.arange(14, dtype=np.float32)})
    assert result.tolist() == positions


def test_a_tie_survives_a_scale_that_floats_cannot_hold():
    # The middle sample lies at (1 + 1/2) × 20/3 − 1/2, which is exactly 9.5.
    for rounding, middle in ("round_prefer_floor", 9), ("round_prefer_ceil", 10):
        graph = import_graph(single("Resize", (20,), None, None, ints(3), nearest_mode=rounding))
        (result,) = evaluate(graph, {"x": np.arange(20, dtype=np.float32)})
        assert result.tolist() == [3, middle, 16]


def test_whole_factors_repeat_only_where_the_rounding_agrees():
    x, scales = random(1, 2, 3, 4), floats(1, 1, 2, 3)
    assert ops_of(check_single("Resize", x, None, scales), ops.Repeat) == [ops.Repeat((1, 1, 2, 3))]
    assert not ops_of(check_single("Resize", x, None, scales, nearest_mode="floor"), ops.Repeat)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing(mode):
    options = {"mode": mode, "antialias": 1, "exclude_outside": 1}
    check_single("Resize", random(1, 2, 13, 9), None, None, ints(1, 2, 4, 14), **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_cropping_fills_what_lies_outside(mode):
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    region = floats(0, 0, -0.2, 0.9, 1, 1, 0.83, 0.15)
    check_single("Resize", random(1, 2, 6, 7), region, None, ints(1, 2, 5, 4), mode=mode, **options)
