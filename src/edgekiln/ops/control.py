"""Ops whose course depends on the data: branches, loops, checks and lengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Graph, Op, TensorType, evaluate, require
from edgekiln.ops.elementwise import Pointwise, broadcast_shapes
from edgekiln.ops.movement import moved, with_axis
from edgekiln.symbolic import Dim, Expr, bounds, upper


def _plain(types: Sequence[TensorType]) -> list[TensorType]:
    return [type.with_layout(None) for type in types]


def _inputs(graph: Graph) -> list[TensorType]:
    return _plain([value.type for value in graph.inputs])


def _outputs(graph: Graph) -> list[TensorType]:
    return _plain([value.type for value in graph.outputs.values()])


def _is_flag(type: TensorType) -> bool:
    return type.dtype == DType.bool and type.size == 1


class Control(Op):
    """The trait of ops that run their nested graphs a varying number of times."""

    folds = False

    @property
    def bodies(self) -> dict[str, Graph]:
        return {name: item for name, item in vars(self).items() if isinstance(item, Graph)}

    def with_bodies(self, change: Callable[[Graph], Graph]) -> Self:
        return replace(self, **{name: change(body) for name, body in self.bodies.items()})  # type: ignore[type-var]


@dataclass(frozen=True)
class If(Control):
    """One of two graphs, chosen by the first operand, on the other operands."""

    then: Graph
    otherwise: Graph

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        require(operands and _is_flag(operands[0]), "the condition must be one bool")
        fits = _inputs(self.then) == _inputs(self.otherwise) == _plain(operands[1:])
        require(fits, "the operands do not match the branches' inputs")
        require(_outputs(self.then) == _outputs(self.otherwise), "the branches' results differ")
        return tuple(_outputs(self.then))

    def macs(self, operands: Sequence[TensorType], result: TensorType) -> Dim:
        return max(self.then.macs, self.otherwise.macs, key=upper)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        branch = self.then if operands[0].item() else self.otherwise
        return tuple(evaluate(branch, operands[1:]).values())


@dataclass(frozen=True)
class Loop(Control):
    """Runs `body` `trips` times, or if it `can_stop`, only while its first state is true.

    The operands are the `states`, then `scanned` tensors with `trips` rows, then any others. The
    body takes them in that order, with one row of each scanned tensor. It gives the next states,
    and then one row of each further result. Rows that a stop leaves unwritten may hold anything.
    """

    body: Graph
    trips: Dim
    states: int
    scanned: int = 0
    can_stop: bool = False

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        given, results = _plain(operands), _outputs(self.body)
        require(
            min(self.states, self.scanned, len(given) - self.states - self.scanned) >= 0,
            "too few operands",
        )
        for position in range(self.states, self.states + self.scanned):
            whole = given[position]
            require(whole.shape[:1] == (self.trips,), f"cannot scan {whole} in {self.trips} trips")
            given[position] = moved(whole, whole.shape[1:])
        require(given == _inputs(self.body), "the operands do not match the body's inputs")
        states = given[: self.states]
        require(results[: self.states] == states, "a state changes its type between trips")
        require(
            not self.can_stop or (states and _is_flag(states[0])),
            "the first state must be one bool",
        )
        return *states, *(moved(row, (self.trips, *row.shape)) for row in results[self.states :])

    def macs(self, operands: Sequence[TensorType], result: TensorType) -> Dim:
        return self.body.macs * (1 if self.can_stop else self.trips)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        states, rest = list(operands[: self.states]), operands[self.states :]
        rows = _outputs(self.body)[self.states :]
        stacks = [np.zeros((upper(self.trips), *row.static_shape), row.dtype.numpy) for row in rows]
        for trip in range(upper(self.trips)):
            if self.can_stop and not states[0].item():
                break
            slices = [whole[trip, ...] for whole in rest[: self.scanned]]
            results = list(evaluate(self.body, [*states, *slices, *rest[self.scanned :]]).values())
            states = results[: self.states]
            for stack, row in zip(stacks, results[self.states :], strict=True):
                stack[trip] = row
        return *states, *stacks


@dataclass(frozen=True)
class Checked(Pointwise):
    """The first operand. Wherever the second is false, the run fails with `message`."""

    message: str

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 2 and operands[1].dtype == DType.bool, "expected data and bools")
        return TensorType(operands[0].dtype, broadcast_shapes([x.shape for x in operands]))

    def reference(self, *operands: Array) -> Array:
        x, is_fine = np.broadcast_arrays(*operands)
        require(is_fine.all(), self.message)
        return x


@dataclass(frozen=True)
class Trim(Op):
    """As many leading positions along `axis` as the second operand, one integer, says.

    This defines `length`, a symbol of its own from 0 to the axis's largest size, which later ops
    use like any other dimension. Their buffers are planned for that largest size.
    """

    defines_symbol = True

    axis: int
    length: Dim

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 2, "expected 2 operands")
        x, count = operands
        require(0 <= self.axis < x.rank, f"there is no axis {self.axis}")
        require(count.dtype.is_integer and count.size == 1, "the count must be one integer")
        is_symbol = isinstance(self.length, Expr) and [s.dim for s in self.length.symbols] == [
            self.length
        ]
        is_bounded = bounds(self.length) == (0, upper(x.shape[self.axis]))
        require(is_symbol and is_bounded, "the length must be a symbol from 0 to the axis's size")
        return moved(x, with_axis(x.shape, self.axis, self.length))

    def reference(self, *operands: Array) -> Array:
        x, count = operands
        return np.take(x, np.arange(min(max(count.item(), 0), x.shape[self.axis])), self.axis)
