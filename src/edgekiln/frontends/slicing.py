"""Python's subscripts."""

from collections.abc import Sequence
from typing import NamedTuple

from edgekiln.frontends.dimensions import is_less
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import Dim, ceil_div, maximum, minimum


def from_start(position: Dim, extent: Dim) -> Dim:
    """A negative position counts from the end."""
    return position + extent if is_less(position, 0) else position


def sliced(x: Tensor, axis: int, start: Dim | None, end: Dim | None, step: int = 1) -> Tensor:
    """`x[start:end:step]` along `axis`."""
    require(step != 0, "a step is 0")
    first = _bound(start, x.shape[axis], step, is_end=False)
    stop = _bound(end, x.shape[axis], step, is_end=True)
    count = ceil_div(stop - first if step > 0 else first - stop, abs(step))
    return x.slice(axis, first, maximum(0, count), step)


class Masks(NamedTuple):
    """Bit `i` of each says what kind subscript `i` is, as in TensorFlow's strided slice."""

    no_start: int
    no_end: int
    ellipsis: int
    new_axis: int
    single: int


def subscripted(
    x: Tensor,
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    steps: Sequence[int],
    masks: Masks,
    *,
    ends_are_offsets: bool = False,
) -> Tensor:
    require(len(starts) == len(ends) == len(steps), "its lists differ in length")
    require(masks.ellipsis.bit_count() <= 1, "it has several ellipses")
    axis = 0
    for i, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True)):
        if masks.ellipsis >> i & 1:
            later = sum(not masks.new_axis >> j & 1 for j in range(i + 1, len(steps)))
            require(axis <= x.rank - later, "it has too many subscripts")
            axis = x.rank - later
            continue
        if masks.new_axis >> i & 1:
            x = x.reshape(*x.shape[:axis], 1, *x.shape[axis:])
            axis += 1
            continue
        require(axis < x.rank and step != 0, "it has too many subscripts, or a stride of 0")
        first = None if masks.no_start >> i & 1 else start
        if masks.single >> i & 1:
            require(step > 0, "a single index has a negative stride")
            x = x.slice(axis, from_start(first or 0, x.shape[axis]), 1).squeeze([axis])
            continue
        origin = _bound(first, x.shape[axis], step, is_end=False) if ends_are_offsets else 0
        x = sliced(x, axis, first, None if masks.no_end >> i & 1 else origin + end, step)
        axis += 1
    return x


def _bound(position: Dim | None, extent: Dim, step: int, *, is_end: bool) -> Dim:
    """One end of a slice, clamped. If it is left out, the slice goes as far as it can."""
    least, most = (0, extent) if step > 0 else (-1, extent - 1)
    if position is None:
        return most if is_end == (step > 0) else least
    return minimum(maximum(from_start(position, extent), least), most)
