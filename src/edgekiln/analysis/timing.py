"""A model's latency, its layers' times, and the peak that they are held against."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np

from edgekiln import gpus
from edgekiln.analysis.observing import layer_macs
from edgekiln.dtypes import Array
from edgekiln.package import Layer, allocate
from edgekiln.runtime import Runner
from edgekiln.runtime.code import load_code
from edgekiln.runtime.observing import layer_seconds
from edgekiln.runtime.remote import Device, Remote, clock
from edgekiln.targets import Target

_SAMPLING = clock.Sampling(seconds=1.0, fewest=5, most=500)
_PEAK_TRIES = 100
_PEAK_BYTES = 4096

_T = TypeVar("_T")


class Latency(NamedTuple):
    """In seconds."""

    median: float
    best: float
    runs: int


class LayerTime(NamedTuple):
    layer: Layer
    seconds: float
    macs: int
    """At the sizes of the inputs that were timed."""


def latency(runner: Runner, inputs: Mapping[str, Array]) -> Latency:
    """Of plain runs, as a caller on the same machine sees them."""
    if isinstance(runner, Remote):
        times = clock.run_times(runner, inputs, _SAMPLING)
    else:
        times = _sample(partial(_seconds, partial(runner.run, inputs)))
    return Latency(median(times), min(times), len(times))


def profile(runner: Runner, inputs: Mapping[str, Array]) -> list[LayerTime]:
    """Each layer's median time within whole runs, so that it meets the caches as it really does."""
    if isinstance(runner, Remote):
        times = np.median(clock.layer_times(runner, inputs, _SAMPLING), axis=0)
    else:
        times = np.median(_sample(partial(layer_seconds, runner, inputs)), axis=0)
    rows = zip(runner.manifest.layers, times, layer_macs(runner, inputs), strict=True)
    return [LayerTime(layer, float(seconds), macs) for layer, seconds, macs in rows]


def core_peak(target: Target, device: Device | None = None) -> float:
    """The most fp32 multiply-accumulates a second that one core reaches, here or on a board."""
    from edgekiln.backends.cpu.peak import peak_program  # Loads LLVM.

    image, macs = peak_program(target)
    if device:
        return macs / clock.best_time(device.agent(), image, _PEAK_BYTES, _PEAK_TRIES)
    code, zeros = load_code(image, target.architecture), allocate(_PEAK_BYTES)
    call = partial(code.function(0), zeros.ctypes.data)
    return macs / min(_seconds(call) for _ in range(_PEAK_TRIES))


def gpu_peak(target: Target) -> float:
    """The same for the whole of this machine's GPU."""
    from edgekiln.backends.gpu.peak import peak_program

    source, launch, macs = peak_program(target)
    zeros = np.zeros(4 * launch.groups * launch.items, np.uint8)
    session = gpus.find(target.architecture).open(source, len(zeros), 0)
    session.write(0, zeros)
    return macs / min(session.seconds([launch] * _SAMPLING.fewest))


def _sample(measure: Callable[[], _T]) -> list[_T]:
    measure()  # The first run starts threads and faults pages in.
    deadline = time.perf_counter() + _SAMPLING.seconds
    samples = [measure() for _ in range(_SAMPLING.fewest)]
    while len(samples) < _SAMPLING.most and time.perf_counter() < deadline:
        samples.append(measure())
    return samples


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
