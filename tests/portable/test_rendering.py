"""Loop IR as C. Everything is built with warnings as errors, and traps on undefined behaviour."""

import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from edgekiln import targets
from edgekiln.dtypes import DType
from edgekiln.loops import POINTER, Builder, Type, c, ir
from edgekiln.loops.matrix import multiply_accumulate, spread
from edgekiln.targets.gpu import OPENCL
from tests.harness import assert_matches
from tests.loops.functions import call, start
from tests.loops.test_builder import (  # noqa: F401
    test_atomics_give_the_earlier_value,
    test_branches_and_breaks_count_collatz_steps,
    test_calls_and_dispatch,
    test_joining_widening_and_splatting,
    test_leaving_from_inside_a_loop,
    test_loops_of_run_time_length_carry_variables,
    test_variables_that_swap_in_a_loop,
)
from tests.loops.test_halves import EVERY_HALF, assert_converts
from tests.loops.test_halves import test_narrowing_at_and_beside_every_tie as check_ties
from tests.portable.programs import C

FLOATS = pytest.mark.parametrize("dtype", [DType.f32, DType.f64], ids=str)


@pytest.fixture
def target():
    return C.target


def documented(statement):
    """The names that its docstring defines, as in `neg abs: on floats.`"""
    terms = re.findall(r"(?:^|\.\s+)([a-z_0-9, ]+):", statement.__doc__)
    return re.findall(r"\w+", " ".join(terms))


def renders(b):
    try:
        c.translation_unit({"f": c.render("f", b.finish())}, "f")
    except (ValueError, AssertionError):
        return False
    return True


def test_every_statement_has_a_case():
    with open(c.function.__file__) as file:
        cases = " ".join(re.findall(r"case (ir\..*):", file.read()))
    assert [kind for kind in get_args(ir.Statement) if f"ir.{kind.__name__}(" not in cases] == []


def test_every_operation_and_hint_is_rendered():
    def computing(operation, dtype, arity):
        b = Builder(POINTER)
        x = b.load(b.parameters[0], 0, dtype, 4)
        b.store(b.parameters[0], 0, b.compute(operation, x.type, *[x] * arity))
        return b

    def hinting(request):
        b = Builder()
        b.hint(request)
        return b

    def lacks(operation):
        forms = ((dtype, arity) for dtype in (DType.f32, DType.i32) for arity in (1, 2, 3))
        return not any(renders(computing(operation, *form)) for form in forms)

    operations, hints = documented(ir.Compute), documented(ir.Hint)
    assert {"add", "shr", "select", "round", "permute"} < {*operations} and "pause" in hints
    # C's target takes no function from a library, so those of OpenCL never reach it.
    lacking = [*OPENCL.built_in_functions, "unheard_of"]
    assert not C.target.built_in_functions
    assert list(filter(lacks, [*operations, "unheard_of"])) == lacking
    assert [x for x in [*hints, "unheard_of"] if not renders(hinting(x))] == ["unheard_of"]


