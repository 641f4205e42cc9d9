"""Resize, and Upsample, which it replaced."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import resizing
from edgekiln.frontends.onnx.converters.quantization import dequantized, quantized
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, resolve_axes
from edgekiln.frontends.refusal import Unsupported, fixed, refuse_if
from edgekiln.frontends.resizing import ROUNDINGS, Grid
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import Dim, lower, upper

_HALF = Fraction(1, 2)
_COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]


class _Stretch(NamedTuple):
    """What happens to one axis. The scale need not be `size / extent`, since sizes are rounded."""

    extent: Dim
    size: Dim
    scale: Fraction | None
    """None if it is `size / extent`, and that varies."""

    @property
    def varies(self) -> bool:
        return not (isinstance(self.extent, int) and isinstance(self.size, int))

    @property
    def fixed_scale(self) -> Fraction:
        if self.scale is None:
            raise Unsupported(f"resizing from {self.extent} to {self.size} is not by a fixed scale")
        return self.scale


@converts("Upsample", "Resize")
def resize(node: Node) -> Tensor:
    if node.op_type == "Upsample" or node.opset < 11:
        return _early_resize(node)
    mode = node.choice("mode", ["nearest", "linear", "cubic"])
    coordinates = node.choice("coordinate_transformation_mode", _COORDINATES)
    rounding, slope = node.choice("nearest_mode", ROUNDINGS), node.real("cubic_coeff_a", -0.75)
    exclude_outside = node.flag("exclude_outside")
    antialias, outside = node.flag("antialias"), node.real("extrapolation_value", 0.0)
    crops = coordinates == "tf_crop_and_resize"

    if crops:
        x, stretches = node.input(), _requested(node)
        grids = _cropping_grids(node, stretches)
    else:
        node.ignore_input(1)  # Only cropping uses the region.
        x, stretches = _spread_single_cells(node.input(), _requested(node))
        varying = {
            axis: _coordinates(x, stretches.pop(axis), coordinates)
            for axis, stretch in list(stretches.items())
            if stretch.varies
            and not (mode == "nearest" and _repeats(stretch, coordinates, rounding))
        }
        if mode == "nearest":
            for axis, at in varying.items():
                x = resizing.nearest_at(x, axis, at, rounding)
        elif varying:
            refuse_if(
                antialias or exclude_outside, "antialias and exclude_outside need fixed sizes"
            )
            x = _stored(resizing.interpolate_at(_real(x), varying, mode, slope), x)
        grids = {axis: _grid(stretch, coordinates) for axis, stretch in stretches.items()}
    if mode == "nearest":
        y = resizing.nearest(x, grids, dict.fromkeys(grids, ROUNDINGS[rounding]))
    else:
        for axis, grid in grids.items():
            if antialias and stretches[axis].fixed_scale < 1:
                grids[axis] = replace(grid, blur=1 / stretches[axis].fixed_scale)
        filter = resizing.cubic(slope) if mode == "cubic" else resizing.LINEAR
        y = resizing.interpolate(_real(x), grids, filter, exclude_outside=exclude_outside)
        y = _stored(y, x)
    return resizing.fill_outside(y, grids, x.shape, outside) if crops else y


def _real(x: Tensor) -> Tensor:
    """Quantisers leave a Resize on the stored integers, which are then on a scale of 1."""
    is_narrow = x.dtype.is_integer and x.dtype.size <= 2
    return dequantized(x, x.constant(np.ones((), np.float32)), None) if is_narrow else x


def _stored(y: Tensor, like: Tensor) -> Tensor:
    return y if y.dtype == like.dtype else quantized(y, y.scalar(1), like.scalar(0))


def _cropping_grids(node: Node, stretches: Mapping[int, _Stretch]) -> dict[int, Grid]:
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
    x, stretches = _spread_single_cells(x, _by_scales(x, range(x.rank), scales))
    grids = {axis: _grid(stretch, "asymmetric") for axis, stretch in stretches.items()}
    if mode != "nearest":
        return _stored(resizing.interpolate(_real(x), grids, resizing.LINEAR), x)
    roundings = {
        a: ROUNDINGS["ceil" if s.fixed_scale < 1 else "floor"] for a, s in stretches.items()
    }
    return resizing.nearest(x, grids, roundings)


def _scales(node: Node, position: int) -> list[float]:
    scales = node.numbers(position, "scales")
    require(scales.dtype == np.float32, f"its scales must be float32, not {scales.dtype}")
    return list(scales.reshape(-1).tolist())


def _requested(node: Node) -> dict[int, _Stretch]:
    policy = node.choice("keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"])
    scales = _scales(node, 2) if node.has_input(2) else []
    sizes = node.dims(3, "sizes") if node.has_input(3) else []
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    x = node.input()
    axes = resolve_axes(node.integers("axes", ()) or range(x.rank), x.rank)
    if scales:  # The policy applies to sizes only.
        return _by_scales(x, axes, scales)
    require(len(sizes) == len(axes), f"{len(sizes)} sizes do not fit {len(axes)} axes")
    stretches = {a: _to_size(x.shape[a], size) for a, size in zip(axes, sizes, strict=True)}
    return stretches if policy == "stretch" else _keeping_aspect(stretches, policy)


def _by_scales(x: Tensor, axes: Sequence[int], scales: Sequence[float]) -> dict[int, _Stretch]:
    require(len(scales) == len(axes), f"{len(scales)} scales do not fit {len(axes)} axes")
    require(all(0 < scale < math.inf for scale in scales), f"scales {scales} must be positive")
    return {axis: _by_scale(x.shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)}


def _by_scale(extent: Dim, scale: float) -> _Stretch:
    if scale.is_integer():
        return _Stretch(extent, extent * int(scale), Fraction(scale))
    numerator, denominator = scale.as_integer_ratio()
    if not isinstance(extent, int) and upper(extent) * numerator < 2**24:  # Nothing is rounded.
        return _Stretch(extent, extent * numerator // denominator, Fraction(scale))
    # In single precision, as exporters expect: 10 × 0.7 is 7, though the float is under 0.7.
    with np.errstate(over="ignore"):
        size = np.float32(fixed(extent, "an axis scaled by a fraction")) * np.float32(scale)
    return _Stretch(extent, math.floor(size), Fraction(scale))


def _to_size(extent: Dim, size: Dim) -> _Stretch:
    if size == extent:
        return _Stretch(extent, size, Fraction(1))
    require(lower(size) >= 1 and extent != 0, f"cannot resize an axis from {extent} to {size}")
    if isinstance(extent, int) and isinstance(size, int):
        return _Stretch(extent, size, Fraction(size, extent))
    if extent == 1:  # Any scale but 1 gives the same: copies of the one cell.
        return _Stretch(extent, size, Fraction(2))
    if isinstance(factor := size // extent, int) and factor * extent == size:
        return _Stretch(extent, size, Fraction(factor))
    return _Stretch(extent, size, None)


def _keeping_aspect(stretches: Mapping[int, _Stretch], policy: str) -> dict[int, _Stretch]:
    what = "an axis that keeps its aspect ratio"
    extents = {axis: fixed(stretch.extent, what) for axis, stretch in stretches.items()}
    for stretch in stretches.values():
        fixed(stretch.size, what)
    scale = (min if policy == "not_larger" else max)(s.fixed_scale for s in stretches.values())
    return {a: _Stretch(n, math.floor(n * scale + _HALF), scale) for a, n in extents.items()}


def _spread_single_cells(
    x: Tensor, stretches: Mapping[int, _Stretch]
) -> tuple[Tensor, dict[int, _Stretch]]:
    """Deal with the axes on which all modes agree, and return the stretches that remain."""
    remaining = {}
    for axis, stretch in stretches.items():
        if stretch.extent == 1:
            x = x.broadcast(ops.with_axis(x.shape, axis, stretch.size))
        elif stretch.size == 0:
            x = x.slice(axis, 0, 0)
        elif stretch.scale != 1:
            remaining[axis] = stretch
    return x, remaining


def _grid(stretch: _Stretch, coordinates: str) -> Grid:
    extent, size, _ = stretch
    step, zero = 1 / stretch.fixed_scale, Fraction(0)
    match coordinates:
        case "asymmetric":
            return Grid(size, zero, step)
        case "align_corners" | "pytorch_half_pixel" if size == 1:
            return Grid(size, zero, step)
        case "align_corners":
            what = "an axis resized with align_corners"
            return Grid(size, zero, Fraction(fixed(extent, what) - 1, fixed(size, what) - 1))
        case "tf_half_pixel_for_nn":
            return Grid(size, step / 2, step)
        case "half_pixel_symmetric" if isinstance(extent, int) and isinstance(size, int):
            uncovered = extent - size * step  # By rounding the size. Whole scales leave nothing.
            return Grid(size, uncovered / 2 + step / 2 - _HALF, step)
    return Grid(size, step / 2 - _HALF, step)


def _repeats(stretch: _Stretch, coordinates: str, rounding: str) -> bool:
    """Whether the nearest samples just repeat each input, whatever the size."""
    if stretch.scale is None or coordinates == "align_corners":
        return False
    grid = _grid(stretch, coordinates)
    return resizing.repetition(grid, stretch.extent, ROUNDINGS[rounding]) is not None


def _coordinates(x: Tensor, stretch: _Stretch, coordinates: str) -> Tensor:
    """What `_grid` describes, computed by the graph. Each is rounded once, so ties are exact."""
    real = x.constant(np.zeros((), DType.f64.numpy))
    index, extent, size = real.counting(stretch.size), *map(real.size, stretch[:2])
    new, old = (
        map(real.scalar, stretch.scale.as_integer_ratio()) if stretch.scale else (size, extent)
    )
    centres = (index * 2 + 1) * old
    match coordinates:
        case "asymmetric":
            return index * old / new
        case "align_corners":
            return index * (extent - 1) / (size - 1).map("max", 1)
        case "tf_half_pixel_for_nn":
            return centres / (new * 2)
        case "half_pixel_symmetric":
            return (centres - new + extent * new - size * old) / (new * 2)
        case "pytorch_half_pixel":
            return (size > 1).select((centres - new) / (new * 2), 0)
    return (centres - new) / (new * 2)
