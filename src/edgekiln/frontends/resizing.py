"""Resizing, as tables of the positions that each result reads.

Coordinates are worked out as exact fractions, so that a tie falls the way its rounding rule says.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, lcm
from typing import TypeAlias

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends import warping
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, apply, concat
from edgekiln.ir import Shape
from edgekiln.symbolic import Dim

Rounding: TypeAlias = Callable[[Array], Array]

ROUNDINGS: dict[str, Rounding] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class Grid:
    """`size` samples along an axis. Sample `i` lies at the input coordinate `start + i * step`."""

    size: Dim
    start: Fraction
    step: Fraction
    blur: Fraction = Fraction(1)
    """How many times wider than usual the filter is, so that shrinking does not alias."""

    def coordinates(self, count: int) -> Array:
        """The first `count` coordinates, each rounded once only."""
        denominator = lcm(self.start.denominator, self.step.denominator)
        start, step = int(self.start * denominator), int(self.step * denominator)
        return (start + step * np.arange(count, dtype=np.float64)) / denominator

    def nearest(self, count: int, rounding: Rounding) -> Array:
        """The inputs nearest to the first `count` samples. They may lie beyond an edge."""
        # Models hold scales in single precision, so closer than that is a tie: with the float
        # nearest to 1/3, sample 1 lies at 2.9999999, and its author meant 3.
        from_edge = (self.coordinates(count) + 0.5).astype(np.float32)
        return rounding(from_edge.astype(np.float64) - 0.5).astype(np.int64)


@dataclass(frozen=True)
class Filter:
    """An interpolation kernel: the weight of an input at each distance under `radius`."""

    radius: int
    weight: Callable[[Array], Array]


LINEAR = Filter(1, lambda distance: 1 - distance)


def cubic(a: float) -> Filter:
    """Keys' kernel, whose slope at distance 1 is `a`."""

    def weight(d: Array) -> Array:
        near = ((a + 2) * d - (a + 3)) * d * d + 1
        far = a * (((d - 5) * d + 8) * d - 4)
        return np.where(d <= 1, near, far)

    return Filter(2, weight)


def nearest(x: Tensor, grids: Mapping[int, Grid], roundings: Mapping[int, Rounding]) -> Tensor:
    """Each sample is one input. Both mappings are keyed by axis."""
    factors = [1] * x.rank
    for axis, grid in grids.items():
        extent, rounding = x.shape[axis], roundings[axis]
        if factor := repetition(grid, extent, rounding):
            factors[axis] = factor
        else:
            x = x.take(axis, _nearest_positions(grid, extent, rounding))
    return apply(ops.Repeat(tuple(factors)), x) if max(factors, default=1) > 1 else x


def interpolate(
    x: Tensor, grids: Mapping[int, Grid], filter: Filter, *, exclude_outside: bool = False
) -> Tensor:
    """Taps beyond an edge read the edge, or with `exclude_outside` give their weight to others."""
    refuse_if(not x.dtype.is_float, f"cannot interpolate {x.dtype.value}")
    axes = tuple(sorted(grids))
    tables: list[Tensor] = []
    for axis in axes:
        positions, weights = _taps(grids[axis], x.shape[axis], filter, exclude_outside)
        tables += x.constant(positions.astype(np.int32)), x.constant(weights.astype(x.dtype.numpy))
    return apply(ops.Resample(axes), x, *tables) if axes else x


def nearest_at(x: Tensor, axis: int, coordinates: Tensor, rounding: str) -> Tensor:
    """Like `nearest`, at f64 coordinates that the graph computes because a size varies."""
    whole = {
        "round_prefer_floor": lambda at: (at - 0.5).map("ceil"),
        "round_prefer_ceil": lambda at: (at + 0.5).map("floor"),
    }.get(rounding, lambda at: at.map(rounding))(coordinates)
    return x.gather(axis, _inside(whole, x.shape[axis]))


def interpolate_at(x: Tensor, coordinates: Mapping[int, Tensor], mode: str, slope: float) -> Tensor:
    """Like `interpolate`, at coordinates that the graph computes because a size varies."""
    refuse_if(not x.dtype.is_float, f"cannot interpolate {x.dtype.value}")
    axes = tuple(sorted(coordinates))
    tables: list[Tensor] = []
    for axis in axes:
        taps = warping.taps(coordinates[axis].along(0, 2), mode, slope)
        tables.append(concat([_inside(tap.position, x.shape[axis]) for tap in taps], 1))
        tables.append(concat([tap.weight.cast(x.dtype) for tap in taps], 1))
    return apply(ops.Resample(axes), x, *tables) if axes else x


def _inside(whole: Tensor, extent: Dim) -> Tensor:
    return whole.clip(0, whole.size(extent - 1)).cast(DType.i32)


def fill_outside(y: Tensor, grids: Mapping[int, Grid], shape: Shape, value: float) -> Tensor:
    """`y`, with `value` for the samples that lie beyond the edges of an input of this shape."""
    for axis, grid in grids.items():
        coordinates = grid.coordinates(fixed(grid.size, "the new size")).astype(np.float32)
        inside = (coordinates >= 0) & (coordinates <= fixed(shape[axis], "a cropped axis") - 1)
        if not inside.all():
            y = y.constant(inside).along(axis, y.rank).select(y, value)
    return y


def _nearest_positions(grid: Grid, extent: Dim, rounding: Rounding) -> Array:
    last = fixed(extent, "an axis that is not simply repeated") - 1
    return grid.nearest(fixed(grid.size, "the new size"), rounding).clip(0, last)


def repetition(grid: Grid, extent: Dim, rounding: Rounding) -> int | None:
    """The factor for which every sample `i` is the input `i // factor`, if there is one."""
    factor = grid.size // extent
    if not isinstance(factor, int) or factor < 1 or factor * extent != grid.size:
        return None
    if isinstance(extent, int):
        positions = _nearest_positions(grid, extent, rounding)
        return factor if (positions == np.arange(len(positions)) // factor).all() else None
    # With this step the pattern has period `factor`, so its first period speaks for all.
    is_periodic = grid.step * factor == 1
    return factor if is_periodic and not grid.nearest(factor, rounding).any() else None


def _taps(grid: Grid, extent: Dim, filter: Filter, exclude_outside: bool) -> tuple[Array, Array]:
    last = fixed(extent, "an interpolated axis") - 1
    coordinates = grid.coordinates(fixed(grid.size, "the new size"))[:, None]
    radius = ceil(filter.radius * grid.blur)
    positions = np.floor(coordinates) + np.arange(1 - radius, 1 + radius)
    distances = np.abs(positions - coordinates) / float(grid.blur)
    weights = np.where(distances < filter.radius, filter.weight(distances), 0)
    inside = positions.clip(0, last)
    if exclude_outside:
        weights = np.where(positions == inside, weights, 0)
    if exclude_outside or grid.blur != 1:
        totals = weights.sum(1, keepdims=True)
        weights /= np.where(totals == 0, 1, totals)
    return inside, weights
