"""Recurrent layers: one product for the inputs of all steps, and then a loop over the state."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from edgekiln import ops
from edgekiln.frontends.closure import Closure, scan, seen_from
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import NotForAllSizes
from edgekiln.frontends.tensor import Tensor, apply, concat
from edgekiln.ir import InvalidGraph, Shape, require
from edgekiln.symbolic import Dim, symbols_of

_Activation: TypeAlias = Callable[[Tensor], Tensor]

Product: TypeAlias = Callable[[Closure | None, Tensor, Tensor], Tensor]
"""Multiplies rows by weights, in a loop's body or outside it."""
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
    "softsign": _Formula(lambda x: x / (abs(x) + 1)),
    "softplus": _Formula(lambda x: x.map("max", 0) + (-abs(x)).map("exp").map("log1p")),
}


@dataclass(frozen=True)
class _Direction:
    """What one direction's cell reads at every step. Weights have a column for each unit."""

    weights: Tensor
    product: Product
    bias: Tensor | None
    """The recurrent one, if it could not be added to the inputs' beforehand."""
    peepholes: Tensor | None
    activations: Sequence[_Activation]
    clip: float | None

    def gate(self, activation: int, x: Tensor) -> Tensor:
        clipped = x if self.clip is None else x.clip(-self.clip, self.clip)
        return self.activations[activation](clipped)


_Cell: TypeAlias = Callable[[_Direction, Closure | None, Tensor, Sequence[Tensor]], list[Tensor]]
"""The next states, from one step's projected input and the last states."""


def _product(x: Tensor, weights: Tensor) -> Tensor:
    return apply(ops.MatMul(), x, weights)


def _in_floats(position: int, way: int) -> Product:
    return lambda body, x, weights: _product(x, weights)


