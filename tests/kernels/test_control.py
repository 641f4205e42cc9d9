"""Branches, loops, checks and lengths that depend on the data."""

import numpy as np
import pytest

from edgekiln import InputError, ir, ops
from edgekiln.dtypes import DType
from edgekiln.symbolic import symbol
from tests.harness import Sketch, build, compare, runs


def body(*operands, rows=()):
    """A sketch with an input like each operand. Those in `rows` lose their first axis."""
    s = Sketch(1)
    return s, *(s.data(*x.shape[x in rows :], dtype=x.dtype) for x in operands)


@pytest.mark.parametrize("flag", [True, False])
def test_a_branch_runs_one_side(sketch, machine, flag):
    x = sketch.map("tanh", sketch.data(5, 40))
    then, a = body(x)
    then.keep(then.apply(ops.MatMul(), a, then.weights(40, 40, fan_in=40)), a)
    otherwise, a = body(x)
    otherwise.keep(otherwise.map("exp", a), otherwise.weights(5, 40))
    op = ops.If(then.graph(), otherwise.graph())
    y, z = sketch.apply_many(op, sketch.given(np.array(flag)), x)
    sketch.keep(sketch.apply(ops.Concat(1), y, x), sketch.map("add", z, x))
    sketch.check(machine)


def test_a_scan_swaps_states_and_stacks_rows_for_any_length(sketch, machine):
    trips = symbol("trips", 1, 9)
    first, second = sketch.data(3, 20), sketch.map("tanh", sketch.data(3, 20))
    sequence, captured = sketch.map("abs", sketch.data(trips, 3, 20)), sketch.map("neg", first)
    s, a, b, row, c = body(first, second, sequence, captured, rows=[sequence])
    mixed = s.apply(ops.MatMul(), s.map("add", a, row), s.weights(20, 20, fan_in=20))
    new = s.map("tanh", s.map("mul", s.apply(ops.Softmax(1), mixed), c))
    s.keep(b, new, new, s.apply(ops.Transpose((1, 0)), a))
    op = ops.Loop(s.graph(), trips, states=2, scanned=1)
    a, b, news, olds = sketch.apply_many(op, first, second, sequence, captured)
    sketch.keep(a, sketch.map("add", b, second), news, sketch.map("exp", olds))
    sketch.check(machine, {"trips": 1}, {"trips": 2}, {"trips": 9})


@pytest.mark.parametrize("start", [1, 7, 1000])
def test_a_loop_stops_by_itself_and_its_stack_is_trimmed(sketch, machine, start):
    x, count = sketch.given(np.float32([start])), sketch.constant(np.int64([0]))
    going = sketch.map("less", x, 100)
    s, _, value, number = body(going, x, count)
    inner, doubled = body(value)
    inner.keep(inner.map("add", doubled, doubled))
    (value,) = s.apply_many(ops.Loop(inner.graph(), 2, states=1), value)
    s.keep(s.map("less", value, 100), value, s.map("add", number, 1), value)
    op = ops.Loop(s.graph(), 50, states=3, can_stop=True)
    _, last, count, stack = sketch.apply_many(op, going, x, count)
    sketch.keep(last, sketch.apply(ops.Trim(0, symbol("made", 0, 50)), stack, count))
    sketch.check(machine)


def test_later_ops_work_on_a_length_that_depends_on_the_data(sketch, machine):
    x, count = sketch.data(3, 37), sketch.data(1, dtype=DType.i32)
    early = sketch.map("exp", sketch.data(3, 5))
    some = sketch.map("tanh", sketch.apply(ops.Trim(1, symbol("n", 0, 37)), x, count))
    joined = sketch.apply(ops.Concat(1), some, early, some)
    turned = sketch.apply(ops.Transpose((1, 0)), some)
    sketch.keep(
        joined,
        sketch.apply(ops.Reduce("sum", (1,)), some),
        sketch.apply(ops.MatMul(), turned, early),
    )
    package, (x, _, y) = build(sketch.graph(), machine), sketch.arrays()
    for count in (-4, 0, 1, 19, 37, 10**9):
        compare(package, sketch.graph(), [x, np.int32([count]), y])


@pytest.mark.parametrize("size", [1, 3, 21, 40_000])
def test_a_failed_check_ends_the_run_with_its_message(sketch, machine, size):
    x = sketch.data(size)
    for message, is_fine in {
        "low": sketch.map("less", sketch.map("neg", x), 9),
        "high": sketch.map("less", x, 9),
    }.items():
        x = sketch.apply(ops.Checked(f"too {message}"), x, is_fine)
    sketch.keep(x)
    package, fine = build(sketch.graph(), machine), np.zeros(size, np.float32)
    compare(package, sketch.graph(), [fine])
    for position, bad, message in [(0, 10, "too high"), (size - 1, -10, "too low")]:
        data = fine.copy()
        data[position] = bad
        with pytest.raises(InputError, match=message):
            runs(package, {"x0": data})
        with pytest.raises(ir.InvalidGraph, match=message):
            ir.evaluate(sketch.graph(), [data])


def test_no_position_takes_a_gather_outside_its_buffer(sketch, machine):
    positions = sketch.given(np.int32([-(2**31), -1, 0, 4, 5, 2**31 - 1]))
    sketch.keep(*(sketch.apply(ops.Gather(axis), sketch.data(5, 5), positions) for axis in (0, 1)))
    sketch.check(machine)


def test_a_length_lives_on_when_its_data_is_not_wanted(sketch, machine):
    length = symbol("n", 0, 9)
    sketch.apply(ops.Trim(0, length), sketch.data(9), sketch.given(np.int64([4])))
    sketch.keep(sketch.apply(ops.Broadcast((length, 3)), sketch.data(1, 3)))
    sketch.check(machine)
