"""`edgekiln bench --mode throughput`: samples a second, and the plan that reaches them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from edgekiln.api import throughput
from edgekiln.api.job import Job
from edgekiln.cli import progress, running
from edgekiln.cli.output import say
from edgekiln.dtypes import Array
from edgekiln.errors import TargetError
from edgekiln.runtime.hosting import hosting
from edgekiln.runtime.streams import Streams
from edgekiln.wording import counted

_SECONDS = 2.0
_WARM_UP_SECONDS = 0.2


@dataclass(frozen=True)
class Rate:
    target: str
    shapes: dict[str, tuple[int, ...]]
    streams: int
    threads_per_stream: int
    batch: int
    samples: int
    samples_per_second: float


def measure(subject: running.Subject, files: Sequence[str] | None, threads: int | None) -> Rate:
    model = subject.model
    throughput.require_cpu(model.target.name if isinstance(model, Job) else model.manifest.target)
    if hosting(model.target if isinstance(model, Job) else model.manifest).way == "qemu":
        raise TargetError("--mode throughput times native code, and this would be emulated")
    if isinstance(model, Job):  # The plan starts from a build for one thread.
        model.require_cpu()
        subject = replace(subject, model=replace(model, threads=1))
    job, _, inputs = subject.ready(files)
    progress.note("Planning")
    package = throughput.build(job, threads) if job else model
    assert not isinstance(package, Job)
    streams = throughput.start(package, threads)
    progress.note("Timing")
    _timed(streams, inputs, _WARM_UP_SECONDS)
    calls, seconds = _timed(streams, inputs, _SECONDS)
    rows = len(next(iter(inputs.values()))) if package.manifest.separable_rows else 1
    return Rate(
        target=package.manifest.target,
        shapes={name: array.shape for name, array in inputs.items()},
        streams=len(streams.plan.streams),
        threads_per_stream=streams.plan.threads,
        batch=streams.plan.batch,
        samples=calls * rows,
        samples_per_second=calls * rows / seconds,
    )


def show(rate: Rate) -> None:
    say(f"Target      {rate.target}")
    for name, shape in rate.shapes.items():
        say(f"Input       {name} {shape}")
    streams, threads = counted(rate.streams, "stream"), counted(rate.threads_per_stream, "thread")
    say(f"Plan        {streams} of {threads}, in batches of {rate.batch}")
    timed = counted(rate.samples, "sample")
    say(f"Throughput  {rate.samples_per_second:,.1f} samples a second ({timed})", bold=True)


def _timed(streams: Streams, inputs: Mapping[str, Array], seconds: float) -> tuple[int, float]:
    """Feeds calls for about so long. Gives their number, and the time until the last one ends."""
    start = time.perf_counter()

    def calls() -> Iterator[Mapping[str, Array]]:
        yield inputs
        while time.perf_counter() - start < seconds:
            yield inputs

    return sum(1 for _ in streams.map(calls())), time.perf_counter() - start
