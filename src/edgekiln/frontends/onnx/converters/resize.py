"""Resize, and Upsample, which it replaced."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from edgekiln.frontends import resizing, stretching
from edgekiln.frontends.axes import resolve_axes
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.resizing import ROUNDINGS, Grid
from edgekiln.frontends.stretching import Method, Stretch
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


@converts("Upsample", "Resize")
def resize(node: Node) -> Tensor:
    if node.op_type == "Upsample" or node.opset < 11:
        return _early_resize(node)
    mode = node.choice("mode", ["nearest", "linear", "cubic"])
    coordinates = node.choice(
        "coordinate_transformation_mode", [*stretching.COORDINATES, "tf_crop_and_resize"]
    )
    rounding, slope = node.choice("nearest_mode", ROUNDINGS), node.real("cubic_coeff_a", -0.75)
    exclude_outside = node.flag("exclude_outside")
    antialias, outside = node.flag("antialias"), node.real("extrapolation_value", 0.0)
    crops = coordinates == "tf_crop_and_resize"

    method = Method(mode, coordinates, rounding, slope, antialias, exclude_outside)
    x, stretches = node.input(), _requested(node)
    if not crops:
        node.ignore_input(1)  # Only cropping uses the region.
        return stretching.resize(x, stretches, method)
    grids = _cropping_grids(node, stretches)
    return resizing.fill_outside(method.sample(x, grids, stretches), grids, x.shape, outside)


def _cropping_grids(node: Node, stretches: Mapping[int, Stretch]) -> dict[int, Grid]:
    """The region gives each axis' first and last sample, as fractions of the input."""
    region, count = node.numbers(1, "region").reshape(-1), len(stretches)
    require(len(region) == 2 * count and np.isfinite(region).all(), f"the region is {region}")
    grids = {}
    for (axis, stretch), ends in zip(stretches.items(), region.reshape(2, -1).T, strict=True):
        if stretch.size == stretch.extent and ends.tolist() == [0, 1]:
            continue
        last, size = fixed(stretch.extent, "a cropped axis") - 1, fixed(stretch.size, "its size")
        start, stop = (Fraction(float(end)) * last for end in ends)
        first = start if size > 1 else (start + stop) / 2
        grids[axis] = Grid(size, first, (stop - start) / max(size - 1, 1))
    return grids


def _early_resize(node: Node) -> Tensor:
    """Before opset 11 the rules went unwritten. These are the ones that runtimes settled on."""
    mode = node.choice("mode", ["nearest", "linear", "bilinear"])
    scales = node.reals("scales") if node.opset < 9 else _scales(node, 1)
    x = node.input()
    stretches = _by_scales(x, range(x.rank), scales)
    if mode != "nearest":
        return stretching.resize(x, stretches, Method("linear", "asymmetric"))
    x, stretches = stretching.spread_single_cells(x, stretches)
    grids = {axis: stretching.grid_of(stretch, "asymmetric") for axis, stretch in stretches.items()}
    roundings = {
        a: ROUNDINGS["ceil" if s.fixed_scale < 1 else "floor"] for a, s in stretches.items()
    }
    return resizing.nearest(x, grids, roundings)


def _scales(node: Node, position: int) -> list[float]:
    scales = node.numbers(position, "scales")
    require(scales.dtype == np.float32, f"its scales must be float32, not {scales.dtype}")
    return list(scales.reshape(-1).tolist())


def _requested(node: Node) -> dict[int, Stretch]:
    policy = node.choice("keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"])
    scales = _scales(node, 2) if node.has_input(2) else []
    sizes = node.dims(3, "sizes") if node.has_input(3) else []
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    x = node.input()
    axes = resolve_axes(node.integers("axes", ()) or range(x.rank), x.rank)
    if scales:  # The policy applies to sizes only.
        return _by_scales(x, axes, scales)
    require(len(sizes) == len(axes), f"{len(sizes)} sizes do not fit {len(axes)} axes")
    stretches = {
        a: stretching.to_size(x.shape[a], size) for a, size in zip(axes, sizes, strict=True)
    }
    return stretches if policy == "stretch" else _keeping_aspect(stretches, policy)


def _by_scales(x: Tensor, axes: Sequence[int], scales: Sequence[float]) -> dict[int, Stretch]:
    require(len(scales) == len(axes), f"{len(scales)} scales do not fit {len(axes)} axes")
    require(all(0 < scale < math.inf for scale in scales), f"scales {scales} must be positive")
    return {
        axis: stretching.by_scale(x.shape[axis], scale)
        for axis, scale in zip(axes, scales, strict=True)
    }


def _keeping_aspect(stretches: Mapping[int, Stretch], policy: str) -> dict[int, Stretch]:
    what = "an axis that keeps its aspect ratio"
    extents = {axis: fixed(stretch.extent, what) for axis, stretch in stretches.items()}
    for stretch in stretches.values():
        fixed(stretch.size, what)
    scale = (min if policy == "not_larger" else max)(s.fixed_scale for s in stretches.values())
    return {
        a: Stretch(n, math.floor(n * scale + Fraction(1, 2)), scale) for a, n in extents.items()
    }
