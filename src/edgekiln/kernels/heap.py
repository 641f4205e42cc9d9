"""A binary heap in scratch memory, for kernels that rank elements."""

from __future__ import annotations

import math
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.kernels.site import Site
from edgekiln.loops import Value, maths
from edgekiln.loops.maths.floats import FORMATS, bits, negated_where


class Entry(NamedTuple):
    key: Value
    position: Value

    def precedes(self, other: Entry) -> Value:
        """Positions break ties, which makes the sort stable."""
        is_tied = self.key.equals(other.key)
        return (self.key < other.key) | (is_tied & (self.position < other.position))


class Heap:
    """Each entry precedes its parent, so the root is the last."""

    def __init__(self, site: Site, capacity: int) -> None:
        self._b, self._capacity = site.b, capacity
        self._words = site.scratch(capacity * 2 * DType.i64.size)

    def __getitem__(self, slot: Value) -> Entry:
        start = 2 * self._b.index(slot, 0, self._capacity - 1)
        return Entry(*(self._b.load(self._words, start + i, DType.i64) for i in (0, 1)))

    def __setitem__(self, slot: Value, entry: Entry) -> None:
        start = 2 * self._b.index(slot, 0, self._capacity - 1)
        for i, word in enumerate(entry):
            self._b.store(self._words, start + i, word)

    def sink(self, entry: Entry, slot: Value, size: Value) -> None:
        """Put `entry` in place of the one at `slot`, and move it down to where it belongs."""
        b = self._b
        hole = b.variable(slot)
        with b.forever():
            b.break_if((left := hole * 2 + 1) >= size)
            right = maths.minimum(left + 1, size - 1)
            later = self[left].precedes(self[right]).select(right, left)
            b.break_if((child := self[later]).precedes(entry))
            self[hole] = child
            hole.set(later)
        self[hole] = entry


def ordered_key(x: Value) -> Value:
    """An i64 that is ordered as `x` is, with both zeros equal and every NaN the greatest."""
    if x.dtype == DType.u64:
        return (x + 2**63).convert(DType.i64)
    if x.dtype.is_float:
        infinity, size = FORMATS[x.dtype].encode(math.inf), bits(maths.absolute(x))
        x = (size > infinity).select(size.like(infinity + 1), negated_where(bits(x) < 0, size))
    return x.convert(DType.i64)
