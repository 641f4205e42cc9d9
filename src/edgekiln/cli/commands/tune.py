"""`edgekiln tune`."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgekiln.api import cache, records
from edgekiln.cli import jobs, options, progress
from edgekiln.cli.output import print_json, say, table
from edgekiln.errors import InputError
from edgekiln.files import blaming_write, check_writable
from edgekiln.wording import counted

if TYPE_CHECKING:
    from edgekiln.tuner import Outcome


def tune(
    model: options.Model,
    inputs: options.Inputs = None,
    budget: Annotated[
        float, Option("--budget", metavar="SECONDS", help="The time to spend, in all.")
    ] = 120,
    tuning: Annotated[
        Path | None,
        Option(
            "--tuning",
            metavar="FILE",
            help="The records to create or add to. By default, those that every compile reads.",
        ),
    ] = None,
    target: options.Target = "host",
    shape: options.Shape = None,
    threads: options.Threads = None,
    precision: options.Precision = "fp32",
    signature: options.Signature = None,
    recipe: options.Recipe = None,
    rounding: options.Rounding = None,
    without: options.Without = None,
    json: options.Json = False,
) -> None:
    """Search for faster schedules on this machine, and record them.

    A search that is interrupted, or that runs out of time, carries on when it is run again.
    """
    if not 0 < budget < math.inf:
        raise InputError(f"--budget must be a positive number of seconds, not {budget:g}")
    job = jobs.open_job(model, shape, threads, target, precision, signature, rounding)
    job = job.with_recipe(recipe).without(without or ())
    jobs.require_native(job.target, "tune")
    path = tuning or records.default_path()
    if tuning is None:
        with blaming_write(path):
            cache.make_folder()
    check_writable(path)
    if path.exists():
        records.load(path)  # Refuses a damaged file before any long work.
    if inputs:
        job, _, arrays = jobs.ready_with_files(job, inputs)
    else:
        job, arrays = job.with_default_shapes(), None
        jobs.require_settled(job)

    from edgekiln import tuner

    with progress.stage(f"Tuning for {budget:g} s") as advance:
        outcome = tuner.tune(
            job, arrays, path, budget, lambda spent: advance(int(spent), math.ceil(budget))
        )
    if json:
        facts = {"target": job.target.name, "threads": job.threads, "records": str(path)}
        print_json(facts | asdict(outcome))
    else:
        _show(outcome, path)


def _show(outcome: Outcome, path: Path) -> None:
    for heading, answers in ("Answer", outcome.answers), ("Rejected as wrong", outcome.wrong):
        if answers:
            table((heading, "Question"), [(answer, q) for q, answer in answers.items()])
            say()
    tried = f"{counted(outcome.tried, 'answer')}{', with earlier runs' * outcome.resumed}"
    left = f"{outcome.untried:,} are left for another run" if outcome.untried else "none is left"
    say(f"Tried    {tried}; {left}")
    say(f"Records  {path}{'' if outcome.changed else ' (no new answer won beyond the noise)'}")
    say(f"Untuned  {outcome.untuned_ms:.3f} ms")
    say(f"Tuned    {outcome.tuned_ms:.3f} ms, {outcome.speedup:.3f} times as fast", bold=True)