def _pieces(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[-1] // count
    return [x.slice(x.rank - 1, piece * width, width) for piece in range(count)]


@converts("RNN")
def simple(node: Node) -> list[Tensor]:
    def cell(
        d: _Direction, body: Closure | None, x: Tensor, states: Sequence[Tensor]
    ) -> list[Tensor]:
        return [d.gate(0, x + _product(states[0], seen_from(body, d.weights)))]

    return _layer(node, cell, gates=1, states=1, activations=["tanh"])


@converts("GRU")
def gated(node: Node) -> list[Tensor]:
    resets_last = bool(node.integer("linear_before_reset", 0))

    def cell(
        d: _Direction, body: Closure | None, x: Tensor, states: Sequence[Tensor]
    ) -> list[Tensor]:
        (hidden,), weights = states, seen_from(body, d.weights)
        size, inputs = hidden.shape[1], _pieces(x, 3)
        if resets_last:
            heard = _product(hidden, weights)
            recalled = _pieces(heard if d.bias is None else heard + seen_from(body, d.bias), 3)
        else:
            recalled = _pieces(_product(hidden, weights.slice(1, 0, 2 * size)), 2)
        update, reset = (d.gate(0, inputs[i] + recalled[i]) for i in range(2))
        if resets_last:
            memory = reset * recalled[2]
        else:
            memory = _product(reset * hidden, weights.slice(1, 2 * size, size))
        return [(-update + 1) * d.gate(1, inputs[2] + memory) + update * hidden]

    functions = ["sigmoid", "tanh"]
    return _layer(node, cell, gates=3, states=1, activations=functions, keeps_bias=resets_last)


def long_short_term(node: Node, products: _Products = _in_floats) -> list[Tensor]:
    is_coupled = node.flag("input_forget")

    def cell(
        d: _Direction, body: Closure | None, x: Tensor, states: Sequence[Tensor]
    ) -> list[Tensor]:
        hidden, memory = states
        *gates, news = _pieces(x + d.product(body, hidden, seen_from(body, d.weights)), 4)

        def gate(position: int, memory: Tensor) -> Tensor:
            if d.peepholes is None:
                return d.gate(0, gates[position])
            peephole = _pieces(seen_from(body, d.peepholes), 3)[position]
            return d.gate(0, gates[position] + memory * peephole)

        admit = gate(0, memory)
        keep = -admit + 1 if is_coupled else gate(2, memory)
        memory = keep * memory + admit * d.gate(1, news)
        return [gate(1, memory) * d.activations[2](memory), memory]

    functions = ["sigmoid", "tanh", "tanh"]
    return _layer(node, cell, gates=4, states=2, activations=functions, products=products)


converts("LSTM")(long_short_term)


def _layer(
    node: Node,
    cell: _Cell,
    *,
    gates: int,
    states: int,
    activations: Sequence[str],
    keeps_bias: bool = False,
    products: _Products = _in_floats,
) -> list[Tensor]:
    """The hidden state at every step, and then the last value of each state."""
    direction = node.choice("direction", ["forward", "reverse", "bidirectional"])
    reversals = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    ways, is_batch_first = len(reversals), node.flag("layout")
    functions = _activations(node, activations, ways)
    clip = node.real("clip") if node.has("clip") else None

    x, recurrent = node.input(0), node.input(2)
    require(x.dtype.is_float and x.rank == recurrent.rank == 3, f"it cannot take {x.type}")
    x = x.transpose(1, 0, 2) if is_batch_first else x
    (steps, batch, features), size = x.shape, recurrent.shape[2]
    require(not node.has("hidden_size") or node.integer("hidden_size") == size, "wrong hidden_size")
    units = gates * size
    projection = _shaped(node, 1, (ways, units, features))
    _shaped(node, 2, (ways, units, size))
    biases = _shaped(node, 3, (ways, 2 * units)) if node.has_input(3) else None
    peepholes = _shaped(node, 7, (ways, 3 * size)) if states == 2 and node.has_input(7) else None
    masks = [_running(_shaped(node, 4, (batch,)), steps)] if node.has_input(4) else []

    def initial(position: int) -> Tensor:
        if not node.has_input(position):
            return x.full((ways, batch, size), 0)
        if is_batch_first:
            return _shaped(node, position, (batch, ways, size)).transpose(1, 0, 2)
        return _shaped(node, position, (ways, batch, size))

    def run(way: int) -> list[Tensor]:
        def own(both: Tensor) -> Tensor:
            return both.slice(0, way, 1).squeeze([0])

        def directed(sequence: Tensor) -> Tensor:
            return sequence.slice(0, steps - 1, steps, -1) if reversals[way] else sequence

        rows = x.reshape(steps * batch, features)
        inputs = products(1, way)(None, rows, own(projection).transpose(1, 0))
        kept = None
        if biases is not None:
            first, second = _pieces(own(biases), 2)
            inputs, kept = (
                (inputs + first, second) if keeps_bias else (inputs + (first + second), None)
            )
        weights, recall = own(recurrent).transpose(1, 0), products(2, way)
        given = _Direction(
            weights, recall, kept, peepholes and own(peepholes), functions[way], clip
        )
        sequences = [directed(each) for each in (inputs.reshape(steps, batch, units), *masks)]
        *finals, hidden = scan(
            partial(_step, cell, given, states), list(map(own, starts)), sequences
        )
        return [directed(hidden).reshape(steps, 1, batch, size), *(y.with_rank(3) for y in finals)]

    starts = [initial(5 + state) for state in range(states)]
    history, *lasts = zip(*map(run, range(ways)), strict=True)
    y, finals = concat(history, 1), [concat(last, 0) for last in lasts]
    if is_batch_first:
        return [y.transpose(2, 0, 1, 3), *(final.transpose(1, 0, 2) for final in finals)]
    return [y, *finals]


def _step(
    cell: _Cell, direction: _Direction, count: int, operands: Sequence[Tensor], body: Closure | None
) -> list[Tensor]:
    """Past the end of its sequence, an item keeps its states and gives zeros."""
    before, (x, *masks) = operands[:count], operands[count:]
    after = cell(direction, body, x, before)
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


def _shaped(node: Node, position: int, shape: Shape) -> Tensor:
    x = node.input(position)
    if x.shape == shape:
        return x
    problem = f"input {position} must have shape {list(shape)}, not {x.type}"
    raise NotForAllSizes(problem) if symbols_of((*shape, *x.shape)) else InvalidGraph(problem)


def _activations(node: Node, usual: Sequence[str], ways: int) -> list[list[_Activation]]:
    """For each direction. Alphas and betas go, in order, to the functions that take them."""
    count = len(usual)
    names = [name.lower() for name in node.texts("activations", [*usual] * ways)]
    # The standard's own default for RNN lists two functions, whatever the direction.
    require(len(names) in (count * ways, count * 2), f"it needs {count * ways} activations")
    supplies: list[Iterator[float]] = [
        iter(node.reals(name) if node.has(name) else ())
        for name in ("activation_alpha", "activation_beta")
    ]
    functions: list[_Activation] = []
    for name in names:
        require(name in _FORMULAS, f"there is no activation {name!r}")
        function, defaults = _FORMULAS[name]
        functions.append(partial(function, *map(next, supplies, defaults)))
    return [functions[way * count : (way + 1) * count] for way in range(ways)]
