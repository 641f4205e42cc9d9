"""Building branches and loops, whose bodies in the IR see nothing but their own inputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from edgekiln import ir, ops
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply_many, constant
from edgekiln.symbolic import Dim, symbols_of


class Closure:
    """A nested graph in the making. Its inputs are its parameters, and then what it captures."""

    def __init__(self, origins: tuple[str, ...]) -> None:
        self.builder = ir.Builder()
        self.builder.origins = origins
        self.captured: dict[ir.Value, Tensor] = {}
        """The enclosing graph's tensors that it reads."""
        self._parameters: list[ir.Value] = []
        self._stand_ins: dict[ir.Value, ir.Value] = {}

    def parameter(self, type: ir.TensorType) -> Tensor:
        self._parameters.append(ir.Value(type))
        return Tensor(self.builder, self._parameters[-1], type.dtype)

    def capture(self, outer: Tensor) -> Tensor:
        """`outer` as seen from inside. A constant stays one, so that it can be folded or packed."""
        if outer.data is not None:
            return constant(self.builder, outer.data, outer.dtype)
        self.captured[outer.value] = outer
        return Tensor(self.builder, self._stand_in(outer.value), outer.dtype)

    def finish(self, results: Sequence[Tensor], captured: Iterable[ir.Value]) -> ir.Graph:
        """`captured` orders the last inputs, and may list some that only a sibling reads."""
        outputs = {f"result{i}": x.at_run_time().value for i, x in enumerate(results)}
        nodes = tuple(self.builder.nodes)
        lengths = symbols_of(node.op.length for node in nodes if isinstance(node.op, ops.Trim))
        escaping = symbols_of(dim for result in results for dim in result.shape)
        refuse_if(set(lengths) & set(escaping), "the size of a result depends on the data")
        inputs = (*self._parameters, *map(self._stand_in, captured))
        return ir.Graph(inputs, nodes, outputs).without_dead_nodes()

    def _stand_in(self, outer: ir.Value) -> ir.Value:
        return self._stand_ins.setdefault(outer, ir.Value(outer.type))


Step: TypeAlias = Callable[[Sequence[Tensor], Closure | None], Sequence[Tensor]]
"""Builds one trip from the states and rows, in a closure or else in the enclosing graph."""


def seen_from(closure: Closure | None, outer: Tensor) -> Tensor:
    return outer if closure is None else closure.capture(outer)


def scan(step: Step, states: Sequence[Tensor], sequences: Sequence[Tensor]) -> list[Tensor]:
    """Run `step` along the sequences' first axis. Gives the last states, then the other results."""
    trips, count = sequences[0].shape[0], len(states)
    ir.require(all(x.shape[0] == trips for x in sequences), "its sequences differ in length")
    if trips == 1:
        results = step([*states, *(x.squeeze([0]) for x in sequences)], None)
        return [*results[:count], *(row.reshape(1, *row.shape) for row in results[count:])]
    body = Closure(sequences[0].builder.origins)
    types = [*(x.type for x in states), *(ir.TensorType(x.dtype, x.shape[1:]) for x in sequences)]
    results = step([body.parameter(type) for type in types], body)
    return close_loop(body, results, trips, states, sequences)


def close_loop(
    body: Closure,
    results: Sequence[Tensor],
    trips: Dim,
    states: Sequence[Tensor],
    sequences: Sequence[Tensor] = (),
    *,
    can_stop: bool = False,
) -> list[Tensor]:
    """Finish a body whose parameters and `results` are as `ops.Loop` describes, and run it."""
    ir.require(len(results) >= len(states), "its body has too few outputs")
    for before, after in zip(states, results, strict=False):
        refuse_if(before.type != after.type, f"a state changes from {before.type} to {after.type}")
    op = ops.Loop(body.finish(results, body.captured), trips, len(states), len(sequences), can_stop)
    return apply_many(op, *states, *sequences, *body.captured.values())
