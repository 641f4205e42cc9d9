"""A chain of kernels, run on a few rows at a time."""

from collections.abc import Callable, Hashable, Sequence

from edgekiln import ir
from edgekiln.kernels.kernel import Box, Kernel
from edgekiln.kernels.memory import Memory
from edgekiln.kernels.site import Site
from edgekiln.loops import Span, Variable
from edgekiln.ops import Fused, Sliding, Strips
from edgekiln.schedule import View
from edgekiln.schedule.layouts import CHANNEL_LAST
from edgekiln.symbolic import upper

_ROWS = 2

KernelMaker = Callable[[Site, Fused, Sequence[Memory], Memory], Kernel]


class StripsKernel(Kernel):
    """Each stage computes just the rows that the next one needs, into scratch memory.

    A stage addresses its map as if it were whole. Only the pointer moves, so that the strip's
    first row falls on the scratch memory.
    """

    def __init__(
        self, site: Site, op: Strips, operands: Sequence[Memory], result: Memory, make: KernelMaker
    ) -> None:
        self.site, self.nodes = site, op.body.nodes
        self.memories = dict(zip(op.body.inputs, operands, strict=True))
        self.memories[self.nodes[-1].result] = result
        for number, node in enumerate(self.nodes[:-1]):
            view = View.allocate("scratch", node.result.type.with_layout(CHANNEL_LAST))
            self.memories[node.result] = Memory(view, site.b.variable(site.scratch(0)), -1 - number)
        self.stages = []
        for node in self.nodes:
            assert isinstance(node.op, Fused)
            inputs = [self.memories[value] for value in node.inputs]
            self.stages.append(make(site, node.op, inputs, self.memories[node.result]))
        _, channels, _, width = map(upper, result.view.shape)
        self.task = 1, channels, op.rows, width
        self.cycles = sum(stage.cycles for stage in self.stages)
        self.description = " + ".join(stage.description for stage in self.stages)

    def signature(self) -> Hashable:
        return self.task, *(stage.signature() for stage in self.stages)

    def compute(self, box: Box) -> None:
        boxes = [box]
        for producer, consumer in reversed(list(zip(self.nodes, self.nodes[1:], strict=False))):
            _, channels, _, width = producer.result.shape
            rows = _rows_needed(consumer, producer.result, boxes[0][_ROWS])
            boxes.insert(0, (box[0], Span(0, channels), rows, Span(0, width)))
            self._place(self.memories[producer.result], boxes[0])
        for stage, part in zip(self.stages, boxes, strict=True):
            stage.compute(part)

    def _place(self, memory: Memory, box: Box) -> None:
        view, size = memory.view, memory.view.dtype.size
        scratch = self.site.scratch(
            box[_ROWS].longest * upper(view.shape[1] * view.shape[3]) * size
        )
        corner = view.at(tuple(span.start for span in box))
        assert isinstance(memory.pointer, Variable)
        memory.pointer.set(self.site.b.advance(scratch, -corner * size))


def _rows_needed(consumer: ir.Node, operand: ir.Value, rows: Span) -> Span:
    assert isinstance(consumer.op, Fused)
    op = (consumer.op.anchor or consumer.op.body.nodes[-1]).op
    start, stop = op.rows_needed(operand.type, consumer.result.type, _ROWS, rows.start, rows.stop)
    if (start, stop) == (rows.start, rows.stop):
        return rows
    if not isinstance(op, Sliding):
        return Span(start, stop)
    window = op.windows[0]
    return Span(start, stop, limit=(rows.longest - 1) * window.stride + window.reach)
