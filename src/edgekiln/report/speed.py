"""The latency of two builds, side by side."""

import time
from statistics import median

from edgekiln.quantizer.settings import Run, Sample
from edgekiln.report.findings import Change

_TURNS = 5
_SECONDS_A_TURN = 0.1


def timed_in_turns(before: Run, after: Run, sample: Sample) -> Change:
    """Median milliseconds. Turns let a change in the machine's load fall on both alike."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(_TURNS):
        for run, taken in zip((before, after), times, strict=True):
            run(sample)  # It takes the caches back, and wakes its threads.
            now = time.perf_counter()
            deadline = now + _SECONDS_A_TURN
            while (start := now) < deadline:
                run(sample)
                taken.append((now := time.perf_counter()) - start)
    return Change(*(1000 * median(taken) for taken in times))
