"""Running totals, scatters and suppression: kernels whose steps depend on earlier ones."""

from collections.abc import Sequence
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.ir import Index
from edgekiln.kernels.kernel import Box, FusedKernel, sweep
from edgekiln.kernels.memory import lane
from edgekiln.kernels.pointwise import FUNCTIONS
from edgekiln.loops import Span, Value, maths
from edgekiln.ops import REDUCERS, Accumulate, Scatter, identity, with_axis
from edgekiln.symbolic import Dim, upper

_LEAST_VECTORS_PER_POSITION = 8  # Every task scans all the positions, so it needs other work too.


class AccumulateKernel(FusedKernel):
    """Each lane has a running total of its own, so the order of operations is the reference's."""

    def prepare(self) -> None:
        op = self.anchor.op
        assert isinstance(op, Accumulate)
        self.kind, self.axis = op.kind, op.axis
        self.source = self.memory(self.anchor.inputs[0])
        axes = [axis for axis in self.result.view.layout if self.shape[axis] != 1]
        self.kept = [axis for axis in axes if axis != op.axis]
        is_vectorised = bool(axes) and axes[-1] != op.axis
        self.lanes = self.site.target.lanes(self.output.dtype) if is_vectorised else 1
        self.share_out(self.kept, self.lanes, 2)
        self.description = f"accumulate {op.kind}"

    def compute(self, box: Box) -> None:
        if self.lanes == 1:
            for index in sweep(self.b, box, self.kept):
                self._line(box, index, 1)
            return
        *outer, inner = self.kept
        for index in sweep(self.b, box, outer):
            for start, lanes in self.b.tiles(box[inner], self.lanes):
                self._line(box, with_axis(index, inner, start + lane(lanes)), lanes)

    def _line(self, box: Box, first: Index, lanes: int) -> None:
        b, dtype = self.b, self.output.dtype
        total = b.variable(b.literal(identity(self.kind, dtype), dtype, lanes))
        for index in sweep(b, box, [self.axis], first):
            total.set(FUNCTIONS[REDUCERS[self.kind]](total, self.source.load(index, lanes)))
            self.result.store(index, total)


class ScatterKernel(FusedKernel):
    """A task copies its own rows and takes in only their updates, so no two touch one element."""

    def prepare(self) -> None:
        op = self.anchor.op
        assert isinstance(op, Scatter)
        self.kind = op.kind
        self.data, self.positions, self.updates = map(self.memory, self.anchor.inputs)
        self.lanes = self.site.target.lanes(self.output.dtype)
        rows, width = map(upper, self.shape)
        updates = upper(self.positions.view.shape[0])
        vectors = (rows + updates) * width / self.lanes
        is_shared = vectors >= updates * _LEAST_VECTORS_PER_POSITION
        self.share_out([0] if is_shared else [], self.lanes, 1 + 3 * updates / rows, granule=1)
        self.description = f"scatter {op.kind}"

    def compute(self, box: Box) -> None:
        b, (rows, columns) = self.b, box
        for row in b.over(rows):
            for start, lanes in b.tiles(columns, self.lanes):
                index = row, start + lane(lanes)
                self.result.store(index, self.data.load(index, lanes))
        for i in b.loop(0, self.positions.view.shape[0]):
            position = self.positions.load((i,)).convert(DType.i64)
            with b.when((position >= b.word(rows.start)) & (position < b.word(rows.stop))):
                self._take_in(i, b.index(position, 0, upper(self.shape[0]) - 1), columns)

    def _take_in(self, update: Dim, row: Dim, columns: Span) -> None:
        for start, lanes in self.b.tiles(columns, self.lanes):
            column = start + lane(lanes)
            value = self.updates.load((update, column), lanes)
            if self.kind != "replace":
                value = FUNCTIONS[REDUCERS[self.kind]](
                    self.result.load((row, column), lanes), value
                )
            self.result.store((row, column), value)


class _Rectangle(NamedTuple):
    top: Value
    left: Value
    bottom: Value
    right: Value

    @property
    def area(self) -> Value:
        return (self.bottom - self.top) * (self.right - self.left)

    def overlap(self, other: "_Rectangle") -> Value:
        height = maths.minimum(self.bottom, other.bottom) - maths.maximum(self.top, other.top)
        width = maths.minimum(self.right, other.right) - maths.maximum(self.left, other.left)
        shared = maths.maximum(height, 0) * maths.maximum(width, 0)
        return (shared > 0).select(shared / (self.area + other.area - shared), 0)


class SuppressKernel(FusedKernel):
    """Kept boxes go to scratch memory, side by side, where a candidate meets a vector at a time."""

    def prepare(self) -> None:
        self.boxes, self.eligible, self.threshold, self.most = map(self.memory, self.anchor.inputs)
        self.lanes = self.site.target.lanes(DType.f32)
        self.capacity = upper(self.shape[1])
        size = self.capacity * DType.f32.size
        self.kept_sides = [self.site.scratch(size) for _ in _Rectangle._fields]
        self.share_out([0], 1, 4 + self.capacity / self.lanes)
        self.description = "suppress"

    def compute(self, box: Box) -> None:
        b = self.b
        for row in b.over(box[0]):
            count = b.variable(b.word(0))
            for i in b.over(box[1]):
                is_kept = b.variable(self.eligible.load((row, i)) & (count < self.most.load((0,))))
                with b.when(is_kept):
                    sides = [self.boxes.load((row, i, side)) for side in range(4)]
                    slot = b.index(count, 0, self.capacity - 1)
                    is_kept.set(self._is_clear(sides, slot))
                    for kept, side in zip(self.kept_sides, sides, strict=True):
                        b.store(kept, slot, side)
                    count.set(count + is_kept.convert(DType.i64))
                self.result.store((row, i), is_kept)

    def _is_clear(self, sides: Sequence[Value], count: Dim) -> Value:
        """Whether none of the first `count` kept boxes overlaps this one too much."""
        b, threshold = self.b, self.threshold.load((0,))
        is_clear = b.variable(b.literal(True, DType.bool))
        for start, lanes in b.tiles(Span(0, count), self.lanes):
            kept = _Rectangle(*(b.load(side, start, DType.f32, lanes) for side in self.kept_sides))
            candidate = _Rectangle(*(side.splat(lanes) for side in sides))
            is_clear.set(is_clear & (~(kept.overlap(candidate) > threshold.splat(lanes))).all())
        return is_clear
