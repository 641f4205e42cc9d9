"""Every kernel on f16 and f64."""

import numpy as np
import pytest

from edgekiln import ir, ops
from edgekiln.dtypes import DType

TOLERANCES = {DType.f16: 2**-10, DType.f64: 1e-14}
"""One step of an f16, and far less than any detour through f32 would cost."""

pytestmark = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


def operand(s, dtype, *shape):
    return s.pick(s.constant, s.given)(s.numbers(shape, dtype))


def test_anchors(sketch, machine, dtype):
    s, window = sketch, {"size": (3, 3), "before": (1, 1), "after": (1, 0)}
    x = s.data(2, 19, 6, 11, dtype=dtype)
    taps = s.constant(np.int32([[0, 1], [4, 5], [2, 2]])), s.constant(s.numbers((3, 2), dtype))
    s.keep(
        s.apply(ops.Conv(**window), x, operand(s, dtype, 21, 19, 3, 3)),
        s.apply(ops.Conv(groups=19, **window), x, operand(s, dtype, 19, 1, 3, 3)),
        s.apply(ops.MatMul(), x, operand(s, dtype, 1, 1, 11, 35)),
        s.apply(ops.MatMul(), s.data(9, 3000, dtype=dtype), operand(s, dtype, 3000, 40)),
        s.apply(ops.Resample((2,)), x, *taps),
        *(s.apply(ops.Pool(kind=kind, **window), x) for kind in ("max", "sum")),
        *(s.apply(ops.Reduce(s.pick("sum", "max"), (axis,)), x) for axis in (1, 3)),
        *(s.apply(ops.Softmax(axis), x) for axis in (1, 3)),
    )
    s.check(machine, tolerance=TOLERANCES[dtype])


def test_movement_is_exact(sketch, machine, dtype):
    s = sketch
    x = s.data(37, 45, dtype=dtype)
    s.keep(
        s.apply(ops.Transpose((1, 0)), x),
        s.apply(ops.Pad((1, 2), (0, 3), 0.1), x),
        s.apply(ops.Concat(1), x, s.constant(s.numbers((37, 2), dtype))),
        s.apply(ops.Slice(1, 44, 20, -2), x),
        s.apply(ops.Gather(0), x, s.given(np.int32([3, 36, 0]))),
    )
    s.check(machine, rtol=0)


def test_constants_keep_their_precision(sketch, machine, dtype):
    s = sketch
    x, scale = s.data(5, 7, dtype=dtype), s.constant(s.numbers((1, 7), dtype))
    product = s.apply(ops.MatMul(), x, s.constant(np.eye(7, dtype=dtype.numpy) / 3))
    s.keep(s.map("add", s.map("div", s.map("sub", x, 0.1), 3), 1e-9), s.map("mul", product, scale))
    s.check(machine, tolerance=TOLERANCES[dtype])


def test_each_result_is_rounded_and_no_sum_is(sketch, machine, dtype):
    s, large = sketch, 2.0 ** (np.finfo(dtype.numpy).nmant + 1)
    x = s.given(np.ones(5001, dtype.numpy))
    s.keep(s.map("sub", s.map("add", x, large), large), s.apply(ops.Reduce("sum", (0,)), x))
    s.check(machine, rtol=0)


def test_constants_survive_the_text_form(sketch, dtype):
    data = sketch.numbers([4], dtype)
    sketch.keep(sketch.constant(data))
    (parsed,) = ir.parse(ir.to_text(sketch.graph())).outputs.values()
    np.testing.assert_array_equal(parsed.constant, data, strict=True)
