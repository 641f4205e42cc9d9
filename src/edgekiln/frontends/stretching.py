"""Resizing as models ask for it: by scales or to sizes, under a rule for placing samples."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import resizing
from edgekiln.frontends.quantizing import dequantized, quantized
from edgekiln.frontends.refusal import Unsupported, fixed, refuse_if
from edgekiln.frontends.resizing import ROUNDINGS, Grid
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import Dim, lower, upper

_HALF = Fraction(1, 2)


COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
]


class Stretch(NamedTuple):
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


class Method(NamedTuple):
    """How samples are placed and taken. The names are ONNX's."""

    mode: str
    """One of "nearest", "linear" and "cubic"."""
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_floor"
    slope: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False

    def sample(
        self, x: Tensor, grids: Mapping[int, Grid], stretches: Mapping[int, Stretch]
    ) -> Tensor:
        if self.mode == "nearest":
            return resizing.nearest(x, grids, dict.fromkeys(grids, ROUNDINGS[self.rounding]))
        grids = dict(grids)
        for axis, grid in grids.items():
            if self.antialias and stretches[axis].fixed_scale < 1:
                grids[axis] = replace(grid, blur=1 / stretches[axis].fixed_scale)
        filter = resizing.cubic(self.slope) if self.mode == "cubic" else resizing.LINEAR
        y = resizing.interpolate(_real(x), grids, filter, exclude_outside=self.exclude_outside)
        return _stored(y, x)


def resize(x: Tensor, stretches: Mapping[int, Stretch], method: Method) -> Tensor:
    """`stretches` are keyed by axis, and come from `by_scale` or `to_size`."""
    mode, coordinates, rounding = method[:3]
    x, stretches = spread_single_cells(x, stretches)
    varying = {
        axis: _coordinates(x, stretches.pop(axis), coordinates)
        for axis, stretch in list(stretches.items())
        if stretch.varies and not (mode == "nearest" and _repeats(stretch, coordinates, rounding))
    }
    if mode == "nearest":
        for axis, at in varying.items():
            x = resizing.nearest_at(x, axis, at, rounding)
    elif varying:
        needs_tables = method.antialias or method.exclude_outside
        refuse_if(needs_tables, "antialias and exclude_outside need fixed sizes")
        x = _stored(resizing.interpolate_at(_real(x), varying, mode, method.slope), x)
    grids = {axis: grid_of(stretch, coordinates) for axis, stretch in stretches.items()}
    return method.sample(x, grids, stretches)


def by_scale(extent: Dim, scale: float) -> Stretch:
    if scale.is_integer():
        return Stretch(extent, extent * int(scale), Fraction(scale))
    numerator, denominator = scale.as_integer_ratio()
    if not isinstance(extent, int) and upper(extent) * numerator < 2**24:  # Nothing is rounded.
        return Stretch(extent, extent * numerator // denominator, Fraction(scale))
    # In single precision, as exporters expect: 10 × 0.7 is 7, though the float is under 0.7.
    with np.errstate(over="ignore"):
        size = np.float32(fixed(extent, "an axis scaled by a fraction")) * np.float32(scale)
    return Stretch(extent, math.floor(size), Fraction(scale))


def to_size(extent: Dim, size: Dim) -> Stretch:
    if size == extent:
        return Stretch(extent, size, Fraction(1))
    require(lower(size) >= 1 and extent != 0, f"cannot resize an axis from {extent} to {size}")
    if isinstance(extent, int) and isinstance(size, int):
        return Stretch(extent, size, Fraction(size, extent))
    if extent == 1:  # Any scale but 1 gives the same: copies of the one cell.
        return Stretch(extent, size, Fraction(2))
    if isinstance(factor := size // extent, int) and factor * extent == size:
        return Stretch(extent, size, Fraction(factor))
    return Stretch(extent, size, None)


def spread_single_cells(
    x: Tensor, stretches: Mapping[int, Stretch]
) -> tuple[Tensor, dict[int, Stretch]]:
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


def grid_of(stretch: Stretch, coordinates: str) -> Grid:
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


def _repeats(stretch: Stretch, coordinates: str, rounding: str) -> bool:
    """Whether the nearest samples just repeat each input, whatever the size."""
    if stretch.scale is None or coordinates == "align_corners":
        return False
    grid = grid_of(stretch, coordinates)
    return resizing.repetition(grid, stretch.extent, ROUNDINGS[rounding]) is not None


def _coordinates(x: Tensor, stretch: Stretch, coordinates: str) -> Tensor:
    """What `grid_of` describes, computed by the graph. Each is rounded once, so ties are exact."""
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


def _real(x: Tensor) -> Tensor:
    """Quantisers leave a Resize on the stored integers, which are then on a scale of 1."""
    is_narrow = x.dtype.is_integer and x.dtype.size <= 2
    return dequantized(x, x.constant(np.ones((), np.float32)), None) if is_narrow else x


def _stored(y: Tensor, like: Tensor) -> Tensor:
    return y if y.dtype == like.dtype else quantized(y, y.scalar(1), like.scalar(0))
