"""Reductions, softmax, gathers and resizes, on any axes of any layout."""

import numpy as np
import pytest

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.symbolic import symbol

pytestmark = pytest.mark.seeds(1)


def any_layout(s, machine, dtype=DType.f32):
    """A tensor with one axis around a vector edge, stored in a random order."""
    edges = (count * machine.lanes // 2 for count in (1, 2, 4, 16))
    shape = [s.around(*edges), *(s.pick(1, 2, 3, 5, 9) for _ in range(s.between(0, 3)))]
    s.random.shuffle(shape)
    order = s.random.sample(range(len(shape)), len(shape))
    return s.apply(ops.Transpose(tuple(order)), s.data(*shape, dtype=dtype))


def some_axes(s, x):
    return tuple(sorted(s.random.sample(range(x.type.rank), s.between(1, x.type.rank))))


def resample(s, x, axes, taps):
    tables = []
    for axis in axes:
        size = s.between(1, 12)
        positions = np.int32(s.random.choices(range(x.shape[axis]), k=size * taps))
        tables += [s.constant(positions.reshape(size, taps)), s.weights(size, taps, fan_in=taps)]
    return s.apply(ops.Resample(axes), x, *tables)


def test_reductions(sketch, machine):
    s = sketch
    for kind in ops.REDUCERS:
        x = any_layout(s, machine)
        x = s.map("add", s.map("mul", x, 0.01), 1 if kind == "prod" else s.pick(-1, 1))
        integers = any_layout(s, machine, s.pick(DType.i8, DType.u8, DType.i32, DType.i64))
        s.keep(*(s.apply(ops.Reduce(kind, some_axes(s, y)), y) for y in (x, integers)))
    s.check(machine)


def test_reducing_nothing_gives_the_identity(sketch, machine):
    for kind in ops.REDUCERS:
        x = sketch.data(3, 0, 5, dtype=sketch.pick(DType.f32, DType.i32))
        sketch.keep(sketch.apply(ops.Reduce(kind, sketch.pick((1,), (0, 1), (0, 1, 2))), x))
    sketch.check(machine)


def test_softmax(sketch, machine):
    for scale in (1, 1, 1, 4, 4):
        x = sketch.map("mul", any_layout(sketch, machine), scale)
        sketch.keep(sketch.apply(ops.Softmax(sketch.random.randrange(x.type.rank)), x))
    sketch.check(machine, rtol=1e-5)


def test_large_and_masked_and_undefined_rows(sketch, machine):
    rows = sketch.numbers((6, machine.lanes + 3))
    rows[0] += 1e4
    rows[1, ::2] = rows[2] = -np.inf
    rows[3, -1], rows[4, 0] = np.nan, np.inf
    for axis, data in [(1, rows), (0, rows.T.copy())]:
        x = sketch.given(data)
        sketch.keep(sketch.apply(ops.Softmax(axis), x))
        sketch.keep(*(sketch.apply(ops.Reduce(kind, (axis,)), x) for kind in ("max", "min")))
    sketch.check(machine, rtol=1e-5)


def test_gathers(sketch, machine):
    s = sketch
    for dtype in (DType.f32, DType.f32, DType.u8, DType.i64, DType.bool):
        x = any_layout(s, machine, dtype)
        axis = s.random.randrange(x.type.rank)
        positions = np.int32(s.random.choices(range(x.shape[axis]), k=s.pick(0, 1, 2, 7, 17)))
        s.keep(s.apply(ops.Gather(axis), x, s.pick(s.constant, s.given)(positions)))
    s.check(machine, tolerance=0)


def test_resampling(sketch, machine):
    for taps in (1, 2, 2, 4):
        x = any_layout(sketch, machine)
        sketch.keep(resample(sketch, x, some_axes(sketch, x)[:2], taps))
    sketch.check(machine)


def test_large_tensors_are_shared_between_threads(sketch, machine):
    s = sketch
    x, axis = s.data(s.around(96), s.around(80), s.around(96)), s.between(0, 2)
    s.keep(
        s.apply(ops.Reduce("sum", (axis,)), x),
        s.apply(ops.Softmax(axis), x),
        s.apply(ops.Gather(axis), x, s.given(np.arange(x.shape[axis], dtype=np.int32)[::-1])),
        s.map("sigmoid", x),
    )
    assert {layer.threads for layer in s.check(machine)} == {machine.threads}


def test_axes_of_symbolic_length(sketch, machine):
    x = sketch.data(symbol("m", 1, 40), symbol("n", 1, 70))
    for axis in (0, 1):
        sketch.keep(sketch.apply(ops.Reduce("sum", (axis,)), x), sketch.apply(ops.Softmax(axis), x))
    sketch.check(machine, {"m": 1, "n": 1}, {"m": 17, "n": 32}, {"m": 40, "n": 70})
