"""Recurrent layers, branches and loops."""

import numpy as np

from tests.frontends.openvino_cases.table import BOTH, case
from tests.frontends.openvino_models import f32, i64, op, ov

GATES = {"rnn": 1, "gru": 3, "lstm": 4}


def recurrent_weights(m, kind, ways, extra=0):
    units = GATES[kind] * 3
    return m.w(*ways, units, 4), m.w(*ways, units, 3), m.w(*ways, units + extra)


def sequence(m, kind, direction, is_full):
    ways = 1 + (direction == "bidirectional")
    states = [m.x(2, ways, 3) for _ in range(1 + (kind == "lstm"))]
    lengths = i64([5, 5]) if is_full else m.given(np.int32([5, 2]))
    weights = recurrent_weights(m, kind, [ways])
    return getattr(op, f"{kind}_sequence")(m.x(2, 5, 4), *states, lengths, *weights, 3, direction)


case(
    "sequence",
    sequence,
    kind=GATES,
    direction=["forward", "reverse", "bidirectional"],
    is_full=BOTH,
)
case(
    "lstm-cell",
    lambda m: op.lstm_cell(m.x(2, 4), m.x(2, 3), m.x(2, 3), *recurrent_weights(m, "lstm", []), 3),
)
case(
    "gru-cell",
    lambda m, last: op.gru_cell(
        m.x(2, 4),
        m.x(2, 3),
        *recurrent_weights(m, "gru", [], 3 * last),
        3,
        linear_before_reset=last,
    ),
    last=BOTH,
)
case(
    "rnn-cell",
    lambda m: op.rnn_cell(
        m.x(2, 4), m.x(2, 3), *recurrent_weights(m, "rnn", []), 3, ["relu"], [], [], 0.8
    ),
)


def branch(m, is_known):
    x, y = m.x(2, 3), m.x(3)
    node = op.if_op(op.constant(False) if is_known else m.bools())
    inner = [op.parameter(shape, np.float32) for shape in ([2, 3], [2, 3], [3])]
    then = [op.result(op.relu(inner[0])), op.result(op.abs(inner[0]))]
    otherwise = [op.result(inner[1] * inner[2]), op.result(op.exp(inner[1]))]
    node.set_then_body(ov.Model(then, inner[:1]))
    node.set_else_body(ov.Model(otherwise, inner[1:]))
    node.set_input(x.output(0), inner[0], inner[1])
    node.set_input(y.output(0), None, inner[2])
    return [node.set_output(then[0], otherwise[1]), node.set_output(then[1], otherwise[0])]


def iterator(m, stride):
    part, state, gain = inner = [op.parameter([2, 1, 3], np.float32) for _ in range(3)]
    after, other = op.result(op.tanh(state * gain + part)), op.result(part - state)
    node, ends = op.tensor_iterator(), ((0, 1, 1, -1) if stride > 0 else (-1, -1, 1, 0))
    node.set_body(ov.Model([after, other], inner))
    node.set_sliced_input(part, m.x(2, 5, 3).output(0), *ends, 1)
    node.set_merged_input(state, m.x(2, 1, 3).output(0), after.output(0))
    node.set_invariant_input(gain, m.x(2, 1, 3).output(0))
    rows = node.get_concatenated_slices(after.output(0), *ends, 1)
    lasts = [node.get_iter_value(y.output(0), -1) for y in (after, other)]
    node.validate_and_infer_types()
    return [rows, *lasts]


def loop(m, count):
    trip, state = op.parameter([], np.int64), op.parameter([1, 3], np.float32)
    total = state + op.convert(trip, np.float32)
    after, goes_on = (
        op.result(total),
        op.result(op.less(op.reduce_max(total, i64([0, 1])), f32(12))),
    )
    node = op.loop(i64(count).output(0), op.constant(True).output(0))
    node.set_function(ov.Model([after, goes_on], [trip, state]))
    node.set_special_body_ports([0, 1])
    node.set_merged_input(state, m.x(1, 3).output(0), after.output(0))
    outputs = [
        node.get_iter_value(after.output(0), -1),
        node.get_concatenated_slices(after.output(0), 0, 1, 1, -1, 0),
    ]
    node.validate_and_infer_types()
    return outputs


case("if", branch, is_known=BOTH)
case("iterator", iterator, stride=[1, -1])
case("loop", loop, count=[-1, 3, 50])
