"""Races between builds. They take turns, so that a change in the machine's load hits all alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from math import comb
from typing import Any, TypeVar

import numpy as np

from edgekiln import gpus
from edgekiln.dtypes import Array
from edgekiln.runtime.observing import layer_seconds
from edgekiln.runtime.remote import clock
from edgekiln.tuner.builds import Build

_SECONDS_PER_TURN = 0.01
_TURN = clock.Sampling(2 * _SECONDS_PER_TURN, fewest=2, most=102)

_T = TypeVar("_T")


class Stopwatch:
    """Every reading of the time goes through here."""

    def now(self) -> float:
        return time.perf_counter()

    def layers(self, build: Build, inputs: Mapping[str, Array]) -> Sequence[float]:
        """Within a whole run, where each layer meets the caches as it really does."""
        return layer_seconds(build.executable, inputs)

    def whole(self, build: Build, inputs: Mapping[str, Array]) -> float:
        """A lone thread has a clock that leaves other programs out, unless it is too coarse."""
        start, own_start = self.now(), time.thread_time()
        build.executable.run(inputs)
        own, elapsed = time.thread_time() - own_start, self.now() - start
        m = build.executable.manifest
        is_alone = m.threads == 1 and m.architecture not in gpus.APIS
        return own if is_alone and 0 < own < elapsed else elapsed


class BoardStopwatch(Stopwatch):
    """Reads a board's own clock, a turn's worth at a time, since each trip there is slow."""

    def __init__(self) -> None:
        self._subject: tuple[Build, object] | None = None
        self._readings: list[Any] = []

    def layers(self, build: Build, inputs: Mapping[str, Array]) -> Sequence[float]:
        return self._next(clock.layer_times, build, inputs)

    def whole(self, build: Build, inputs: Mapping[str, Array]) -> float:
        return self._next(clock.run_times, build, inputs)

    def _next(self, read: Callable[..., list[_T]], build: Build, inputs: Mapping[str, Array]) -> _T:
        if self._subject != (build, read) or not self._readings:
            self._subject, self._readings = (build, read), read(build.executable, inputs, _TURN)
        reading: _T = self._readings.pop(0)
        return reading


def race(
    builds: Sequence[Build], measure: Callable[[Build], Sequence[float] | float], turns: int
) -> list[Array]:
    """For each build, the least that `measure` read in each turn."""

    def turn(build: Build) -> Array:
        # The first run finds the caches filled by another build.
        readings = [measure(build), measure(build)]
        more = _SECONDS_PER_TURN / max(float(np.sum(readings[1])), _SECONDS_PER_TURN / 100)
        readings += [measure(build) for _ in range(int(more))]
        return np.asarray(np.min(readings, axis=0))

    times: dict[Build, list[Array]] = {build: [] for build in builds}
    for number in range(turns):
        for build in builds[:: -1 if number % 2 else 1]:
            times[build].append(turn(build))
    return [np.array(times[build]) for build in builds]


def turn_seconds(run_seconds: float) -> float:
    """About how long one build's turn takes."""
    return 2 * run_seconds + _SECONDS_PER_TURN


def beats(ours: Array, theirs: Array, margin: float, doubt: float) -> bool:
    """Whether the median turn is won by `margin`, and so many that luck's chance is `doubt`."""
    turns, won = len(ours), int(np.sum(ours < theirs))
    luck = sum(comb(turns, count) for count in range(won, turns + 1)) / (1 << turns)
    return luck <= doubt and bool(np.median(ours - (1 - margin) * theirs) < 0)
