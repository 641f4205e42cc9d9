"""Reading a map between its pixels, at coordinates that arrive at run time."""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.frontends.addressing import row_numbers
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import Dim, upper

_CUBIC_SLOPE = -0.75


class _Tap(NamedTuple):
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
        [(*_resolve(tap.position, extent, edge), tap.weight) for tap in _taps(coordinate, mode)]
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


def _taps(coordinate: Tensor, mode: str) -> list[_Tap]:
    if mode == "nearest":
        return [_Tap(coordinate.map("round"), coordinate.scalar(1))]
    below = coordinate.map("floor")
    behind = coordinate - below
    ahead = -behind + 1
    if mode == "linear":
        return [_Tap(below, ahead), _Tap(below + 1, behind)]
    weights = _far(behind + 1), _near(behind), _near(ahead), _far(ahead + 1)
    return [_Tap(below + offset, weight) for offset, weight in enumerate(weights, -1)]


def _near(distance: Tensor) -> Tensor:
    return (distance * (_CUBIC_SLOPE + 2) - (_CUBIC_SLOPE + 3)) * distance * distance + 1


def _far(distance: Tensor) -> Tensor:
    return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC_SLOPE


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
