"""`edgekiln export --delegate`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from edgekiln import files, targets
from edgekiln.api import packaged
from edgekiln.api.job import Job
from edgekiln.cli import jobs, progress
from edgekiln.cli.options import Settings
from edgekiln.cli.output import print_json, say, table
from edgekiln.errors import InputError
from edgekiln.export import check_folder, delegate
from edgekiln.wording import counted


def export(models: Sequence[str], folder: Path, name: str, settings: Settings, json: bool) -> None:
    job, path = _job(models, settings), folder / f"lib{name}.so"
    check_folder(folder, job.target)
    plan = delegate.plan(job)
    packages = {part: jobs.compiled(each) for part, each in plan.jobs.items()}
    progress.note("Building the delegate")
    library = delegate.shared_library(name, job.target, plan, packages)
    files.make_folder(folder)
    files.check_writable(path)
    files.write_together({path: library})
    _report(job, plan, path, json)


def _job(models: Sequence[str], settings: Settings) -> Job:
    if len(models) > 1:
        raise InputError(f"a delegate is built for one model, not {len(models)}")
    if settings.recipe:
        raise InputError("a delegate runs the model's own operators, and takes no --recipe")
    if targets.names_an_npu(settings.target) or targets.find(settings.target).system == "none":
        raise InputError(f"a delegate is for a CPU with Linux or Android, not {settings.target}")
    job = None if packaged.is_package(models[0]) else jobs.open_job(models[0], settings)
    if not (job and job.source.is_tflite):
        raise InputError(f"a delegate is built from a TFLite file, and {models[0]!r} is not one")
    return job


def _report(job: Job, plan: delegate.Plan, path: Path, as_json: bool) -> None:
    nodes = sum(len(subgraph.operators) for subgraph in plan.shares)
    taken = sum(len(part.nodes) for part in plan.jobs)
    if as_json:
        print_json(
            {
                "target": job.target.name,
                "threads": job.threads,
                "nodes": nodes,
                "taken": taken,
                "parts": len(plan.jobs),
                "left": [{"node": x.node, "op": x.op, "reason": x.reason} for x in plan.left],
                "files": [str(path)],
            }
        )
        return
    if reasons := Counter((x.op, x.reason) for x in plan.left):
        rows = [(op, f"{count:,}", reason) for (op, reason), count in reasons.items()]
        table(("Left to LiteRT", ">Nodes", "Because"), rows)
        say()
    share = f"{taken:,} of {counted(nodes, 'node')}, in {counted(len(plan.jobs), 'part')}"
    say(f"Wrote {path.name} in {path.parent}, for {job.target.name}. It takes {share}.")
