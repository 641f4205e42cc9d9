"""Recurrent layers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from edgekiln.frontends import activations, recurrent
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.recurrent import Activation, Product
from edgekiln.frontends.refusal import NotForAllSizes
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import InvalidGraph, Shape, require
from edgekiln.symbolic import symbols_of

_Products: TypeAlias = Callable[[int, int], Product]
"""The product for the weights at an input's position, in one direction."""


class _Formula(NamedTuple):
    function: Callable[..., Tensor]
    defaults: tuple[float, ...] = ()
    """Of alpha and beta, as far as it takes them."""


_FORMULAS = {
    "relu": _Formula(lambda x: x.map("max", 0)),
    "tanh": _Formula(lambda x: x.map("tanh")),
    "sigmoid": _Formula(lambda x: x.map("sigmoid")),
    "affine": _Formula(lambda a, b, x: x * a + b, (1.0, 0.0)),
    "leakyrelu": _Formula(lambda a, x: (x < 0).select(x * a, x), (0.01,)),
    "thresholdedrelu": _Formula(lambda a, x: (x > a).select(x, 0), (1.0,)),
    "scaledtanh": _Formula(lambda a, b, x: (x * b).map("tanh") * a, (1.0, 1.0)),
    "hardsigmoid": _Formula(lambda a, b, x: (x * a + b).clip(0, 1), (0.2, 0.5)),
    "elu": _Formula(lambda a, x: (x < 0).select((x.map("exp") - 1) * a, x), (1.0,)),
    "softsign": _Formula(activations.softsign),
    "softplus": _Formula(activations.smooth_ramp),
}


def _in_floats(position: int, way: int) -> Product:
    return recurrent.in_floats


@converts("RNN")
def simple(node: Node) -> list[Tensor]:
    return _layer(node, recurrent.Simple(), ["tanh"])


@converts("GRU")
def gated(node: Node) -> list[Tensor]:
    cell = recurrent.Gated("zrh", resets_last=bool(node.integer("linear_before_reset", 0)))
    return _layer(node, cell, ["sigmoid", "tanh"])


def long_short_term(node: Node, products: _Products = _in_floats) -> list[Tensor]:
    cell = recurrent.LongShortTerm("iofc", is_coupled=node.flag("input_forget"))
    return _layer(node, cell, ["sigmoid", "tanh", "tanh"], products)


converts("LSTM")(long_short_term)


def _layer(
    node: Node, cell: recurrent.Cell, usual: Sequence[str], products: _Products = _in_floats
) -> list[Tensor]:
    """The hidden state at every step, and then the last value of each state."""
    direction = node.choice("direction", ["forward", "reverse", "bidirectional"])
    reversals = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    ways, is_batch_first = len(reversals), node.flag("layout")
    functions = _activations(node, usual, ways)
    clip = node.real("clip") if node.has("clip") else None

    x, recall = node.input(0), node.input(2)
    require(x.dtype.is_float and x.rank == recall.rank == 3, f"it cannot take {x.type}")
    x = x.transpose(1, 0, 2) if is_batch_first else x
    (steps, batch, features), size = x.shape, recall.shape[2]
    require(not node.has("hidden_size") or node.integer("hidden_size") == size, "wrong hidden_size")
    units, states = len(cell.order) * size, cell.states
    projection = _shaped(node, 1, (ways, units, features))
    _shaped(node, 2, (ways, units, size))
    biases = _shaped(node, 3, (ways, 2 * units)) if node.has_input(3) else None
    peepholes = _shaped(node, 7, (ways, 3 * size)) if states == 2 and node.has_input(7) else None
    lengths = _shaped(node, 4, (batch,)) if node.has_input(4) else None

    def initial(position: int) -> Tensor:
        if not node.has_input(position):
            return x.full((ways, batch, size), 0)
        if is_batch_first:
            return _shaped(node, position, (batch, ways, size)).transpose(1, 0, 2)
        return _shaped(node, position, (ways, batch, size))

    def run(way: int) -> list[Tensor]:
        def own(both: Tensor) -> Tensor:
            return both.slice(0, way, 1).squeeze([0])

        weights = recurrent.Weights(
            own(projection),
            own(recall),
            recurrent.pieces(own(biases), 2) if biases else (),
            peepholes and own(peepholes),
            (products(1, way), products(2, way)),
        )
        layer = recurrent.Layer(cell, weights, functions[way], clip, reversals[way])
        hidden, finals = layer.run(x, list(map(own, starts)), lengths)
        return [hidden.reshape(steps, 1, batch, size), *(y.with_rank(3) for y in finals)]

    starts = [initial(5 + state) for state in range(states)]
    history, *lasts = zip(*map(run, range(ways)), strict=True)
    y, finals = concat(history, 1), [concat(last, 0) for last in lasts]
    if is_batch_first:
        return [y.transpose(2, 0, 1, 3), *(final.transpose(1, 0, 2) for final in finals)]
    return [y, *finals]


def _shaped(node: Node, position: int, shape: Shape) -> Tensor:
    x = node.input(position)
    if x.shape == shape:
        return x
    problem = f"input {position} must have shape {list(shape)}, not {x.type}"
    raise NotForAllSizes(problem) if symbols_of((*shape, *x.shape)) else InvalidGraph(problem)


def _activations(node: Node, usual: Sequence[str], ways: int) -> list[list[Activation]]:
    """For each direction. Alphas and betas go, in order, to the functions that take them."""
    count = len(usual)
    names = [name.lower() for name in node.texts("activations", [*usual] * ways)]
    # The standard's own default for RNN lists two functions, whatever the direction.
    require(len(names) in (count * ways, count * 2), f"it needs {count * ways} activations")
    supplies: list[Iterator[float]] = [
        iter(node.reals(name) if node.has(name) else ())
        for name in ("activation_alpha", "activation_beta")
    ]
    functions: list[Activation] = []
    for name in names:
        require(name in _FORMULAS, f"there is no activation {name!r}")
        function, defaults = _FORMULAS[name]
        functions.append(partial(function, *map(next, supplies, defaults)))
    return [functions[way * count : (way + 1) * count] for way in range(ways)]
