"""Keeping items inside their tensors. Work-groups are whole, so some items have no work."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Index
from edgekiln.kernels.grid.site import GridSite
from edgekiln.kernels.memory import Memory, lane
from edgekiln.loops import Builder, Value
from edgekiln.loops.grid import ALIGNMENT
from edgekiln.ops import Window, with_axis
from edgekiln.symbolic import Dim, maximum, minimum, upper

Limit = tuple[Dim, Dim]
"""Holds if the first is less than the second."""


def all_hold(b: Builder, *limits: Limit) -> Value | None:
    """None if that is certain."""

    def narrow(index: Dim) -> Value:
        return b.word(index).convert(DType.i32)

    doubts = [narrow(x) < narrow(end) for x, end in limits if upper(x - end) >= 0]
    return reduce(Value.__and__, doubts) if doubts else None


@contextmanager
def only_if(b: Builder, *limits: Limit) -> Iterator[None]:
    if (condition := all_hold(b, *limits)) is None:
        yield
        return
    with b.when(condition):
        yield


def clamped(b: Builder, position: Dim, extent: Dim) -> Dim:
    """An item without work repeats the last one's, which spares its loads a branch."""
    if upper(position - extent) < 0:
        return b.named(position)
    return b.index(b.word(minimum(position, maximum(extent - 1, 0))), 0, max(upper(extent) - 1, 0))


def on_data(window: Window, source: Dim, extent: Dim) -> list[Limit]:
    return [*[(-1, source)] * bool(window.before), *[(source, extent)] * bool(window.after)]


class Padded:
    """A tensor with `fill` all around it. The choice is of an address, so no load waits for it."""

    def __init__(self, site: GridSite, memory: Memory, axis: int, fill: float = 0) -> None:
        self._site, self._memory, self._axis = site, memory, axis
        dtype = memory.view.dtype
        self._filler = site.constant(np.full(ALIGNMENT, fill, dtype.numpy))
        self.is_dense = memory.view.is_dense_along(axis)
        """Otherwise a load has one lane."""

    def load(self, first: Index, lanes: int, *limits: Limit) -> Value:
        b, (view, pointer) = self._site.b, (self._memory.view, self._memory.pointer)
        if (is_inside := all_hold(b, *limits)) is None:
            index = with_axis(first, self._axis, first[self._axis] + lane(lanes))
            return self._memory.load(index, lanes)
        assert lanes == 1 or self.is_dense
        place = b.advance(pointer, view.at(first) * view.dtype.size)
        return b.load(is_inside.select(place, self._filler), 0, view.dtype, lanes)
