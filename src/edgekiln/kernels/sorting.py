"""The first elements of each row in sorted order, by a heap of the best so far."""

from edgekiln.dtypes import DType
from edgekiln.kernels.heap import Entry, Heap, ordered_key
from edgekiln.kernels.kernel import Box, FusedKernel
from edgekiln.loops import maths
from edgekiln.ops import Sort
from edgekiln.symbolic import upper

_CYCLES_PER_LEVEL = 12


class SortKernel(FusedKernel):
    """O(n log count) for each row."""

    def prepare(self) -> None:
        op = self.anchor.op
        assert isinstance(op, Sort)
        self.descending = op.descending
        self.source = self.memory(self.anchor.inputs[0])
        count, length = upper(op.count), upper(self.source.view.shape[1])
        self.heap = Heap(self.site, count)
        self.share_out([0], 1, 3 * length / count + _CYCLES_PER_LEVEL * count.bit_length())
        self.description = "sort"

    def compute(self, box: Box) -> None:
        b, heap = self.b, self.heap
        root, count = b.word(0), b.word(self.shape[1])
        for row in b.over(box[0]):
            for i in b.loop(0, self.source.view.shape[1]):
                key = ordered_key(self.source.load((row, i)))
                entry = Entry(~key if self.descending else key, b.word(i))
                # The heap fills from its end, and after that an entry can only oust the root.
                free = count - 1 - entry.position
                with b.when((free >= 0) | (entry.key < heap[root].key)):
                    heap.sink(entry, maths.maximum(free, 0), count)
            for taken in b.loop(0, self.shape[1]):
                last = self.shape[1] - 1 - taken
                place = b.index(b.word(last), 0, upper(self.shape[1]) - 1)
                self.result.store((row, place), heap[root].position.convert(DType.i32))
                heap.sink(heap[b.word(last)], root, b.word(last))
