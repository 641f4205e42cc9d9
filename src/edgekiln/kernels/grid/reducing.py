"""Reductions and softmax. Several items each take a slice of a row, and meet in local memory."""

from collections.abc import Callable, Iterator, Sequence
from math import gcd

from edgekiln.ir import Index
from edgekiln.kernels.grid.guards import clamped, only_if
from edgekiln.kernels.grid.kernel import GridKernel, Place
from edgekiln.kernels.memory import lane
from edgekiln.kernels.pointwise import FUNCTIONS
from edgekiln.loops import Value, maths
from edgekiln.loops.grid import factor_of
from edgekiln.ops import REDUCERS, Reduce, Softmax, identity, unflatten, with_axis
from edgekiln.schedule.groups import WAVE
from edgekiln.symbolic import Dim, ceil_div, product, typical

_MOST_ITEMS = 256
_RADIX = 16  # How many partial results an item combines between two barriers.
_LEAST_PER_ITEM = 4


class _AxisKernel(GridKernel):
    def arrange(self, reduced: Sequence[int]) -> None:
        """Neighbouring items read neighbouring elements, whether of one row or of several."""
        source = self.anchor.inputs[0]
        if source.constant is not None:
            self.memory(source)
        views = [m.view for m in self.memories.values() if m.view.shape == source.shape]
        layout = views[0].layout if views else range(source.type.rank)
        axes = [axis for axis in layout if source.shape[axis] != 1]
        kept = [axis for axis in axes if axis not in reduced]
        self._reduced = [axis for axis in axes if axis in reduced]
        self._extents = tuple(source.shape[axis] for axis in self._reduced)
        is_along = not kept or axes[-1] in reduced
        lanes = self.target.lanes(source.dtype)
        self.lanes = 1 if is_along else gcd(factor_of(source.shape[kept[-1]]), lanes, 4)
        counts = [source.shape[axis] // (self.lanes if axis == kept[-1] else 1) for axis in kept]

        rows = product(counts)
        self.slices, abreast = self._shares(typical(rows), is_along)
        grid = self.launch(ceil_div(rows, abreast), self.slices * abreast)
        if is_along:
            row, self.slice = grid.split(grid.item, (abreast, self.slices))
        else:
            self.slice, row = grid.split(grid.item, (self.slices, abreast))
        self._first, self._pitch = (row * self.slices, 1) if is_along else (row, abreast)
        row += grid.group * abreast
        self.has_row = row, rows
        self.index: Index = (0,) * source.type.rank
        for axis, i in zip(kept, grid.split(clamped(self.b, row, rows), counts), strict=True):
            lanes = self.lanes if axis == kept[-1] else 1
            self.index = with_axis(self.index, axis, i * lanes + lane(lanes))

    def _shares(self, rows: int, is_along: bool) -> tuple[int, int]:
        """How many items a row has, and how many rows a work-group."""
        most, length = min(_MOST_ITEMS, self.gpu.most_items), typical(product(self._extents))
        slices = 1
        least_abreast = 1 if is_along else min(8, 1 << max(rows, 1).bit_length() - 1)
        while 2 * slices <= min(length // _LEAST_PER_ITEM, most // least_abreast):
            if rows * slices >= self.enough_items and (slices >= WAVE or not is_along):
                break
            slices *= 2
        return slices, max(least_abreast, min(2 * WAVE, most) // slices)

    def own(self) -> Iterator[Index]:
        """Loops over this item's slice of its row."""
        for position in self.b.loop(self.slice, product(self._extents), self.slices):
            index = self.index
            for axis, i in zip(self._reduced, unflatten(position, self._extents), strict=True):
                index = with_axis(index, axis, i)
            yield index

    def source(self, index: Index) -> Value:
        return self.read(self.anchor.inputs[0], index, self.lanes)

    def reduce(self, kind: str, element: Callable[[Index], Value]) -> Value:
        """Over the whole row. Each of its items gets the same result."""
        b, dtype, combine = self.b, self.anchor.inputs[0].dtype, FUNCTIONS[REDUCERS[kind]]
        partial = b.variable(b.literal(identity(kind, dtype), dtype, self.lanes))
        for index in self.own():
            partial.set(combine(partial, element(index)))
        total: Value = partial
        done = 1
        while done < self.slices:
            count = min(_RADIX, self.slices // done)
            shared = self.grid.local(self.grid.items * self.lanes * dtype.size)
            b.store(shared, self.grid.item * self.lanes, total)
            self.grid.barrier()
            first = self.slice // (done * count) * (done * count)
            total, *others = (
                b.load(shared, self._item_of(first + done * i) * self.lanes, dtype, self.lanes)
                for i in range(count)
            )
            for other in others:
                total = combine(total, other)
            done *= count
        return total

    def _item_of(self, slice: Dim) -> Dim:
        return self._first + slice * self._pitch


class ReduceKernel(_AxisKernel):
    def write(self) -> str:
        op = self.anchor.op
        assert isinstance(op, Reduce)
        self.arrange(op.axes)
        total = self.reduce(op.kind, self.source)
        with only_if(self.b, self.has_row, (self.slice, 1)):
            self.deliver([Place(self.index, self.lanes)], [total])
        return f"reduce {op.kind}, slices {self.slices}"


class SoftmaxKernel(_AxisKernel):
    def write(self) -> str:
        op = self.anchor.op
        assert isinstance(op, Softmax)
        self.arrange([op.axis])
        peak = self.reduce("max", self.source)

        def power(index: Index) -> Value:
            return maths.exp(self.source(index) - peak)

        scale = 1 / self.reduce("sum", power)
        with only_if(self.b, self.has_row):
            for index in self.own():
                self.deliver([Place(index, self.lanes)], [power(index) * scale])
        return f"softmax, slices {self.slices}"
