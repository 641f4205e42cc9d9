"""Recurrent networks, which stay loops."""

from collections.abc import Sequence

from edgekiln.frontends import recurrent
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node


def _sigmoid(x: Tensor) -> Tensor:
    return x.map("sigmoid")


def _tanh(x: Tensor) -> Tensor:
    return x.map("tanh")


_CELLS: dict[str, tuple[recurrent.Cell, Sequence[recurrent.Activation]]] = {
    "lstm": (recurrent.LongShortTerm("ifco"), (_sigmoid, _tanh, _tanh)),
    "gru": (recurrent.Gated("rzh", resets_last=True), (_sigmoid, _tanh)),
    "rnn_tanh": (recurrent.Simple(), [_tanh]),
    "rnn_relu": (recurrent.Simple(), [lambda x: x.map("max", 0)]),
}


@converts(*(f"{kind}.input" for kind in _CELLS))
def network(
    node: Node,
    x: Tensor,
    initial: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    depth: int,
    dropout: float,
    is_training: bool,
    is_two_way: bool,
    has_batch_first: bool,
) -> list[Tensor]:
    ways, each = 1 + is_two_way, 2 + 2 * has_biases
    refuse_if(is_training and dropout, "dropout is not supported")
    refuse_if(len(parameters) != depth * ways * each, "projections are not supported")
    cell, activations = _CELLS[node.kind]
    states, finals = [initial] if isinstance(initial, Tensor) else initial, []
    x = x.move_axis(0, 1) if has_batch_first else x
    for first in range(0, depth * ways, ways):
        sequences = []
        for number in range(first, first + ways):
            inward, onward, *biases = parameters[number * each : (number + 1) * each]
            weights = recurrent.Weights(inward, onward, biases)
            layer = recurrent.Layer(cell, weights, activations, is_reversed=number > first)
            sequence, last = layer.run(x, [y.slice(0, number, 1).squeeze([0]) for y in states])
            sequences.append(sequence)
            finals.append([y.with_rank(3) for y in last])
        x = concat(sequences, 2)
    x = x.move_axis(0, 1) if has_batch_first else x
    return [x, *(concat(state, 0) for state in zip(*finals, strict=True))]
