"""Resizing, as tables of the positions that each result reads.

Coordinates are exact fractions, so that a tie falls the way its rounding rule says.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import TypeAlias

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.symbolic import Dim

Rounding: TypeAlias = Callable[[Array, int], Array]
"""Takes numerators and their denominator to whole numbers."""

ROUNDINGS: dict[str, Rounding] = {
    "round_prefer_floor": lambda n, d: -((d - 2 * n) // (2 * d)),
    "round_prefer_ceil": lambda n, d: (2 * n + d) // (2 * d),
    "floor": lambda n, d: n // d,
    "ceil": lambda n, d: -(-n // d),
}


@dataclass(frozen=True)
class Grid:
    """`size` samples along an axis. Sample `i` lies at the input coordinate `start + i * step`."""

    size: Dim
    start: Fraction
    step: Fraction

    def coordinates(self, count: int) -> tuple[Array, int]:
        """The numerators of the first `count` coordinates, and their common denominator."""
        denominator = lcm(self.start.denominator, self.step.denominator)
        start, step = int(self.start * denominator), int(self.step * denominator)
        refuse_if(abs(start) + abs(step) * count + denominator >= 2**61, "the scale is too extreme")
        return start + step * np.arange(count, dtype=np.int64), denominator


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
        if factor := _repetition(grid, extent, rounding):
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


def _nearest_positions(grid: Grid, extent: Dim, rounding: Rounding) -> Array:
    last = fixed(extent, "an axis that is not simply repeated") - 1
    return rounding(*grid.coordinates(fixed(grid.size, "the new size"))).clip(0, last)


def _repetition(grid: Grid, extent: Dim, rounding: Rounding) -> int | None:
    """The factor for which every sample `i` is the input `i // factor`, if there is one."""
    factor = grid.size // extent
    if not isinstance(factor, int) or factor < 1 or factor * extent != grid.size:
        return None
    if isinstance(extent, int):
        positions = _nearest_positions(grid, extent, rounding)
        return factor if (positions == np.arange(len(positions)) // factor).all() else None
    # With this step the pattern has period `factor`, so its first period speaks for all.
    is_periodic = grid.step * factor == 1
    return factor if is_periodic and not rounding(*grid.coordinates(factor)).any() else None


def _taps(grid: Grid, extent: Dim, filter: Filter, exclude_outside: bool) -> tuple[Array, Array]:
    last = fixed(extent, "an interpolated axis") - 1
    numerators, denominator = grid.coordinates(fixed(grid.size, "the new size"))
    whole, part = np.divmod(numerators[:, None], denominator)
    offsets = np.arange(1 - filter.radius, 1 + filter.radius)
    positions, weights = whole + offsets, filter.weight(np.abs(offsets - part / denominator))
    inside = positions.clip(0, last)
    if exclude_outside:
        weights = np.where(positions == inside, weights, 0)
        weights /= weights.sum(1, keepdims=True)
    return inside, weights
