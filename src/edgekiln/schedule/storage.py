"""Gives every value of a fused graph a view, and lists the steps that fill those views.

Reshapes, transposes and slices are views of their operand. Going the other way, a producer writes
straight into its place in an output or a concatenation. A copy is made only where it cannot.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from edgekiln.ir import Builder, Graph, Node, TensorType, Value
from edgekiln.ops import Call, Concat, Control, Fused, If, Loop, Map, Reindex, Split, Trim
from edgekiln.schedule.fusion import extract
from edgekiln.schedule.steps import Compute, Count, Jump, Step, Test
from edgekiln.schedule.views import View
from edgekiln.symbolic import Symbol, symbols_of, upper


def assign_storage(graph: Graph) -> list[Step]:
    inputs = [View.allocate("input", x.type, i) for i, x in enumerate(graph.inputs)]
    types = (value.type.with_layout(None) for value in graph.outputs.values())
    outputs = [View.allocate("output", type, i) for i, type in enumerate(types)]
    return _Storage(graph, count()).steps(inputs, outputs)


class _Storage:
    def __init__(self, graph: Graph, loop_numbers: Iterator[int]) -> None:
        self._graph = graph
        self._loop_numbers = loop_numbers
        self._users = graph.users()
        self._lengths = symbols_of(n.op.length for n in graph.nodes if isinstance(n.op, Trim))
        self._views: dict[Value, View] = {}
        self._copies: dict[Node | None, list[tuple[Value, View]]] = {}
        """What each concatenation, and the end of the graph, must copy and where to."""

    def steps(self, inputs: Sequence[View], outputs: Sequence[View | None]) -> list[Step]:
        """An output without a view is not wanted."""
        self._views.update(zip(self._graph.inputs, inputs, strict=True))
        for value, view in zip(self._graph.outputs.values(), outputs, strict=True):
            if view:
                self._deliver(value, view, None)
        for node in reversed(self._graph.nodes):
            for result in node.results if isinstance(node.op, Call | Concat | Control) else ():
                if result not in self._views:
                    self._views[result] = View.allocate("arena", result.type)
            if isinstance(node.op, Concat):
                self._fill_slots(node, node.op.axis)
        steps = [step for node in self._graph.nodes for step in self._steps_of(node)]
        return _without_empty([*steps, *self._copy_steps(None)])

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
        # A length that depends on the data may not be known yet when the source is computed.
        is_known = self._lengths.isdisjoint(symbols_of([view.address]))
        if is_known and source not in self._views and _writes_well(source, view, is_sole_use):
            self._views[source] = view
        else:
            self._copies.setdefault(wanted_by, []).append((value, destination))

    def _steps_of(self, node: Node) -> Sequence[Step]:
        if isinstance(node.op, Concat):
            return self._copy_steps(node)
        operands, result = tuple(self._views[x] for x in node.inputs), node.results[0]
        match node.op:
            case Call():
                return [Compute(node.op, operands, self._views[result], node.origins, result.name)]
            case If():
                return self._branch(node.op, operands, [self._views[x] for x in node.results])
            case Loop():
                return self._loop(node, node.op, operands, [self._views[x] for x in node.results])
            case Trim(axis, length):
                self._views[result] = replace(operands[0], shape=result.shape)
                (unknown,) = symbols_of([length])
                return [Count(unknown, "read", operands[1:], operands[0].shape[axis])]
            case Reindex():
                self._views[result] = operands[0].through(node.op)
            case _:
                assert result.constant is not None
                self._views[result] = View.of_constant(result.constant)
        return []

    def _branch(self, op: If, operands: Sequence[View], results: Sequence[View]) -> list[Step]:
        then, otherwise = (
            _Storage(body, self._loop_numbers).steps(operands[1:], results)
            for body in (op.then, op.otherwise)
        )
        return [Test(len(then) + 2, (operands[0],)), *then, Jump(len(otherwise) + 1), *otherwise]

    def _loop(
        self, node: Node, op: Loop, operands: Sequence[View], results: Sequence[View]
    ) -> list[Step]:
        """The trip's number is a symbol, so a row of a scanned or stacked tensor is only a view."""
        trip = Symbol(f"trip{next(self._loop_numbers)}", 0, max(upper(op.trips) - 1, 0))
        states, stacks, rest = results[: op.states], results[op.states :], operands[op.states :]
        inputs = [*states, *(x.row(trip.dim) for x in rest[: op.scanned]), *rest[op.scanned :]]
        # The body may read a state until its end, so it puts the next one elsewhere.
        changes = zip(op.body.inputs[: op.states], op.body.outputs.values(), strict=False)
        updates = [None if old is new else View.allocate("arena", new.type) for old, new in changes]
        outputs = [*updates, *(stack.row(trip.dim) for stack in stacks)]
        body = _Storage(op.body, self._loop_numbers).steps(inputs, outputs)
        body += _without_empty(
            [_move(new, old, node) for new, old in zip(updates, states, strict=True) if new]
        )
        return [
            *(_move(first, state, node) for first, state in zip(operands, states, strict=False)),
            Count(trip, "zero"),
            Test(len(body) + 3, tuple(states[: op.can_stop]), trip, op.trips),
            *body,
            Count(trip, "next"),
            Jump(-len(body) - 2),
        ]

    def _copy_steps(self, wanted_by: Node | None) -> list[Step]:
        return [
            _copy(value, self._views[value], destination, wanted_by or value.producer)
            for value, destination in self._copies.get(wanted_by, ())
        ]


def _copy(value: Value, source: View, destination: View, cause: Node | None) -> Compute:
    b = Builder()
    b.apply(Map("copy"), value)
    body, operands = extract(b.nodes)
    origins = cause.origins if cause else ()
    return Compute(Fused(body), (source,) * len(operands), destination, origins, value.name)


def _move(source: View, destination: View, cause: Node) -> Compute:
    return _copy(Value(TensorType(source.dtype, source.shape)), source, destination, cause)


def _without_empty(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if not (isinstance(step, Compute) and 0 in step.result.shape)]


def _writes_well(value: Value, view: View, is_sole_use: bool) -> bool:
    """Whether the value's kernel, and its other readers, are as fast with it stored in `view`."""
    if not isinstance(value.op, Call | Concat | Control) or view.strides is None:
        return False
    is_plain_map = isinstance(value.op, Fused) and value.op.anchor is None
    chosen = View.allocate("arena", value.type)
    return view.fastest_axis == chosen.fastest_axis or (is_plain_map and is_sole_use)
