"""Gives every value of a fused graph a view, and lists the kernels that fill those views.

Reshapes, transposes and slices are views of their operand. Going the other way, a producer writes
straight into its place in an output or a concatenation. A copy is made only where it cannot.
"""

from dataclasses import dataclass

from edgekiln.ir import Builder, Graph, Node, Value
from edgekiln.ops import Call, Concat, Fused, Map, Reindex, Split
from edgekiln.schedule.fusion import extract
from edgekiln.schedule.views import View


@dataclass(frozen=True)
class Step:
    """One kernel: `op` reads the `operands` and writes the `result`."""

    op: Call
    operands: tuple[View, ...]
    result: View
    origins: tuple[str, ...]
    tensor: str
    """The name of the source model's tensor that the result equals, if any."""


def assign_storage(graph: Graph) -> list[Step]:
    return _Storage(graph).steps()


class _Storage:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._users = graph.users()
        self._views = {
            value: View.allocate("input", value.type, position)
            for position, value in enumerate(graph.inputs)
        }
        self._copies: dict[Node | None, list[tuple[Value, View]]] = {}
        """What each concatenation, and the end of the run, must copy and where to."""

    def steps(self) -> list[Step]:
        for position, value in enumerate(self._graph.outputs.values()):
            self._deliver(
                value, View.allocate("output", value.type.with_layout(None), position), None
            )
        for node in reversed(self._graph.nodes):
            if isinstance(node.op, Call | Concat) and node.result not in self._views:
                self._views[node.result] = View.allocate("arena", node.result.type)
            if isinstance(node.op, Concat):
                self._fill_slots(node, node.op.axis)
        steps = [step for node in self._graph.nodes for step in self._steps_of(node)]
        return [step for step in steps + self._copy_steps(None) if 0 not in step.result.shape]

    def _fill_slots(self, concat: Node, axis: int) -> None:
        slots = Split(axis, tuple(part.shape[axis] for part in concat.inputs)).slices()
        for part, slot in zip(concat.inputs, slots, strict=True):
            self._deliver(part, self._views[concat.result].through(slot), concat)

    def _deliver(self, value: Value, destination: View, wanted_by: Node | None) -> None:
        """See that `value` ends up at `destination`."""
        source, view, is_sole_use = value, destination, len(self._users[value]) == 1
        while isinstance(source.op, Reindex) and view.strides is not None:
            (operand,) = source.operands
            if (undo := source.op.inverse(operand.shape)) is None:
                break
            source, view = operand, view.through(undo)
            is_sole_use &= len(self._users[source]) == 1
        if source not in self._views and _writes_well(source, view, is_sole_use):
            self._views[source] = view
        else:
            self._copies.setdefault(wanted_by, []).append((value, destination))

    def _steps_of(self, node: Node) -> list[Step]:
        op, result = node.op, node.result
        if isinstance(op, Call):
            operands = tuple(self._views[operand] for operand in node.inputs)
            return [Step(op, operands, self._views[result], node.origins, result.name)]
        if isinstance(op, Reindex):
            self._views[result] = self._views[node.inputs[0]].through(op)
        elif result.constant is not None:
            self._views[result] = View.of_constant(result.constant)
        return self._copy_steps(node)

    def _copy_steps(self, wanted_by: Node | None) -> list[Step]:
        steps = []
        for value, destination in self._copies.get(wanted_by, ()):
            b = Builder()
            b.apply(Map("copy"), value)
            body, operands = extract(b.nodes)
            cause = wanted_by or value.producer
            origins = cause.origins if cause else ()
            views = tuple(self._views[operand] for operand in operands)
            steps.append(Step(Fused(body), views, destination, origins, value.name))
        return steps


def _writes_well(value: Value, view: View, is_sole_use: bool) -> bool:
    """Whether the value's kernel, and its other readers, are as fast with it stored in `view`."""
    if not isinstance(value.op, Call | Concat) or view.strides is None:
        return False
    is_plain_map = isinstance(value.op, Fused) and value.op.anchor is None
    chosen = View.allocate("arena", value.type)
    return view.fastest_axis == chosen.fastest_axis or (is_plain_map and is_sole_use)