@FLOATS
def test_roots_and_roundings_have_the_bits_of_the_hardware(target, sketch, dtype, full):
    """On random encodings, on ties and their neighbours, and on numbers of a few bits."""
    form, count = np.finfo(dtype.numpy), 2_000_000 if full else 50_000
    halves = np.concatenate([np.arange(1000) / 2, 2.0**form.nmant + np.arange(-9, 9) / 2])
    edges = np.array([*halves, *2.0 ** np.arange(form.minexp - form.nmant, form.maxexp), np.inf])
    edges = edges.astype(dtype.numpy)
    near = [edges, *(np.nextafter(edges, dtype.numpy.type(end)) for end in (0, np.inf))]
    encodings = sketch.numbers([count], dtype.unsigned)
    x = np.concatenate([*near, *((encodings >> n).view(dtype.numpy) for n in (0, 9))])
    x = np.concatenate([x, -x])
    truth = {"sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "round": np.rint, "abs": np.abs}
    b, out, source = start(2)
    for i in b.loop(0, len(x)):
        for row, name in enumerate(truth):
            b.store(out, row * len(x) + i, b.load(source, i, dtype).apply(name))
    results, _ = call(b, target, np.zeros((len(truth), len(x)), dtype.numpy), x)
    for actual, (name, function) in zip(results, truth.items(), strict=True):
        with np.errstate(invalid="ignore"):
            expected = function(x)
        is_number = ~np.isnan(expected)
        assert np.isnan(actual[~is_number]).all(), name
        assert_matches(*(y[is_number].view(dtype.unsigned.numpy) for y in (actual, expected)), name)


@FLOATS
def test_halves_are_exact(target, dtype):
    assert_converts(target, EVERY_HALF, dtype)
    check_ties(target, dtype)


def test_operands_that_c_leaves_undefined_do_not_trap(target):
    """Kernels compute these in lanes that they then discard."""
    b, out, floats, counts = start(3)
    x, count = b.load(floats, 0, DType.f32, 3), b.load(counts, 0, DType.i32, 3)
    results = [b.compute(name, Type(DType.i32, 3), x) for name in ("truncate", "nearest")]
    results += [count.apply(name, count) for name in ("shl", "shr", "mul", "add")]
    for row, result in enumerate(results):
        b.store(out, 3 * row, result)
    given = np.float32([np.nan, -1e30, 3.5]), np.int32([-(2**31), 99, 3])
    assert call(b, target, np.zeros((6, 3), np.int32), *given)[0][:, 2].tolist() == [
        3,
        4,
        24,
        0,
        9,
        6,
    ]


@pytest.mark.parametrize("old", [DType.i8, DType.u16, DType.f32, DType.i64], ids=str)
def test_reinterpreting_agrees_with_memory(target, sketch, old):
    kinds = [DType.u8, DType.i16, DType.i32, DType.f64]
    b, source, *results = start(1 + len(kinds))
    for result, new in zip(results, kinds, strict=True):
        b.store(result, 0, b.load(source, 0, old, 16 // old.size).reinterpret(new))
    data = sketch.numbers([16], DType.u8) & 0xBF  # As floats, no NaN.
    for actual in call(b, target, data, *np.zeros((len(kinds), 16), np.uint8)):
        assert_matches(actual, data)


def test_permuting(target):
    b, x = start(1)
    positions, first, second = (b.load(x, 2 * i, DType.u32, 2) for i in range(3))
    b.store(x, 0, positions.apply("permute", first, second))
    assert call(b, target, np.uint32([3, 5, 10, 11, 12, 13]))[0][:2].tolist() == [13, 11]


@pytest.mark.parametrize("shape", [(1, 4, 4), (2, 2, 8)])
def test_a_named_instruction_is_written_out(target, sketch, shape):
    m, n, k = shape
    instruction = replace(targets.find("cortex-a76").instructions[0], m=m, n=n, k=k)
    b, out, left, right = start(3)
    sums = b.variable(b.load(out, 0, DType.i32, m * n))
    pair = spread(instruction, b.load(left, 0, DType.i8, m * k)), b.load(right, 0, DType.i8, n * k)
    multiply_accumulate(instruction, sums, [pair, pair])
    b.store(out, 0, sums)
    x, y = (sketch.numbers([rows, k], DType.i8) for rows in (m, n))
    actual, *_ = call(b, target, np.ones((m, n), np.int32), x, y)
    assert_matches(actual, 1 + 2 * x.astype(np.int32) @ y.T)


def test_a_break_leaves_the_counted_loops_around_it(target):
    b, x = start(1)
    total = b.variable(b.word(0))
    with b.forever():
        for i in b.loop(0, 4):
            b.break_if(total > 8)
            total.set(total + b.word(i))
        b.store(x, 1, b.load(x, 1, DType.i64) + 1)
    b.store(x, 0, total)
    assert call(b, target, np.int64([0, 0]))[0].tolist() == [9, 1]


def test_a_value_is_not_moved_past_a_change_to_its_source(target):
    b, x = start(1)
    pair = b.variable(b.load(x, 0, DType.i32, 2))
    loaded, doubled = b.load(x, 2, DType.i32), pair * 2
    pair.set(pair.shuffle([1, 0]))
    b.store(x, 2, b.literal(0, DType.i32))
    b.store(x, 3, loaded.joined(doubled).joined(pair))
    assert call(b, target, np.int32([1, 2, 3, 0, 0, 0, 0, 0]))[0][3:].tolist() == [3, 2, 4, 2, 1]


def test_addresses_follow_a_pointer_that_moves(target):
    """It also strays far outside its array, as those of strips do."""
    b, x = start(1)
    far = b.index(b.load(x, 0, DType.i64), 0, 2**40)
    pointer = b.variable(b.advance(x, -8 * far))
    b.store(pointer, far, b.word(7))
    for i in b.loop(0, 2):
        b.store(pointer, far, b.load(pointer, far, DType.i64) + 1)
        pointer.set(b.advance(pointer, 8))
        b.store(pointer, far, b.word(10 * (i + 1)))
    assert call(b, target, np.int64([2**40, 0, 0]))[0].tolist() == [8, 11, 20]


def test_quotients_round_down(target):
    b, out, x = start(2)
    divisor = b.index(b.load(x, 0, DType.i64), 0, 9)
    for i in b.loop(0, 20):
        b.store(out, i, b.word((i - 10) // 3 * 100 + (7 - i) // divisor))
    expected = [(i - 10) // 3 * 100 + (7 - i) // 4 for i in range(20)]
    assert call(b, target, np.zeros(20, np.int64), np.int64([4]))[0].tolist() == expected
