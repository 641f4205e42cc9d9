"""Recurrent layers, as single steps and as sequences."""

import math
from collections.abc import Sequence

from edgekiln.frontends import recurrent, shaping
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim

_ACTIVATIONS: dict[str, recurrent.Activation] = {
    "relu": lambda x: x.map("max", 0),
    "sigmoid": lambda x: x.map("sigmoid"),
    "tanh": lambda x: x.map("tanh"),
}


def _cell(node: Node) -> tuple[recurrent.Cell, list[str]]:
    """With its usual activations."""
    if node.kind.startswith("lstm"):
        return recurrent.LongShortTerm("fico"), ["sigmoid", "tanh", "tanh"]
    if node.kind.startswith("gru"):
        resets_last = node.attributes.flag("linear_before_reset", False)
        return recurrent.Gated("zrh", resets_last), ["sigmoid", "tanh"]
    return recurrent.Simple(), ["tanh"]


def _layer(
    node: Node, x: Tensor, weights: Sequence[Tensor], *, is_reversed: bool = False
) -> recurrent.Layer:
    """`weights` are one direction's: the input's, the recurrent ones and the bias."""
    cell, usual = _cell(node)
    names = [name.lower() for name in node.attributes.words("activations", ()) or usual][
        : len(usual)
    ]
    require(
        len(names) == len(usual) and set(names) <= set(_ACTIVATIONS), f"its activations are {names}"
    )
    size, (projection, recall, bias) = node.attributes.integer("hidden_size"), weights
    units = len(cell.order) * size
    has_two_biases = isinstance(cell, recurrent.Gated) and cell.resets_last
    shapes = [(units, x.shape[-1]), (units, size), (units + size * has_two_biases,)]
    require([w.shape for w in weights] == shapes, f"its weights do not fit {size} units")
    biases = [bias.slice(0, 0, units)]
    if has_two_biases:  # The candidate's recurrent bias comes last, and the gates have none.
        biases.append(bias.slice(0, units, size).pad([2 * size], [0]))
    activations = [_ACTIVATIONS[name] for name in names]
    clip = node.attributes.real("clip", 0.0)
    limit = clip if 0 < clip < math.inf else None
    return recurrent.Layer(
        cell, recurrent.Weights(projection, recall, biases), activations, limit, is_reversed
    )


@converts("LSTMCell", since=4)
@converts("GRUCell", "RNNCell")
def step(node: Node) -> list[Tensor]:
    count = _cell(node)[0].states
    x, *operands = map(node.floats, range(count + 4))
    require(x.rank == 2, f"it cannot take {x.type}")
    return _layer(node, x, operands[count:]).run(x.with_rank(3), operands[:count])[1]


@converts("LSTMSequence", "GRUSequence", "RNNSequence", since=5)
def sequence(node: Node) -> list[Tensor]:
    """The hidden state at every step, and then the last value of each state."""
    direction = node.attributes.choice("direction", ["forward", "reverse", "bidirectional"])
    reversals = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    count = _cell(node)[0].states
    x, *starts = map(node.floats, range(count + 1))
    lengths, weights = node.indices(count + 1), [node.floats(count + i) for i in (2, 3, 4)]
    batch, steps, _ = x.shape
    fits = lengths.shape == (batch,) and all(y.shape[:2] == (batch, len(reversals)) for y in starts)
    require(fits, f"its lengths or its states do not fit {x.type}")
    limit = None if _are_all(lengths, steps) else lengths

    def run(way: int, is_reversed: bool) -> list[Tensor]:
        own = [w.slice(0, way, 1).squeeze([0]) for w in weights]
        states = [y.slice(1, way, 1).squeeze([1]) for y in starts]
        layer = _layer(node, x, own, is_reversed=is_reversed)
        hidden, finals = layer.run(x.transpose(1, 0, 2), states, limit)
        return [shaping.unsqueeze(y, [1]) for y in (hidden.transpose(1, 0, 2), *finals)]

    ways = [run(*way) for way in enumerate(reversals)]
    return [concat(parts, 1) for parts in zip(*ways, strict=True)]


def _are_all(lengths: Tensor, steps: Dim) -> bool:
    """Lengths must be given, so converters spread the number of steps over the batch."""
    return lengths.data is not None and all(length == steps for length in lengths.data.flat)
