"""Calling Python between the layers of a run, for profiles and comparisons."""

import ctypes
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.package import Layer
from edgekiln.runtime.frames import largest
from edgekiln.symbolic import Symbol

if TYPE_CHECKING:
    from edgekiln.runtime import Runner

Observer: TypeAlias = Callable[[int, Callable[[Layer], Array]], None]
"""Told 0 and then the number, from 1, of each layer that ends, with a way to copy its result."""

_HOOK = ctypes.CFUNCTYPE(None, ctypes.c_int64)


def placement(layer: Layer, sizes: Mapping[Symbol, int]) -> tuple[list[int], int, list[int]]:
    """The shape of a layer's result, and in bytes its offset from its base and its strides."""
    at, element = layer.location, layer.result.dtype.numpy.itemsize
    shape = [largest(dim, sizes) for dim in layer.result.shape]
    strides = [largest(stride, sizes) * element for stride in at.strides]
    return shape, at.offset + largest(at.origin, sizes) * element, strides


def layer_seconds(runner: "Runner", inputs: Mapping[str, Array]) -> list[float]:
    """The time that one run spends in each layer, over all the trips of any loop around it."""
    if hasattr(runner, "layer_seconds"):  # A GPU has a clock of its own.
        return list(runner.layer_seconds(inputs))
    stamps: list[tuple[int, float]] = []
    runner.run(inputs, lambda layer, result_of: stamps.append((layer, time.perf_counter())))
    seconds = [0.0] * len(runner.manifest.layers)
    for (_, start), (layer, stop) in pairwise(stamps):
        seconds[layer - 1] += stop - start
    return seconds


@contextmanager
def hook_for(
    observe: Observer, bases: Mapping[int, Array], symbols: Callable[[], Mapping[Symbol, int]]
) -> Iterator[int]:
    """The address of a native hook. `bases` is the memory behind each word of the frame.

    Nothing can unwind through native code, so what the observer raises waits until the run ends.
    """
    faults: list[BaseException] = []

    def result_of(layer: Layer) -> Array:
        shape, offset, strides = placement(layer, symbols())
        base, dtype = bases[layer.location.base], layer.result.dtype.numpy
        return np.ndarray(shape, dtype, base, offset, strides).copy()

    def hook(done: int) -> None:
        try:
            if not faults:
                observe(done, result_of)
        except BaseException as fault:
            faults.append(fault)

    callback = _HOOK(hook)
    with _interrupts_deferred():
        yield ctypes.cast(callback, ctypes.c_void_p).value or 0
    if faults:
        raise faults[0]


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
