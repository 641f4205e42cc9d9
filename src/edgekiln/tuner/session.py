"""One run of the tuner: search while there is time, race the result, and record it if it wins."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgekiln import runtime
from edgekiln.api import records
from edgekiln.api.job import Job
from edgekiln.dtypes import Array
from edgekiln.runtime.remote import Device
from edgekiln.tuner.builds import Build, Builder
from edgekiln.tuner.journal import Journal
from edgekiln.tuner.search import Search
from edgekiln.tuner.timing import BoardStopwatch, Stopwatch, beats, race, turn_seconds

_FINAL_SHARE = 0.1  # Of the budget.
_FEWEST_TURNS, _MOST_TURNS = 11, 101
_MARGIN = 0.01
_DOUBT = 0.01


@dataclass(frozen=True)
class Outcome:
    untuned_ms: float
    tuned_ms: float
    speedup: float
    answers: dict[str, str]
    """Those that the records now hold for this model."""
    changed: bool
    """Whether this run altered the records."""
    tried: int
    untried: int
    resumed: bool
    wrong: dict[str, str]
    seconds: float


def tune(
    job: Job,
    inputs: Mapping[str, Array] | None,
    path: Path,
    budget: float,
    progress: Callable[[float], None] = lambda seconds: None,
    watch: Stopwatch | None = None,
    device: Device | None = None,
) -> Outcome:
    """`progress` is told the seconds spent. Without `inputs`, the model runs on random numbers."""
    watch = watch or (BoardStopwatch() if device else Stopwatch())
    board, load = (device.computer, device.load) if device else (None, runtime.load)
    start, machine = watch.now(), records.Machine.running(job.target, job.threads, board)
    known = (records.read(path, machine) if os.path.exists(path) else None) or {}
    builder, journal = Builder(job, inputs, load), Journal(job, machine)
    untuned, whole = builder.untuned, partial(watch.whole, inputs=builder.inputs)
    longest_step = (watch.now() - start) / 2  # Later builds reuse its passes and many kernels.

    def build(answers: Mapping[str, str], otherwise: Build) -> Build:
        is_new = any(answers.get(q) != otherwise.answers.get(q) for q in otherwise.choices.asked)
        return (builder.checked(answers) if is_new else None) or otherwise

    recorded = build(known, untuned)
    found, tried = journal.read()
    search = Search(builder, watch, build(recorded.answers | found, recorded), tried)

    before = watch.now()  # A board's turns also wait for the network.
    turn = max(turn_seconds(whole(untuned)), watch.now() - before)
    turn *= 2 if recorded is untuned else 3
    turns = int(np.clip(_FINAL_SHARE * budget / turn, _FEWEST_TURNS, _MOST_TURNS))
    deadline = start + budget - turns * turn
    while search.untried() and (before := watch.now()) + longest_step < deadline:
        progress(before - start)
        search.step()
        journal.write(search.best.answers, search.tried)
        longest_step = max(watch.now() - before, longest_step / 2)

    finalists = list(dict.fromkeys([untuned, recorded, search.best]))
    times = dict(zip(finalists, race(finalists, whole, turns), strict=True))
    winner = _winner(times, untuned, recorded, search.best)
    asked = {question for each in finalists for question in each.choices.asked}
    changed = winner.answers != {q: answer for q, answer in known.items() if q in asked}
    if changed or not os.path.exists(path):
        records.update(path, machine, asked, winner.answers)
    if not search.untried():
        journal.discard()

    # Turns are compared in pairs, since the machine's speed may drift between them.
    untuned_ms = 1e3 * float(np.median(times[untuned]))
    speedup = float(np.median(times[untuned] / times[winner]))
    return Outcome(
        untuned_ms=untuned_ms,
        tuned_ms=untuned_ms / speedup,
        speedup=speedup,
        answers=winner.answers,
        changed=changed,
        tried=sum(map(len, search.tried.values())),
        untried=sum(map(len, search.untried().values())),
        resumed=bool(tried),
        wrong=search.wrong,
        seconds=watch.now() - start,
    )


def _winner(times: Mapping[Build, Array], untuned: Build, recorded: Build, found: Build) -> Build:
    """The recorded answers stand, unless the new ones beat all others, or having none is better."""

    def is_faster(one: Build, other: Build) -> bool:
        return beats(times[one], times[other], _MARGIN, _DOUBT)

    if is_faster(found, untuned) and is_faster(found, recorded):
        return found
    return untuned if np.median(times[untuned] - times[recorded]) < 0 else recorded
