"""Recurrent layers, as one product for all of their inputs and then a loop over time."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgekiln.frontends.closure import Closure, scan, seen_from
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import activated
from edgekiln.frontends.tflite.converters.products import biased, dense
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require
from edgekiln.symbolic import Dim

# Where each gate's tensors are among the operator's inputs.
INPUT_WEIGHTS = {"input": 1, "forget": 2, "cell": 3, "output": 4}
RECURRENT_WEIGHTS = {"input": 5, "forget": 6, "cell": 7, "output": 8}
PEEPHOLES = {"input": 9, "forget": 10, "output": 11}
BIASES = {"input": 12, "forget": 13, "cell": 14, "output": 15}
PROJECTION, PROJECTION_BIAS, HIDDEN_STATE, CELL_STATE = 16, 17, 18, 19
NORMS = {"input": 20, "forget": 21, "cell": 22, "output": 23}

_NORM_EPSILON = 1e-8


@dataclass(frozen=True)
class _Cell:
    node: Node
    settings: options.SequenceLstm
    body: Closure | None
    gates: list[str]
    """Without an input gate of its own, it lets in as much as it forgets."""
    units: Dim

    def step(self, hidden: Tensor, cell: Tensor, drive: Tensor) -> tuple[Tensor, Tensor]:
        recurrent = _stacked(self.node, RECURRENT_WEIGHTS, self.gates)
        sums = dense(hidden, seen_from(self.body, recurrent)) + drive
        forget = self._gate("forget", sums, cell).map("sigmoid")
        if "input" in self.gates:
            admit = self._gate("input", sums, cell).map("sigmoid")
        else:
            admit = forget.scalar(1) - forget
        cell = cell * forget + admit * self._activated(self._gate("cell", sums, cell))
        cell = _clipped(cell, self.settings.cell_clip)
        hidden = self._gate("output", sums, cell).map("sigmoid") * self._activated(cell)
        return self._projected(hidden), cell

    def _gate(self, name: str, sums: Tensor, cell: Tensor) -> Tensor:
        x = sums.slice(1, self.gates.index(name) * self.units, self.units)
        if name in PEEPHOLES and self.node.has_input(PEEPHOLES[name]):
            x += cell * self._vector(PEEPHOLES[name], self.units)
        if self.node.has_input(NORMS["forget"]):
            x -= x.mean([1])
            x /= ((x * x).mean([1]) + _NORM_EPSILON).map("sqrt")
            x *= self._vector(NORMS[name], self.units)
        return x + self._vector(BIASES[name], self.units)

    def _projected(self, x: Tensor) -> Tensor:
        if not self.node.has_input(PROJECTION):
            return x
        x = dense(x, seen_from(self.body, self.node.weights(PROJECTION, rank=2)))
        if self.node.has_input(PROJECTION_BIAS):
            x += self._vector(PROJECTION_BIAS, x.shape[1])
        return _clipped(x, self.settings.proj_clip)

    def _vector(self, index: int, size: Dim) -> Tensor:
        return seen_from(self.body, self.node.weights(index).reshape(size))

    def _activated(self, x: Tensor) -> Tensor:
        return activated(x, self.settings.activation, allow_tanh=True)


def _clipped(x: Tensor, limit: float) -> Tensor:
    return x.clip(-limit, limit) if limit > 0 else x


def _stacked(node: Node, positions: dict[str, int], gates: list[str]) -> Tensor:
    parts = [node.weights(positions[gate], rank=2) for gate in gates]
    require(len({part.shape for part in parts}) == 1, "its gates' weights differ in shape")
    return concat(parts, 0)


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM", weights=[*range(1, 12), PROJECTION])
def sequence_lstm(node: Node) -> Tensor:
    settings, x = node.options(options.SequenceLstm), node.floats(rank=3)
    refuse_if(settings.diagonal_recurrent_tensors, "diagonal recurrent weights are not supported")
    x = x if settings.time_major else x.transpose(1, 0, 2)
    steps, batch, features = x.shape
    gates = [gate for gate in INPUT_WEIGHTS if gate != "input" or node.has_input(1)]
    drive = dense(x.reshape(steps * batch, features), _stacked(node, INPUT_WEIGHTS, gates))
    drive = drive.reshape(steps, batch, drive.shape[1])

    units, outputs = node.weights(RECURRENT_WEIGHTS["output"], rank=2).shape
    variables = node.info(HIDDEN_STATE), node.info(CELL_STATE)
    states = list(map(node.scope.state, variables, [(batch, outputs), (batch, units)]))

    def step(given: Sequence[Tensor], body: Closure | None) -> list[Tensor]:
        hidden, cell = _Cell(node, settings, body, gates, units).step(*given)
        return [hidden, cell, hidden]

    *finals, y = scan(step, states, [drive])
    for variable, final in zip(variables, finals, strict=True):
        node.scope.define(variable, final)
    return y if settings.time_major else y.transpose(1, 0, 2)


@converts("UNIDIRECTIONAL_SEQUENCE_RNN", weights=[1, 2])
def sequence_rnn(node: Node) -> Tensor:
    settings, x = node.options(options.SequenceRnn), node.floats(rank=3)
    x = x if settings.time_major else x.transpose(1, 0, 2)
    steps, batch, features = x.shape
    drive = biased(dense(x.reshape(steps * batch, features), node.weights(1, rank=2)), node, 3)
    recurrent, variable, units = node.weights(2, rank=2), node.info(4), drive.shape[1]

    def step(given: Sequence[Tensor], body: Closure | None) -> list[Tensor]:
        hidden, row = given
        total = dense(hidden, seen_from(body, recurrent)) + row
        return [activated(total, settings.activation, allow_tanh=True)] * 2

    first = node.scope.state(variable, (batch, units))
    final, y = scan(step, [first], [drive.reshape(steps, batch, units)])
    node.scope.define(variable, final)
    return y if settings.time_major else y.transpose(1, 0, 2)
