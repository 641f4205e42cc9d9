"""Compiles graphs, runs them between guard pages, and compares them with the NumPy references.

x = sketch.data(1, 3, 8, 8)
sketch.keep(sketch.map("tanh", sketch.conv(x, 16, size=(3, 3))))
sketch.check(machine)
"""

import ctypes
import faulthandler
import math
import mmap
import os
import random
import signal
import traceback
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from edgekiln import compiler, gpus, host, ir, ops, runtime, targets
from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.package import abi
from edgekiln.package.turns import Turns
from edgekiln.runtime.code import Code, libc
from edgekiln.runtime.frames import empty_outputs, finished, symbol_words
from edgekiln.runtime.hosting import hosting
from edgekiln.runtime.remote import Emulator
from edgekiln.runtime.signature import match_inputs
from edgekiln.runtime.source import BuiltSource
from edgekiln.runtime.team import Workers
from edgekiln.symbolic import substitute
from tests.bochs import pc

TOLERANCE = 1e-5
"""For floats, as a share of an output's largest magnitude, or of 1 if that is more.

Test data has unit variance, and f32 sums of a few thousand such terms stay well within this.
"""

C_WARNINGS = "-pedantic", "-Wall", "-Wextra", "-Werror"
C_SANITIZER = "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"

_GARBAGE = {"end": 0xFF, "start": 0x7F}  # As floats, NaN and 3e38: `max` may lose only one.
_GUARD_BYTES = 1 << 20
_SECONDS_BEFORE_A_HANG = 120


def need(condition, why, *, whole_module=False):
    """Skip a test for want of something optional. CI has everything, so there it fails."""
    if not condition:
        if os.environ.get("CI") == "true":
            pytest.fail(why)
        pytest.skip(why, allow_module_level=whole_module)


def on_host(target):
    """The target if this CPU runs it, or else its vectors and its instructions' meanings."""
    if target.architecture == host.architecture() and target.requires <= host.features():
        return target
    here = targets.detect_host()
    meanings = tuple(replace(instruction, name="") for instruction in target.instructions)
    native = {key: getattr(here, key) for key in ("architecture", "cpu", "features", "requires")}
    has_permute = target.has_permute and here.has_permute
    return replace(
        target, **native, checks_vector_length=False, instructions=meanings, has_permute=has_permute
    )


class Machine(NamedTuple):
    target: targets.Target
    threads: int = 1
    without: frozenset = frozenset()
    precision: str = "fp32"

    @property
    def lanes(self):
        return self.target.lanes(DType.f32)

    @property
    def direct(self):
        """For tests of the plain convolution template."""
        return self._replace(without=frozenset({"winograd", "strassen"}))

    def but(self, **changes):
        return self._replace(target=replace(self.target, **changes))


TARGETS_ON_HOST = {
    "sse4": on_host(targets.find("x86-sse4")),
    "avx2": on_host(targets.find("x86-avx2")),
    "avx512": on_host(targets.find("x86-avx512")),
    "neon": on_host(targets.find("cortex-a53")),
}
MACHINES = {
    f"{name}x{threads}": Machine(target, threads)
    for name, target in TARGETS_ON_HOST.items()
    for threads in (1, 3)
} | {"aarch64": Machine(targets.find("cortex-a53"))}

_THREADED = "cortex-a76", "rv64gcv", "thead-c920"
EMULATED = {
    name: Machine(target, 3 if name in _THREADED else 1)
    for name, target in targets.TARGETS.items()
    if target.architecture in ("aarch64", "riscv64", "thumb") and not target.is_opt_in
}


class Guarded:
    """A copy of an array whose `flush` side, "start" or "end", touches memory that faults."""

    def __init__(self, array, flush, writable=False):
        span = array.nbytes + -array.nbytes % mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, span + 2 * _GUARD_BYTES), np.uint8)
        inside = pages[_GUARD_BYTES : _GUARD_BYTES + span]
        inside[:] = self._garbage = _GARBAGE[flush]
        start = span - array.nbytes if flush == "end" else 0
        self._slack = inside[:start], inside[start + array.nbytes :]
        self.address = pages.ctypes.data + _GUARD_BYTES + start
        self.array = np.ndarray(array.shape, array.dtype, pages, _GUARD_BYTES + start)
        self.array[...] = array
        _protect(pages.ctypes.data, len(pages), 0)
        access = mmap.PROT_READ | mmap.PROT_WRITE * writable
        _protect(pages.ctypes.data + _GUARD_BYTES, span, access)

    @staticmethod
    def garbage(shape, dtype, flush):
        data = np.full(math.prod(shape) * np.dtype(dtype).itemsize, _GARBAGE[flush], np.uint8)
        return Guarded(data.view(dtype).reshape(shape), flush, writable=True)

    def assert_not_overrun(self):
        assert all((side == self._garbage).all() for side in self._slack), "a stray store"


