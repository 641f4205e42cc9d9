"""Stacks of recurrent layers."""

import operator

from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.recurrent import (
    Activation,
    Cell,
    Gated,
    Layer,
    LongShortTerm,
    Simple,
    Weights,
)
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import concat
from edgekiln.ir import require

_SIGMOID, _TANH = operator.methodcaller("map", "sigmoid"), operator.methodcaller("map", "tanh")
_MODES: dict[str, tuple[Cell, list[Activation]]] = {
    "LSTM": (LongShortTerm("ifco"), [_SIGMOID, _TANH, _TANH]),
    "GRU": (Gated("rzh", resets_last=True), [_SIGMOID, _TANH]),
    "RNN_TANH": (Simple(), [_TANH]),
    "RNN_RELU": (Simple(), [lambda x: x.map("max", 0)]),
}


@converts(
    "rnn",
    inputs="Input PreState WeightList SequenceLength DropoutState",
    outputs="Out DropoutState State",
)
def rnn(node: Node) -> Results:
    """The weights are two matrices for each direction of each layer, then two biases for each."""
    cell, activations = _MODES[node.choice("mode", _MODES)]
    drops = node.real("dropout_prob", default=0) and not node.flag("is_test")
    refuse_if(drops, "it was saved for training; call eval() first")
    node.ignore("DropoutState")
    directions = 1 + node.flag("is_bidirec")
    count = node.integer("num_layers") * directions
    x, lengths = node.floats("Input", rank=3), node.optional("SequenceLength")
    starts, weights = node.inputs("PreState"), node.inputs("WeightList")
    require(len(weights) in (2 * count, 4 * count), f"it has {len(weights)} weights")
    require(len(starts) == cell.states, f"it has {len(starts)} states")
    finals = []
    for first in range(0, count, directions):
        halves = []
        for i in range(first, first + directions):
            own = Weights(weights[2 * i], weights[2 * i + 1], weights[2 * (count + i) :][:2])
            layer = Layer(cell, own, activations, is_reversed=i > first)
            y, states = layer.run(x, [s.slice(0, i, 1).squeeze([0]) for s in starts], lengths)
            halves.append(y)
            finals.append([state.with_rank(3) for state in states])
        x = concat(halves, 2)
    return [x, None, [concat(states, 0) for states in zip(*finals, strict=True)]]
