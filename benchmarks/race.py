"""Times entrants in turns, each in a process of its own that is stopped between its turns.

Idle thread pools spin, and would take cores from the entrant whose turn it is. Short turns let a
drifting clock or a noisy neighbour fall on all alike.
"""

import os
import signal
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import NamedTuple

from benchmarks.builds import PROCESSES
from benchmarks.engines import Run, Tensors

_WARM_UP_SECONDS = 0.03
_BURST_SECONDS = 0.1


class Entrant(NamedTuple):
    load: Callable[[], Run]
    check: Callable[[Tensors], str | None]
    """Says what is wrong with some outputs."""


@dataclass
class Result:
    turns: list[float] = field(default_factory=list)
    """Each one's median time, in milliseconds."""
    fault: str | None = None

    @property
    def ms(self) -> float | None:
        return statistics.median(self.turns) if self.turns else None

    def over(self, other: "Result") -> float:
        """The median of the rounds' ratios of time, which a drift between rounds leaves alone."""
        return statistics.median(a / b for a, b in zip(self.turns, other.turns, strict=True))


def race(entrants: Mapping[str, Entrant], inputs: Tensors, rounds: int) -> dict[str, Result]:
    """One that fails drops out, without a time. One that is only wrong runs on."""
    results = {name: Result() for name in entrants}
    with ExitStack() as stack:
        running = {name: _Process(x.load, inputs, stack) for name, x in entrants.items()}
        for number in range(1 + rounds):  # The first waits for all to load, and does not count.
            for name, process in list(running.items()):
                try:
                    ms, outputs = process.turn() if number else process.answer()
                except _Failure as failure:
                    results[name] = Result(fault=str(failure))
                    del running[name]
                    continue
                results[name].fault = results[name].fault or entrants[name].check(outputs)
                if number:
                    results[name].turns.append(ms)
    return results


class _Failure(Exception):
    pass


class _Process:
    def __init__(self, load: Callable[[], Run], inputs: Tensors, stack: ExitStack) -> None:
        self._pipe, theirs = PROCESSES.Pipe()
        self._process = PROCESSES.Process(target=_serve, args=(theirs, load, inputs))
        self._process.start()
        theirs.close()  # Now the child's death reads as the end of the pipe.
        for ending in self._pipe.close, self._process.join, self._process.kill:
            stack.callback(ending)

    def turn(self) -> tuple[float, Tensors]:
        os.kill(self._process.pid, signal.SIGCONT)
        self._pipe.send(None)
        return self.answer()

    def answer(self) -> tuple[float, Tensors]:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            answer = f"its process ended with status {self._process.exitcode}"
        if isinstance(answer, str):
            raise _Failure(answer)
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer


def _serve(pipe: Connection, load: Callable[[], Run], inputs: Tensors) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent takes Ctrl-C, and ends this process.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # MNN talks as it loads.
    try:
        run = load()
        pipe.send(_repeat(run, inputs, _WARM_UP_SECONDS))
        while True:
            pipe.recv()
            _repeat(run, inputs, _WARM_UP_SECONDS)  # The others have emptied the caches.
            pipe.send(_repeat(run, inputs, _BURST_SECONDS))
    except Exception as fault:
        pipe.send(" ".join(f"{type(fault).__name__}: {fault}".split())[:300])


def _repeat(run: Run, inputs: Tensors, seconds: float) -> tuple[float, Tensors]:
    """The median time in milliseconds, and the last outputs."""
    times = []
    deadline = time.perf_counter() + seconds
    while True:
        begin = time.perf_counter()
        outputs = run(inputs)
        end = time.perf_counter()
        times.append(end - begin)
        if end >= deadline:
            return 1e3 * statistics.median(times), outputs