def _protect(address, size, access):
    assert libc().mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access) == 0


def call_in_child(function):
    """Call native code in a fork, so that a crash or a hang fails one test and not the run."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            faulthandler.disable()
            signal.alarm(_SECONDS_BEFORE_A_HANG)
            os._exit(function())
        finally:
            traceback.print_exc()
            os._exit(255)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status >= 0, f"the code died of {signal.Signals(-status).name}"
    assert status == 0, f"the code returned {status}"


def build(graph, machine):
    choices = Choices(machine.without, precision=machine.precision)
    return compiler.compile_graph(graph, machine.target, machine.threads, choices=choices).package


def loaded(code, architecture):
    """C source must build without a warning, and traps on undefined behaviour."""
    if architecture != "c":
        return Code(code)
    return BuiltSource(code, ["-O1", *C_WARNINGS, *C_SANITIZER])


def run_guarded(package, inputs, flush):
    """The outputs of one call through the entry ABI. `inputs` are arrays by name."""
    m = package.manifest
    arrays, sizes = match_inputs(m.inputs, inputs)
    weights = Guarded(package.weights, flush)
    arena = Guarded.garbage([m.arena_bytes + m.scratch_bytes * m.threads], np.uint8, flush)
    outputs = {
        name: Guarded.garbage(empty.shape, empty.dtype, flush)
        for name, empty in empty_outputs(m.outputs, sizes).items()
    }
    tensors = [*(Guarded(array, flush) for array in arrays), *outputs.values()]
    assert weights.address % abi.ALIGNMENT == arena.address % abi.ALIGNMENT == 0

    words = (
        [0] * abi.Frame.TENSORS + [tensor.address for tensor in tensors] + symbol_words(m, sizes)
    )
    words[abi.Frame.WEIGHTS], words[abi.Frame.ARENA] = weights.address, arena.address
    frame = Guarded(np.array(words, np.uint64), flush, writable=True)
    status = Guarded(np.zeros(1, np.int64), flush, writable=True)
    code = loaded(package.code, m.architecture)

    def call():
        if m.threads > 1:
            workers = Workers(code, m.entry_points[abi.WORK], m.threads)
            frame.array[abi.Frame.TEAM] = workers.address
        status.array[0] = code.function(m.entry_points[abi.RUN])(frame.address)
        return 0

    call_in_child(call)
    for written in (arena, frame, *outputs.values()):
        written.assert_not_overrun()
    results = {name: output.array.copy() for name, output in outputs.items()}
    return finished(m, status.array[0], frame.array.tolist(), results)


def need_emulator(code):
    """For a target or a manifest."""
    obstacle = hosting(code).obstacle
    need(not obstacle, obstacle)


def emulated(package, cpu=None, guard="end"):
    """A runner under QEMU, as the target's own processor or as `cpu`."""
    need_emulator(package.manifest)
    return Emulator(package, cpu=cpu, guard=guard, patience=_SECONDS_BEFORE_A_HANG)


def run_on_gpu(package, inputs):
    """The outputs of a run with each kind of garbage in the ports and the arena."""
    need_emulator(package.manifest)
    runner, plan = runtime.load(package), Turns.of(package)
    for garbage in _GARBAGE.values():
        runner.session.write(0, np.full(plan.weights_offset, garbage, np.uint8))
        yield runner.run(inputs)
    if plan.weight_bytes:
        stored = runner.session.read(plan.weights_offset, plan.weight_bytes)
        assert (stored == package.weights[: plan.weight_bytes]).all(), "a stray store"


def runs(package, inputs):
    """The outputs of a run with guards at each end."""
    if package.manifest.architecture in gpus.APIS:
        return list(run_on_gpu(package, inputs))
    if hosting(package.manifest).way == "native":
        return [run_guarded(package, inputs, flush) for flush in _GARBAGE]
    if package.manifest.architecture == "x86_64" and pc.is_wanted:
        return [pc.run(package, inputs)]
    return [emulated(package, guard=flush).run(inputs) for flush in _GARBAGE]


