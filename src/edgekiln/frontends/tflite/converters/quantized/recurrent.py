"""The integer LSTM. Its gates and its cell are int16."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import integers
from edgekiln.frontends.closure import Closure, scan, seen_from
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters import recurrent as inputs
from edgekiln.frontends.tflite.converters.activations import is_tanh
from edgekiln.frontends.tflite.converters.quantized import sigmoids
from edgekiln.frontends.tflite.converters.quantized.coding import Coding, operand, result
from edgekiln.frontends.tflite.converters.quantized.layers import Weights, bias_of, dense_sums
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require

_GATE = Coding(DType.i16, 2**-12)
"""Of what enters a gate's function."""
_UNIT = 2**-15
"""Of what leaves it."""


@converts_quantized("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(node: Node) -> Tensor:
    settings = node.options(options.SequenceLstm)
    _refuse_variants(node, settings)
    x, source = operand(node, 0, [DType.i8, DType.i16], rank=3)
    variables = node.info(inputs.HIDDEN_STATE), node.info(inputs.CELL_STATE)
    hidden, cell = Coding.of(variables[0], [x.dtype]), Coding.of(variables[1], [DType.i16])
    result(node, source)
    require(x.dtype == DType.i8 or hidden.zero == 0, "int16 must have a zero point of 0")
    require(cell.zero == 0 and 2**-30 <= cell.scale <= 1, "its cell's coding is out of range")

    x = x if settings.time_major else x.transpose(1, 0, 2)
    trips, batch, features = x.shape
    rows = x.reshape(trips * batch, features)
    drive = _gate_sums(node, rows, source, inputs.INPUT_WEIGHTS.values(), inputs.BIASES.values())
    units = drive.shape[1] // 4

    def step(given: Sequence[Tensor], body: Closure | None) -> list[Tensor]:
        h, c, row = given
        echo = _gate_sums(node, h, hidden, inputs.RECURRENT_WEIGHTS.values(), body=body)
        sums = (_GATE.steps(row) + _GATE.steps(echo)).clip(*DType.i16.limits)
        admit, forget, news, emit = (
            _in_table_units(sums.slice(1, i * units, units), _GATE) for i in range(4)
        )
        kept = cell.requantized(sigmoids.logistic(forget) * cell.steps(c), _UNIT)
        admitted = sigmoids.logistic(admit) * sigmoids.tanh(news)
        added = cell.requantized(admitted, _UNIT**2 / cell.scale)
        total = (cell.steps(kept) + cell.steps(added)).clip(*_cell_limits(settings.cell_clip, cell))
        product = sigmoids.tanh(_in_table_units(total, cell)) * sigmoids.logistic(emit)
        h = hidden.requantized(product, _UNIT**2 / hidden.scale)
        return [h, integers.recoded(total, DType.i16), h]

    states = [node.scope.state(variable, (batch, units)) for variable in variables]
    *finals, y = scan(step, states, [drive.reshape(trips, batch, 4 * units)])
    for variable, final in zip(variables, finals, strict=True):
        node.scope.define(variable, final)
    return y if settings.time_major else y.transpose(1, 0, 2)


def _refuse_variants(node: Node, settings: options.SequenceLstm) -> None:
    variants = {
        "coupled gates": not node.has_input(inputs.INPUT_WEIGHTS["input"]),
        "peepholes": any(map(node.has_input, inputs.PEEPHOLES.values())),
        "a projection": node.has_input(inputs.PROJECTION),
        "layer normalisation": any(map(node.has_input, inputs.NORMS.values())),
        "diagonal recurrent weights": settings.diagonal_recurrent_tensors,
        "an activation other than TANH": not is_tanh(settings.activation),
    }
    for variant, is_used in variants.items():
        refuse_if(is_used, f"a quantised LSTM with {variant} is not supported")


def _gate_sums(
    node: Node,
    rows: Tensor,
    source: Coding,
    weights: Iterable[int],
    biases: Iterable[int] = (),
    body: Closure | None = None,
) -> Tensor:
    """Of all four gates in one product. Weights and biases are given as the node's inputs."""
    gates = [Weights.of(node, index, source, rank=2) for index in weights]
    require(len({gate.steps.shape for gate in gates}) == 1, "its gates' weights differ in shape")
    refuse_if(any(gate.scales.size > 1 for gate in gates), "its weights must have one scale each")
    units = fixed(gates[0].steps.shape[0], "the number of units")
    stacked = seen_from(body, concat([gate.steps for gate in gates], 0))
    sums = dense_sums(source.steps(rows, DType.i16), stacked)
    if shifts := [bias_of(node, index, units) for index in biases]:
        sums = integers.exact_total(sums, concat(shifts, 0))
    ratios = np.repeat([gate.ratios(source, _GATE) for gate in gates], units)
    is_wide = source.dtype == DType.i16
    return _GATE.requantized(sums, ratios, rounding="short" if is_wide else "twice")


def _in_table_units(steps: Tensor, coding: Coding) -> Tensor:
    """The scale counts as the nearest power of two."""
    shift = round(math.log2(coding.scale / _GATE.scale))
    return (
        steps * (3 << shift) if shift >= 0 else (steps * 3 + (1 << -shift - 1)).map("shr", -shift)
    )


def _cell_limits(clip: float, cell: Coding) -> tuple[int, int]:
    most = int(min(clip / cell.scale, 32767)) if clip > 0 else None
    return DType.i16.limits if most is None else (-most, most)
