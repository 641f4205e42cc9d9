"""The first elements of each row in sorted order, by a heap of the best so far."""

from __future__ import annotations

import math
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.kernels.kernel import Box, FusedKernel
from edgekiln.kernels.site import Site
from edgekiln.loops import Value, maths
from edgekiln.loops.maths.floats import FORMATS, bits, negated_where
from edgekiln.ops import Sort
from edgekiln.symbolic import upper

_CYCLES_PER_LEVEL = 12


class _Entry(NamedTuple):
    key: Value
    position: Value

    def precedes(self, other: _Entry) -> Value:
        """Positions break ties, which makes the sort stable."""
        is_tied = self.key.equals(other.key)
        return (self.key < other.key) | (is_tied & (self.position < other.position))


class _Heap:
    """A binary heap in scratch memory. Each entry precedes its parent, so the root is the last."""

    def __init__(self, site: Site, capacity: int) -> None:
        self._b, self._capacity = site.b, capacity
        self._words = site.scratch(capacity * 2 * DType.i64.size)

    def __getitem__(self, slot: Value) -> _Entry:
        start = 2 * self._b.index(slot, 0, self._capacity - 1)
        return _Entry(*(self._b.load(self._words, start + i, DType.i64) for i in (0, 1)))

    def __setitem__(self, slot: Value, entry: _Entry) -> None:
        start = 2 * self._b.index(slot, 0, self._capacity - 1)
        for i, word in enumerate(entry):
            self._b.store(self._words, start + i, word)

    def sink(self, entry: _Entry, slot: Value, size: Value) -> None:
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


class SortKernel(FusedKernel):
    """O(n log count) for each row."""

    def prepare(self) -> None:
        op = self.anchor.op
        assert isinstance(op, Sort)
        self.descending = op.descending
        self.source = self.memory(self.anchor.inputs[0])
        count, length = upper(op.count), upper(self.source.view.shape[1])
        self.heap = _Heap(self.site, count)
        self.share_out([0], 1, 3 * length / count + _CYCLES_PER_LEVEL * count.bit_length())
        self.description = "sort"

    def compute(self, box: Box) -> None:
        b, heap = self.b, self.heap
        root, count = b.word(0), b.word(self.shape[1])
        for row in b.over(box[0]):
            for i in b.loop(0, self.source.view.shape[1]):
                key = _key(self.source.load((row, i)))
                entry = _Entry(~key if self.descending else key, b.word(i))
                # The heap fills from its end, and after that an entry can only oust the root.
                free = count - 1 - entry.position
                with b.when((free >= 0) | (entry.key < heap[root].key)):
                    heap.sink(entry, maths.maximum(free, 0), count)
            for taken in b.loop(0, self.shape[1]):
                last = self.shape[1] - 1 - taken
                place = b.index(b.word(last), 0, upper(self.shape[1]) - 1)
                self.result.store((row, place), heap[root].position.convert(DType.i32))
                heap.sink(heap[b.word(last)], root, b.word(last))


def _key(x: Value) -> Value:
    """An i64 that is ordered as `x` is, with both zeros equal and every NaN the greatest."""
    if x.dtype == DType.u64:
        return (x + 2**63).convert(DType.i64)
    if x.dtype.is_float:
        infinity, size = FORMATS[x.dtype].encode(math.inf), bits(maths.absolute(x))
        x = (size > infinity).select(size.like(infinity + 1), negated_where(bits(x) < 0, size))
    return x.convert(DType.i64)