def assert_matches(actual, expected, name="", tolerance=TOLERANCE, rtol=None):
    """Floats are within `tolerance`, or else `rtol` of each element. All else is exact."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    if expected.dtype.kind != "f":
        bits = np.uint8 if expected.dtype == bool else expected.dtype
        np.testing.assert_array_equal(actual.view(bits), expected.view(bits), err_msg=name)
        return
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
    # Denormals count as zero.
    atol = tolerance * scale if rtol is None else np.finfo(np.float32).tiny
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, expected, rtol or 0, atol, equal_nan=True, err_msg=name)


def compare(package, graph, arrays, **tolerances):
    """Assert that a package computes what `graph` means, for these inputs."""
    expected = ir.evaluate(graph, arrays)
    inputs = {value.name: array for value, array in zip(graph.inputs, arrays, strict=True)}
    for outputs in runs(package, inputs):
        assert list(outputs) == list(expected)
        for name, actual in outputs.items():
            assert_matches(actual, expected[name], name, **tolerances)


def check(graph, arrays, machine, **tolerances):
    """Compile and compare. Returns the package."""
    package = build(graph, machine)
    compare(package, graph, arrays, **tolerances)
    return package


class Sketch(ir.Builder):
    """A graph under construction, with seeded choices and data for its inputs."""

    def __init__(self, seed=0):
        super().__init__()
        self.random = random.Random(seed)
        self.outputs = {}
        self._numbers = np.random.default_rng(self.random.getrandbits(64))
        self._given = {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, least, most):
        return self.random.randint(least, most)

    def around(self, *edges):
        """A size just below, at or just above one of `edges`."""
        return max(1, self.pick(*edges) + self.pick(-1, 0, 1))

    def numbers(self, shape, dtype=DType.f32):
        """Floats of unit variance, or integers from the whole range."""
        if dtype.is_float:
            return self._numbers.standard_normal(shape).astype(dtype.numpy)
        least, most = (0, 1) if dtype == DType.bool else _limits(dtype)
        return self._numbers.integers(least, most, shape, dtype.numpy, endpoint=True)

    def data(self, *shape, dtype=DType.f32):
        """An input that is given random numbers."""
        return self.input(f"x{len(self.inputs)}", ir.TensorType(dtype, shape))

    def given(self, array):
        """An input that is given this array."""
        value = self.data(*array.shape, dtype=DType.of(array))
        self._given[value] = array
        return value

    def weights(self, *shape, fan_in=1, live=False):
        """A constant, or an input if `live`, that keeps a sum of `fan_in` products near 1."""
        array = np.asarray(self.numbers(shape) / np.float32(math.sqrt(max(fan_in, 1))))
        return self.given(array) if live else self.constant(array)

    def map(self, function, x, *others):
        """Python numbers among `others` become constants."""
        operands = [
            y
            if isinstance(y, ir.Value)
            else self.constant(np.full([1] * x.type.rank, y, x.dtype.numpy))
            for y in others
        ]
        return self.apply(ops.Map(function), x, *operands)

    def conv(self, x, outputs, size=(1, 1), groups=1, live=False, **window):
        shape = x.shape[1] // groups, *size
        weights = self.weights(outputs, *shape, fan_in=math.prod(shape), live=live)
        return self.apply(ops.Conv(size=size, groups=groups, **window), x, weights)

    def keep(self, *values):
        """Make outputs, under names that tell a failure's reader which case it was."""
        for value in values:
            operands = ", ".join(str(operand.type) for operand in value.operands)
            op = "constant" if value.constant is not None else value.op or "input"
            self.outputs[f"{len(self.outputs)}: {op} of {operands}"] = value

    def graph(self):
        return self.finish(self.outputs)

    def arrays(self, sizes=None):
        """Data for each input. `sizes` gives the symbols' values by name."""
        values = {s: sizes[s.name] for s in self.graph().symbols}
        return [
            self._given[x]
            if x in self._given
            else self.numbers([substitute(dim, values) for dim in x.shape], x.dtype)
            for x in self.inputs
        ]

    def check(self, machine, *sizes, **tolerances):
        """Compile once and compare, at each of `sizes` if there are symbols. Returns the layers."""
        graph = self.graph()
        package = build(graph, machine)
        for values in sizes or [None]:
            compare(package, graph, self.arrays(values), **tolerances)
        return package.manifest.layers


def _limits(dtype):
    limits = np.iinfo(dtype.numpy)
    return limits.min, limits.max
