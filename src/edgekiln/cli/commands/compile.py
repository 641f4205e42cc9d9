"""`edgekiln compile`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgekiln.api import packaged, throughput
from edgekiln.api.job import Job
from edgekiln.api.model import checked_mode
from edgekiln.cli import jobs, options, progress
from edgekiln.cli.output import print_json, say, table
from edgekiln.cli.several import settled_jobs
from edgekiln.errors import InputError
from edgekiln.files import check_writable
from edgekiln.package import Package
from edgekiln.wording import byte_size

_Models = Annotated[
    list[str],
    Argument(metavar="MODEL", help=f"Models ({options.FORMATS}), or hf://owner/repo/file."),
]
_Targets = Annotated[
    list[str] | None,
    Option("--target", metavar="NAME", help="A target or board; host by default. Repeatable."),
]


def compile(
    models: _Models,
    output: Annotated[Path, Option("-o", "--output", metavar="OUT.kiln", help="The package.")],
    target: _Targets = None,
    *,
    settings: options.Settings,
    mode: options.Mode = "latency",
    json: options.Json = False,
) -> None:
    """Write a package, which loads without the compiler."""
    check_writable(output)
    build = (
        partial(_streamed, threads=settings.threads)
        if checked_mode(mode) == "throughput"
        else jobs.compiled
    )
    if output.exists() and any(os.path.exists(x) and output.samefile(x) for x in models):
        raise InputError(f"{str(output)!r} is one of the models; write to another file")
    wanted: dict[str, dict[str, Job]] = {}
    for each in target or ["host"]:
        for name, job in settled_jobs(models, replace(settings, target=each)).items():
            wanted.setdefault(name, {}).setdefault(job.target.name, job)  # Boards share targets.
    built = {name: [*map(build, each.values())] for name, each in wanted.items()}
    packaged.save(output, built)
    _report(output, built, json)


def _streamed(job: Job, threads: int | None) -> Package:
    progress.note(f"Planning and compiling for {job.target.name}")
    return throughput.build(job, threads)


def _report(output: Path, models: Mapping[str, Sequence[Package]], as_json: bool) -> None:
    rows = [
        (name, m.target, m.threads, len(package.code), len(package.weights), m.ram_bytes)
        for name, packages in models.items()
        for package in packages
        for m in [package.manifest]
    ]
    size = output.stat().st_size
    if as_json:
        keys = "name", "target", "threads", "code_bytes", "weight_bytes", "ram_bytes"
        builds = [dict(zip(keys, row, strict=True)) for row in rows]
        print_json({"file": str(output), "bytes": size, "builds": builds})
        return
    cells = [(name, to, str(threads), *map(byte_size, sizes)) for name, to, threads, *sizes in rows]
    table(("Model", "Target", ">Threads", ">Code", ">Weights", ">RAM"), cells)
    say()
    say(f"Wrote {output}, {byte_size(size)}.")
