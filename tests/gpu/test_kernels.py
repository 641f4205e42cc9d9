"""The GPU's generators against the NumPy references. `--machine cuda` runs them on a real GPU."""

import numpy as np
import pytest

from edgekiln import ops
from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.errors import InputError
from edgekiln.kernels.grid import contraction
from edgekiln.schedule import groups
from edgekiln.symbolic import symbol
from tests import harness
from tests.gpu.machines import MACHINES
from tests.kernels import test_axes
from tests.kernels.test_windows import same, window_and_data
from tests.random_graphs.dynamic import DynamicGrower
from tests.random_graphs.static import Grower
from tests.test_random_graphs import SYMBOLS, TOLERANCE, first_values

pytestmark = [pytest.mark.seeds(1), pytest.mark.machines(MACHINES)]


class Halves(harness.Sketch):
    """Its numbers are exact in f16, so a lone layer of halves with f32 sums loses nothing."""

    def numbers(self, shape, dtype=DType.f32):
        numbers = super().numbers(shape, dtype)
        return numbers.astype(np.float16).astype(dtype.numpy) if dtype.is_float else numbers

    def weights(self, *shape, fan_in=1, live=False):
        scale = 2.0 ** -(max(fan_in, 1).bit_length() // 2)
        array = np.asarray(self.numbers(shape) * scale, np.float16).astype(np.float32)
        return self.given(array) if live else self.constant(array)


@pytest.fixture
def s(request, seed, monkeypatch):
    """Each layer gets any schedule that fits, so that tuning can find no wrong one."""
    sketch = Halves(request.node.name)

    monkeypatch.setattr(contraction, "ranked_tilings", lambda *x: list(groups.tilings(*x)))
    monkeypatch.setattr(Choices, "pick", lambda self, question, found: sketch.pick(*found))
    return sketch


@pytest.fixture(params=["fp32", "fp16"])
def either(machine, request):
    return machine._replace(precision=request.param)


def check(s, machine, *sizes, **tolerances):
    graph = s.graph()
    package = harness.build(graph, machine)
    assert set(package.manifest.devices) == {machine.target.architecture}
    for values in sizes or [None]:
        harness.compare(package, graph, s.arrays(values), **tolerances)
    return [layer.kernel for layer in package.manifest.layers]


def channel_last(s, x):
    """The same shape, from an input that has its channels last."""
    s.inputs.remove(x)
    images, channels, height, width = x.shape
    stored = s.data(images, height, width, channels, dtype=x.dtype)
    return s.apply(ops.Transpose((0, 3, 1, 2)), stored)


def test_convolution(s, either):
    for groups_, live in (1, False), (s.pick(2, 3), False), (s.pick(1, 2), True):
        window, x = window_and_data(s, groups_ * s.pick(2, 3, 4, 8, 12, 24, 40))
        x = channel_last(s, x) if s.pick(True, True, False) else x
        s.keep(
            s.conv(x, groups_ * s.pick(1, 5, 8, 18, 36, 72), groups=groups_, live=live, **window)
        )
    check(s, either)


def test_depthwise_convolution(s, either):
    for multiplier, live in (1, False), (s.pick(1, 2, 3), True):
        window, x = window_and_data(s, channels := s.pick(2, 5, 8, 12, 32))
        x = channel_last(s, x)
        s.keep(s.conv(x, multiplier * channels, groups=channels, live=live, **window))
    assert sum(kernel.startswith("depthwise") for kernel in check(s, either)) == 2


def test_pooling(s, machine):
    for kind, dtype in ("max", DType.f32), ("sum", DType.f32), ("max", s.pick(DType.i8, DType.u8)):
        window, x = window_and_data(s, s.pick(1, 3, 8, 16), dtype)
        s.keep(s.apply(ops.Pool(kind=kind, **window), channel_last(s, x)))
    check(s, machine)


def test_products(s, either):
    stacks = s.pick(((), ()), ((3,), (1,))), s.pick(((2, 1), (1, 3)), ((1, 3), (2, 3)))
    for (left, right), live in zip(stacks, s.random.sample([False, True], 2), strict=True):
        rows, depth, width = s.around(1, 8, 30), s.pick(1, 7, 32, 72, 200), s.pick(1, 6, 16, 33, 80)
        weights = s.weights(*right, depth, width, fan_in=depth, live=live)
        s.keep(s.apply(ops.MatMul(), s.data(*left, rows, depth), weights))
    check(s, either)


def test_empty_products(s, machine):
    for rows, depth, live in (3, 0, False), (3, 0, True), (0, 4, False):
        s.keep(s.apply(ops.MatMul(), s.data(rows, depth), s.weights(depth, 5, live=live)))
    check(s, machine)


def test_padding_and_idle_steps_never_meet_an_infinity(s, either):
    data = s.numbers((1, 5, 6, 8))
    data[0, 0, 0, 0] = data[0, -1, -1, -1] = np.inf
    x = s.apply(ops.Transpose((0, 3, 1, 2)), s.given(data))
    s.keep(s.conv(x, 6, **same(3)), s.conv(x, 8, groups=8, **same(3)))
    check(s, either)


def test_epilogues_with_bias_residual_and_broadcasts(s, machine):
    channels = s.pick(6, 8, 20)
    shape = s.pick(1, 2), channels, s.between(2, 5), s.around(6, 14)
    x = s.conv(s.data(shape[0], 3, *shape[2:]), channels)
    for groups_ in (1, channels):
        y = s.map(
            "add", s.conv(x, channels, groups=groups_, **same(3)), s.weights(1, channels, 1, 1)
        )
        gate = s.weights(*(s.pick(1, dim) for dim in shape), live=s.pick(False, True))
        x = s.map("add", s.map("mul", s.map("tanh", y), gate), x)
    s.keep(x)
    assert "map" not in check(s, machine)


def test_one_compile_serves_several_sizes(s, machine):
    m, k, n = (symbol(name, 3, 40) for name in "mkn")
    s.keep(s.apply(ops.Softmax(1), s.apply(ops.MatMul(), s.data(m, k), s.data(k, n))))
    x = s.conv(s.data(1, 3, m, n), 12, strides=(2, 1), **same(3))
    s.keep(s.apply(ops.Reduce("max", (2, 3)), s.conv(x, 12, groups=12, **same(3))))
    check(s, machine, *({a: choose(3, 40) for a in "mkn"} for choose in (min, s.between, max)))


def test_long_rows_meet_in_local_memory(s, machine):
    x = s.data(s.around(4), s.around(700, 2100), s.pick(1, 4, 6))
    s.keep(s.apply(ops.Reduce("sum", (1,)), x), s.apply(ops.Softmax(1), x))
    s.keep(s.apply(ops.Reduce("min", (0, 1, 2)), x), s.apply(ops.Accumulate("sum", 0), x))
    assert not any(kernel.endswith("slices 1") for kernel in check(s, machine))


@pytest.mark.machines({"small": MACHINES["small"]})
def test_angles_of_any_size_need_no_f64(s, machine):
    x = s.given(np.float32([0, -1e-20, 0.5, -3, 80, 65536, 2**40, -3e38, np.inf, np.nan]))
    s.keep(*(s.map(name, x) for name in ("sin", "cos", "tan")))
    check(s, machine, rtol=1e-6)


def test_misaligned_views(s, machine):
    dtype = s.pick(DType.f32, DType.u8, DType.i64, DType.f16)
    x = s.data(3, 37, dtype=dtype)
    _, middle, last = s.apply_many(ops.Split(1, (1, 16, 20)), x)
    s.keep(s.apply(ops.Concat(1), last, s.data(3, 3, dtype=dtype), middle))
    check(s, machine, tolerance=0)


def test_a_failed_check_ends_one_run_and_not_the_next(s, machine):
    y = s.apply(ops.MatMul(), s.data(3, 8), s.constant(np.ones((8, 5), np.float32)))
    y = s.apply(ops.Checked("too small"), y, s.map("less", s.map("neg", y), -1))
    y = s.apply(ops.Reduce("max", (0,)), y)
    s.keep(s.apply(ops.Checked("a consequence"), y, s.map("less", s.map("neg", y), 0)))
    package = harness.build(s.graph(), machine)
    harness.need_emulator(package.manifest)
    runner, ones = harness.runtime.load(package), np.ones((3, 8), np.float32)
    with pytest.raises(InputError, match="too small"):
        runner.run({"x0": -ones})
    assert [x.tolist() for x in runner.run({"x0": ones}).values()] == [[[8.0] * 5]]


@pytest.mark.parametrize(
    "name",
    [
        "reductions",
        "reducing_nothing_gives_the_identity",
        "softmax",
        "large_and_masked_and_undefined_rows",
        "gathers",
        "resampling",
    ],
)
@pytest.mark.machines({"large": MACHINES["large"]})
def test_what_the_cpu_is_asked(sketch, machine, name):
    getattr(test_axes, f"test_{name}")(sketch, machine)


@pytest.mark.parametrize("kind", [Grower, DynamicGrower], ids=["static", "dynamic"])
def test_random_graphs(sketch, machine, kind):
    """The CPU has some of their nodes, so tensors cross in both directions."""
    is_symbolic = sketch.pick(False, True)
    grower = kind(sketch, first_values(sketch, is_symbolic))
    grower.grow(sketch.between(5, 12))
    grower.choose_outputs()
    choosers = (min, sketch.between, max) if is_symbolic else (min,)
    sizes = [{name: choose(*limits) for name, limits in SYMBOLS.items()} for choose in choosers]
    sketch.check(machine, *sizes, tolerance=TOLERANCE)
