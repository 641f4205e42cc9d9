"""Recurrent layers: one product for the inputs of all steps, and then a loop over the state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar, NamedTuple, TypeAlias

from edgekiln import ops
from edgekiln.frontends.closure import Closure, scan, seen_from
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ir import require
from edgekiln.symbolic import Dim

Activation: TypeAlias = Callable[[Tensor], Tensor]
Product: TypeAlias = Callable[[Closure | None, Tensor, Tensor], Tensor]
"""Multiplies rows by weights, in a loop's body or outside it."""


def in_floats(body: Closure | None, x: Tensor, weights: Tensor) -> Tensor:
    return apply(ops.MatMul(), x, weights)


def pieces(x: Tensor, count: int) -> list[Tensor]:
    """Equal parts of the last axis."""
    width = x.shape[-1] // count
    return [x.slice(x.rank - 1, piece * width, width) for piece in range(count)]


class Weights(NamedTuple):
    """Matrices have a row for each unit of each gate, in the cell's `order`."""

    input: Tensor
    recurrent: Tensor
    biases: Sequence[Tensor] = ()
    """None, the input's, or the input's and the recurrent one."""
    peepholes: Tensor | None = None
    """For an LSTM's input, output and forget gates, in that order."""
    products: tuple[Product, Product] = in_floats, in_floats


class _Step(NamedTuple):
    """What a cell reads at every step, as seen from the loop's body."""

    weights: Tensor
    """With a column for each unit."""
    bias: Tensor | None
    """The recurrent one, if it could not be added to the inputs' beforehand."""
    peepholes: Tensor | None
    product: Callable[[Tensor, Tensor], Tensor]
    activations: Sequence[Activation]
    clip: float | None

    def gate(self, activation: int, x: Tensor) -> Tensor:
        clipped = x if self.clip is None else x.clip(-self.clip, self.clip)
        return self.activations[activation](clipped)


@dataclass(frozen=True)
class Simple:
    order: str = "h"
    states: ClassVar[int] = 1

    def advance(self, step: _Step, x: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        return [step.gate(0, x + step.product(states[0], step.weights))]


@dataclass(frozen=True)
class Gated:
    """A GRU. Its activations are the gates' and the candidate's."""

    order: str
    """Of the update gate and the reset gate, before the candidate: "zrh" or "rzh"."""
    resets_last: bool
    """Whether the reset gate scales the recurrent product, as in PyTorch, or else its operand."""
    states: ClassVar[int] = 1

    def advance(self, step: _Step, x: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        (hidden,), inputs = states, pieces(x, 3)
        size = hidden.shape[1]
        if self.resets_last:
            heard = step.product(hidden, step.weights)
            recalled = pieces(heard if step.bias is None else heard + step.bias, 3)
        else:
            recalled = pieces(step.product(hidden, step.weights.slice(1, 0, 2 * size)), 2)
        update, reset = (step.gate(0, inputs[i] + recalled[i]) for i in map(self.order.index, "zr"))
        if self.resets_last:
            memory = reset * recalled[2]
        else:
            memory = step.product(reset * hidden, step.weights.slice(1, 2 * size, size))
        return [(-update + 1) * step.gate(1, inputs[2] + memory) + update * hidden]


@dataclass(frozen=True)
class LongShortTerm:
    """An LSTM. Its activations are the gates', the candidate's and the memory's."""

    order: str
    """Of the input, output and forget gates and the candidate, such as "iofc"."""
    is_coupled: bool = False
    """Whether it forgets as much as it admits."""
    states: ClassVar[int] = 2

    def advance(self, step: _Step, x: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        hidden, memory = states
        sums = dict(zip(self.order, pieces(x + step.product(hidden, step.weights), 4), strict=True))

        def gate(name: str, memory: Tensor) -> Tensor:
            if step.peepholes is None:
                return step.gate(0, sums[name])
            return step.gate(0, sums[name] + memory * pieces(step.peepholes, 3)["iof".index(name)])

        admit = gate("i", memory)
        keep = -admit + 1 if self.is_coupled else gate("f", memory)
        memory = keep * memory + admit * step.gate(1, sums["c"])
        return [gate("o", memory) * step.activations[2](memory), memory]


Cell: TypeAlias = Simple | Gated | LongShortTerm


@dataclass(frozen=True)
class Layer:
    """One direction of one layer."""

    cell: Cell
    weights: Weights
    activations: Sequence[Activation]
    clip: float | None = None
    is_reversed: bool = False

    def run(
        self, x: Tensor, states: Sequence[Tensor], lengths: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The hidden state at every step, and the last value of each state.

        `x` is `[steps, batch, features]` and states are `[batch, size]`. Past its length, an item
        keeps its states and gives zeros.
        """
        steps, batch, features = x.shape
        rows, biases = x.reshape(steps * batch, features), list(self.weights.biases)
        inputs = self.weights.products[0](None, rows, self.weights.input.transpose(1, 0))
        keeps_bias = isinstance(self.cell, Gated) and self.cell.resets_last and len(biases) == 2
        kept = biases.pop() if keeps_bias else None
        if biases:
            inputs += reduce(Tensor.__add__, biases)
        masks = [_running(lengths, steps)] if lengths else []
        sequences = [inputs.reshape(steps, batch, inputs.shape[1]), *masks]
        step = partial(self._step, self.weights.recurrent.transpose(1, 0), kept)
        *finals, hidden = scan(step, states, list(map(self._directed, sequences)))
        return self._directed(hidden), finals

    def _directed(self, sequence: Tensor) -> Tensor:
        return sequence.flipped(0) if self.is_reversed else sequence

    def _step(
        self, weights: Tensor, bias: Tensor | None, operands: Sequence[Tensor], body: Closure | None
    ) -> list[Tensor]:
        before, (x, *masks) = operands[: self.cell.states], operands[self.cell.states :]
        bias, peepholes = (y and seen_from(body, y) for y in (bias, self.weights.peepholes))
        product = partial(self.weights.products[1], body)
        step = _Step(
            seen_from(body, weights), bias, peepholes, product, self.activations, self.clip
        )
        after = self.cell.advance(step, x, before)
        if not masks:
            return [*after, after[0]]
        kept = [masks[0].select(new, old) for new, old in zip(after, before, strict=True)]
        return [*kept, masks[0].select(after[0], 0)]


def _running(lengths: Tensor, steps: Dim) -> Tensor:
    """bool[steps, batch, 1]: whether each step lies within each item's sequence."""
    require(lengths.dtype.is_integer, "its sequence lengths must be integers")
    is_valid = (lengths > -1).map("and", ~(lengths > lengths.size(steps)))
    lengths = lengths.checked(is_valid, "a sequence length is out of range")
    return lengths.counting(steps).along(0, 3) < lengths.along(1, 3)
