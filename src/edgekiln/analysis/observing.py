"""Watching the compiled code between its layers."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from edgekiln.dtypes import Array
from edgekiln.package import Layer
from edgekiln.runtime import Executable, Runner


class Trace(NamedTuple):
    """What one run computed. `layers` holds those whose result is a tensor of the source model."""

    layers: list[tuple[Layer, Array]]
    outputs: dict[str, Array]


def trace(runner: Runner, inputs: Mapping[str, Array]) -> Trace:
    """An emulator shows only its outputs."""
    if not isinstance(runner, Executable):
        return Trace([], runner.run(inputs))
    layers = runner.manifest.layers
    results = []

    def keep(done: int, result_of: Callable[[Layer], Array]) -> None:
        if done and (layer := layers[done - 1]).result.name:
            results.append((layer, result_of(layer)))

    with _interrupts_deferred():
        return Trace(results, runner.run(inputs, keep))


def timestamps(executable: Executable, inputs: Mapping[str, Array]) -> list[float]:
    """The clock at the start of one run, and after each of its layers."""
    stamps: list[float] = []
    with _interrupts_deferred():
        executable.run(inputs, lambda done, result_of: stamps.append(time.perf_counter()))
    return stamps


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Ctrl-C would be raised on entry to a callback from native code, where ctypes discards it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []
    previous = signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if received:
            signal.raise_signal(signal.SIGINT)
