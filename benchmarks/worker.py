"""An engine in a process of its own, which is stopped whenever it is not being timed.

Idle thread pools spin, and would take cores from the engine whose turn it is.
"""

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import NamedTuple

from benchmarks import engines
from benchmarks.engines import Run, Tensors
from benchmarks.models import Model

WARM_UP_SECONDS = 0.05
BURST_SECONDS = 0.2


class Burst(NamedTuple):
    median_ms: float
    outputs: Tensors


# Wakes the engine, warms it up, times one burst of runs, and stops it again.
Turn = Callable[[], Burst]


class EngineError(Exception):
    """An engine's process ended before it answered."""


@contextmanager
def start(engine: str, model: Model, threads: int, target: str = "host") -> Iterator[Turn]:
    """Load the model in a new process, which lives as long as the context."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, engine, model, threads, target))
    process.start()
    theirs.close()  # Now the child's death reads as the end of the pipe.
    pid = process.pid
    assert pid is not None

    def take_turn() -> Burst:
        try:
            os.kill(pid, signal.SIGCONT)
            ours.send(None)
            burst: Burst = ours.recv()
        except (EOFError, OSError):
            process.join()
            raise EngineError(
                f"{engine} exited with status {process.exitcode} on {model.name}"
            ) from None
        os.kill(pid, signal.SIGSTOP)
        return burst

    try:
        take_turn()  # Loading and the first runs must not overlap another engine's turn.
        yield take_turn
    finally:
        process.kill()
        process.join()
        ours.close()


def _serve(pipe: Connection, engine: str, model: Model, threads: int, target: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent takes Ctrl-C, and ends this process.
    run, inputs = engines.load(engine, model, threads, target), model.inputs()
    while True:
        pipe.recv()
        _repeat(run, inputs, WARM_UP_SECONDS)  # The other engines have emptied the caches.
        pipe.send(_repeat(run, inputs, BURST_SECONDS))


def _repeat(run: Run, inputs: Tensors, seconds: float) -> Burst:
    times = []
    deadline = time.perf_counter() + seconds
    while True:
        begin = time.perf_counter()
        outputs = run(inputs)
        end = time.perf_counter()
        times.append(end - begin)
        if end >= deadline:
            return Burst(1e3 * statistics.median(times), outputs)
