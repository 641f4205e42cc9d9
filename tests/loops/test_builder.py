"""The builder's control flow and vectors, run through LLVM."""

import numpy as np
import pytest

from edgekiln.dtypes import DType
from edgekiln.loops import WORD, Builder, Span
from tests.loops.functions import call, start


def test_loops_of_run_time_length_carry_variables(target):
    b, stops, sums = start(2)
    for case in b.loop(0, 5):
        total = b.variable(b.word(0))
        for i in b.loop(2, b.index(b.load(stops, case, DType.i64), -9, 99), 3):
            total.set(total + b.word(i))
        b.store(sums, case, total)
    _, sums = call(b, target, np.int64([-9, 2, 3, 8, 9]), np.full(5, -1))
    assert sums.tolist() == [0, 0, 2, 2 + 5, 2 + 5 + 8]


def test_variables_that_swap_in_a_loop(target):
    b, out = start(1)
    low, high = b.variable(b.word(0)), b.variable(b.word(1))
    for _ in b.loop(0, 10):
        earlier = b.variable(low)
        low.set(high)
        high.set(earlier + high)
    b.store(out, 0, low)
    assert call(b, target, np.int64([0]))[0].tolist() == [55]


def test_branches_and_breaks_count_collatz_steps(target):
    b, numbers = start(1)
    for i in b.loop(0, 4):
        n, steps = b.variable(b.load(numbers, i, DType.i64)), b.variable(b.word(0))
        with b.forever():
            b.break_if(n.equals(1))
            with b.when((n & 1).equals(0)):
                n.set(n >> 1)
            with b.otherwise():
                n.set(n * 3 + 1)
            steps.set(steps + 1)
        b.store(numbers, i, steps)
    assert call(b, target, np.int64([1, 2, 6, 27]))[0].tolist() == [0, 1, 8, 111]


def test_leaving_from_inside_a_loop(target):
    b, x = start(1)
    for i in b.loop(0, 4):
        with b.when(b.load(x, i, DType.i64) < 0):
            b.leave()
        b.store(x, i, b.word(i))
    assert call(b, target, np.int64([9, 9, -1, 9]))[0].tolist() == [0, 1, -1, 9]


def test_calls_and_dispatch(target):
    double, negate = Builder(WORD), Builder(WORD)
    callees = {
        "twice": double.finish(double.parameters[0] * 2),
        "minus": negate.finish(-negate.parameters[0]),
    }
    b, x = start(1)
    for i in b.loop(0, 3):
        ten = b.call("twice", b.word(5))
        b.store(x, i, b.dispatch(b.load(x, i, DType.i64), list(callees), ten))
    assert call(b, target, np.int64([1, 0, 1]), **callees)[0].tolist() == [-10, 20, -10]


def test_atomics_give_the_earlier_value(target):
    b, word, seen = start(2)
    steps = [("add", 2), ("compare_swap", 0, 9), ("compare_swap", 7, 8), ("exchange", 1), ("load",)]
    for i, (operation, *operands) in enumerate(steps):
        b.store(seen, i, b.atomic(operation, word, 0, *map(b.word, operands)))
    assert call(b, target, np.int64([5]), np.full(5, -1))[1].tolist() == [5, 7, 7, 8, 1]


@pytest.mark.parametrize("kind", ["fixed", "chunks", "unknown"])
def test_tiles_cover_each_index_once(target, kind):
    b, length, x = start(2)
    extent = b.index(b.load(length, 0, DType.i64), 0, 99) if kind == "unknown" else 47
    for number in b.loop(0, 1 if kind == "fixed" else 3):
        span = Span(0, 47) if kind == "fixed" else Span.chunk(number, 21, extent)
        for i, lanes in b.tiles(span, 8):
            b.store(x, i, b.load(x, i, DType.i32, lanes) + 1)
    assert call(b, target, np.int64([47]), np.zeros(47, np.int32))[1].tolist() == [1] * 47


@pytest.mark.parametrize("dtype", [DType.f32, DType.u8, DType.i16, DType.i64], ids=str)
def test_odd_vectors_touch_only_their_own_lanes(target, dtype):
    counts = [1, 2, 3, 5, 7, 8, 9, 15, 17, 33]
    b, *pointers = start(len(counts))
    for pointer, lanes in zip(pointers, counts, strict=True):
        x = b.load(pointer, 0, dtype, lanes)
        b.store(pointer, 0, (x > 2).select(120 / x, x.shuffle(range(lanes)[::-1])))
    arrays = [np.arange(1, lanes + 1, dtype=dtype.numpy) for lanes in counts]
    for x, actual in zip(arrays, call(b, target, *arrays), strict=True):
        np.testing.assert_array_equal(actual, np.where(x > 2, 120 / x, x[::-1]).astype(x.dtype))


def test_joining_widening_and_splatting(target):
    b, x, out = start(2)
    three, one = b.load(x, 0, DType.i32, 3), b.load(x, 3, DType.i32)
    b.store(out, 0, one.joined(three).joined(three.widened(5, -1)).joined(one.splat(2)))
    _, out = call(b, target, np.int32([1, 2, 3, 4]), np.zeros(11, np.int32))
    assert out.tolist() == [4, 1, 2, 3, 1, 2, 3, -1, -1, 4, 4]


def test_denormals_are_flushed_only_inside_the_block(target):
    b, x = start(1)
    with b.denormals_flushed():
        b.store(x, 0, b.load(x, 0, DType.f32) * 0.25)
    b.store(x, 1, b.load(x, 1, DType.f32) * 0.25)
    assert call(b, target, np.float32([2**-126] * 2))[0].tolist() == [0, 2**-128]


def test_a_run_time_value_cannot_steer_python():
    with pytest.raises(TypeError, match="known only at run time"):
        bool(Builder(WORD).parameters[0] < 1)
