"""Several kernels as one, run on a few rows at a time."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from edgekiln import ir
from edgekiln.kernels.kernel import Box, Kernel
from edgekiln.kernels.memory import Memory
from edgekiln.kernels.site import Site
from edgekiln.loops import Span, Variable
from edgekiln.ops import Fused, Rows, Slice, Sliding, Strips
from edgekiln.schedule import View
from edgekiln.schedule.layouts import CHANNEL_LAST
from edgekiln.symbolic import upper

_ROWS = 2  # Of NCHW.

KernelMaker = Callable[[Site, Fused, Sequence[Memory], Memory], Kernel]


class StagedKernel(Kernel):
    """Each stage computes just the rows that later ones need, into scratch memory.

    A stage addresses its result as if it were whole. Only the pointer moves, so that the first of
    those rows falls on the scratch memory.
    """

    def __init__(
        self,
        site: Site,
        op: Strips | Rows,
        operands: Sequence[Memory],
        result: Memory,
        make: KernelMaker,
    ) -> None:
        self.site, self.nodes = site, op.body.nodes
        self.memories = dict(zip(op.body.inputs, operands, strict=True))
        self.memories[self.nodes[-1].result] = result
        for number, node in enumerate(self.nodes[:-1]):
            view, pointer = self.whole_view(node.result.type), site.b.variable(site.scratch(0))
            self.memories[node.result] = Memory(view, pointer, -1 - number)
        self.stages = []
        for node in self.nodes:
            assert isinstance(node.op, Fused)
            inputs = [self.memories[value] for value in node.inputs]
            self.stages.append(make(site, node.op, inputs, self.memories[node.result]))
        self.task = self.task_of(op.rows, [upper(dim) for dim in result.view.shape])
        self.cycles = sum(stage.cycles for stage in self.stages)
        self.description = " + ".join(stage.description for stage in self.stages)

    @abstractmethod
    def whole_view(self, type: ir.TensorType) -> View:
        """A layout for a stage's result in which a task's rows are contiguous."""

    @abstractmethod
    def task_of(self, rows: int, shape: Sequence[int]) -> tuple[int, ...]: ...

    @abstractmethod
    def boxes(self, box: Box) -> list[Box]:
        """What each stage computes for a box of the last."""

    def signature(self) -> Hashable:
        return self.task, *(stage.signature() for stage in self.stages)

    def compute(self, box: Box) -> None:
        boxes = self.boxes(box)
        for node, part in zip(self.nodes[:-1], boxes, strict=False):
            self._place(self.memories[node.result], part)
        for stage, part in zip(self.stages, boxes, strict=True):
            stage.compute(part)

    def _place(self, memory: Memory, box: Box) -> None:
        view, size = memory.view, memory.view.dtype.size
        last = view.at(tuple(span.start + span.longest - 1 for span in box))
        corner = view.at(tuple(span.start for span in box))
        scratch = self.site.scratch((upper(last - corner) + 1) * size)
        assert isinstance(memory.pointer, Variable)
        memory.pointer.set(self.site.b.advance(scratch, -corner * size))


class StripsKernel(StagedKernel):
    """A chain on NCHW maps, where a window needs more rows than it makes."""

    def whole_view(self, type: ir.TensorType) -> View:
        return View.allocate("scratch", type.with_layout(CHANNEL_LAST))

    def task_of(self, rows: int, shape: Sequence[int]) -> tuple[int, ...]:
        return 1, shape[1], rows, shape[3]

    def boxes(self, box: Box) -> list[Box]:
        boxes = [box]
        for producer, consumer in reversed(list(pairwise(self.nodes))):
            _, channels, _, width = producer.result.shape
            rows = self._rows_needed(consumer, producer.result, boxes[0][_ROWS])
            boxes.insert(0, (box[0], Span(0, channels), rows, Span(0, width)))
        return boxes

    def _rows_needed(self, consumer: ir.Node, operand: ir.Value, rows: Span) -> Span:
        assert isinstance(consumer.op, Fused)
        op = (consumer.op.anchor or consumer.op.body.nodes[-1]).op
        types = operand.type, consumer.result.type
        start, stop = op.rows_needed(*types, _ROWS, rows.start, rows.stop)
        if (start, stop) == (rows.start, rows.stop):
            return rows
        if not isinstance(op, Sliding):
            return Span(start, stop)
        window = op.windows[0]
        return Span(start, stop, limit=(rows.longest - 1) * window.stride + window.reach)


class RowsKernel(StagedKernel):
    """Stages on stacks of matrices that all have the same rows."""

    def whole_view(self, type: ir.TensorType) -> View:
        # A fixed pitch spares a register for each row of a tile. An odd one spreads cache sets.
        *outer, length = type.shape
        pitch = length if isinstance(length, int) else (upper(length) + 15) // 16 * 16 | 16
        padded = View.allocate("scratch", ir.TensorType(type.dtype, (*outer, pitch)))
        return padded.through(Slice(len(outer), 0, length))

    def task_of(self, rows: int, shape: Sequence[int]) -> tuple[int, ...]:
        return *[1] * (len(shape) - 2), rows, shape[-1]

    def boxes(self, box: Box) -> list[Box]:
        return [(*box[:-1], Span(0, node.result.shape[-1])) for node in self.nodes]
