"""The way to compiled code, for interfaces that have no options for it."""

from edgekiln import host
from edgekiln.api.job import Job
from edgekiln.api.settled import Allowance, Engine
from edgekiln.api.specialising import build
from edgekiln.api.widening import Widener


def job_for(model: object, threads: int | None) -> Job:
    """Programs ask for a thread on every logical CPU, and workers that share a core only spin."""
    count = min(threads, host.usable_cores()) if threads else None
    return Job.of(model, None, count, "host").tuned()


def fixed(job: Job) -> Engine:
    allowance = Allowance(job.threads)
    return allowance.start(build(job, "latency", allowance))


def adaptive(job: Job) -> Widener:
    return Widener(job, Allowance(job.threads))
