"""Reading a map between its pixels, at coordinates that arrive at run time."""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.frontends.addressing import row_numbers
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import Dim, upper


class Tap(NamedTuple):
    position: Tensor
    weight: Tensor


def sample(
    x: Tensor, images: Tensor, coordinates: Sequence[Tensor], mode: str, edge: str
) -> Tensor:
    """The channels of `x` at some points, along a new last axis.

    `images` are i32 positions in the batch. They broadcast with `coordinates`, which are in pixels.
    `mode` is "nearest", "linear" or "cubic". Beyond the `edge` lie "zeros", copies of the "border",
    or a mirror image, about the last pixel's centre ("reflect") or its far side ("symmetric").
    """
    return reduce(operator.add, weighted_taps(x, images, coordinates, mode, edge))


def weighted_taps(
    x: Tensor, images: Tensor, coordinates: Sequence[Tensor], mode: str, edge: str
) -> Iterator[Tensor]:
    """The terms that `sample` adds up."""
    require(all(upper(extent) > 0 for extent in x.shape[2:]), f"cannot sample {x.type}")
    pixels = x.move_axis(1, -1)
    shape, extents = pixels.shape[:-1], x.shape[2:]
    table = pixels.reshape(reduce(operator.mul, shape), x.shape[1])
    axes = [
        [(*_resolve(tap.position, extent, edge), tap.weight) for tap in taps(coordinate, mode)]
        for coordinate, extent in zip(coordinates, extents, strict=True)
    ]
    for corner in product(*axes):
        positions, insides, weights = zip(*corner, strict=True)
        term = table.gather(0, row_numbers([images, *positions], shape))
        if mode != "nearest":
            term *= reduce(operator.mul, weights).along(0, term.rank)
        if edge == "zeros":  # Not by a weight of 0, which would let an infinite pixel through.
            term = reduce(operator.and_, insides).along(0, term.rank).select(term, 0)
        yield term


def taps(coordinate: Tensor, mode: str, slope: float = -0.75) -> list[Tap]:
    """The whole coordinates around one. `slope` is that of the cubic kernel at distance 1."""
    if mode == "nearest":
        return [Tap(coordinate.map("round"), coordinate.scalar(1))]
    below = coordinate.map("floor")
    behind = coordinate - below
    ahead = -behind + 1
    if mode == "linear":
        return [Tap(below, ahead), Tap(below + 1, behind)]

    def near(d: Tensor) -> Tensor:
        return (d * (slope + 2) - (slope + 3)) * d * d + 1

    def far(d: Tensor) -> Tensor:
        return (((d - 5) * d + 8) * d - 4) * slope

    weights = far(behind + 1), near(behind), near(ahead), far(ahead + 1)
    return [Tap(below + offset, weight) for offset, weight in enumerate(weights, -1)]


def _resolve(position: Tensor, extent: Dim, edge: str) -> tuple[Tensor, Tensor]:
    """The i32 position that is read for a whole coordinate, and whether that lies inside."""
    last = position.size(extent - 1)
    is_inside = (position >= 0) & (position <= last)
    if edge in ("reflect", "symmetric"):
        margin = 0.5 if edge == "symmetric" else 0
        period = (last + 2 * margin) * 2
        phase = abs(position + margin).map("rem", period)
        position = phase.map("min", period - phase) - margin
    return position.clip(0, last).cast(DType.i32), is_inside


def sample_grid(x: Tensor, grid: Tensor, mode: str, edge: str, *, on_corners: bool) -> Tensor:
    """PyTorch's `grid_sample`, whose `edge` is "zeros", "border" or "reflection"."""
    if edge == "reflection":
        edge = "reflect" if on_corners else "symmetric"
    grid = grid.widened()
    last = x.rank - 1
    fits = x.rank >= 3 and (grid.shape[:1], grid.shape[last:]) == (x.shape[:1], (x.rank - 2,))
    require(fits and grid.dtype.is_float, f"the grid {grid.type} does not fit {x.type}")
    refuse_if(x.rank > 5, f"{x.rank - 2} spatial dimensions are not supported")
    coordinates = []
    for axis in range(2, x.rank):  # The grid lists the last axis first.
        unit, size = grid.slice(last, last - axis, 1).squeeze([last]) + 1, grid.size(x.shape[axis])
        coordinates.append(unit * 0.5 * (size - 1) if on_corners else (unit * size - 1) * 0.5)
    data = x if mode == "nearest" else x.cast(grid.dtype)
    refuse_if(data is not x and not x.dtype.is_float, f"cannot interpolate {x.dtype.value}")
    images = coordinates[0].positions(0)
    y = sample(data, images, coordinates, mode, edge)
    return y.move_axis(-1, 1).cast(x.dtype)
