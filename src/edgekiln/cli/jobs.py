"""From a command's arguments to a compiled model, refusing as early as possible."""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

from edgekiln import host, hub, targets
from edgekiln.api.job import Job
from edgekiln.api.offload import Offload
from edgekiln.cli import progress
from edgekiln.cli.options import Settings, parse_shapes
from edgekiln.errors import InputError
from edgekiln.package import Package
from edgekiln.pixels import IMAGE
from edgekiln.targets import Target, levels

if TYPE_CHECKING:
    from edgekiln.api.simulation import Simulation


def open_job(model: str, settings: Settings, board: host.Computer | None = None) -> Job:
    """A board takes this machine's place in choosing the target, the threads and the tuning."""
    return untuned_job(model, settings, board).tuned(settings.tuning, board)


def untuned_job(model: str, settings: Settings, board: host.Computer | None = None) -> Job:
    s, shapes = settings, parse_shapes(settings.shape or ())
    own = _best_for(board) if board and s.target == "host" else None
    if model.startswith(hub.SCHEME):
        progress.note(f"Fetching {model}")
    name = own.name if own else s.target
    offload = Offload.of(name, s.objective, s.ram)
    if offload and board:
        raise InputError(f"{offload.npu.name} is simulated on this machine, and takes no --device")
    if board and targets.names_a_gpu(name):
        raise InputError(f"{name} is this machine's GPU, and takes no --device; run on the board")
    job = Job.of(model, shapes, s.threads, name, s.precision, s.signature, s.rounding, offload)
    job = replace(job, target=own or job.target)
    if board and s.threads is None:
        job = replace(job, threads=len(job.target.cores) or board.usable_cores())
    return job.with_recipe(s.recipe).without(s.without or ()).with_ram(s.ram)


def _best_for(board: host.Computer) -> Target:
    """The self-check runs only on this machine, so a board gets what has been executed before."""
    target = targets.detect_host(board)
    return levels.without(target, levels.unexecuted(target))


def for_a_camera(job: Job, cpu: Target) -> Job:
    """A microcontroller has no room for the arena that images of every size would need."""
    if job.source.recipe and not job.shapes and cpu.architecture == "thumb":
        sizes = ",".join(map(str, job.source.recipe.image.coding.shape(240, 320)))
        raise InputError(f"for {cpu.name}, give the camera's size, as in --shape {IMAGE}={sizes}")
    return job.for_any_image()


def with_default_shapes(job: Job) -> Job:
    """For commands that have no arrays to settle open dimensions."""
    return job if job.cached() else job.with_default_shapes()


def compiled(job: Job) -> Package:
    if package := job.cached():
        return package
    require_settled(job)
    return job.compile(lambda: progress.stage(f"Compiling for {job.target.name}"))


def simulated(job: Job) -> Simulation:
    from edgekiln.api.simulation import Simulation  # It loads the compiler.

    assert job.offload
    require_settled(job)
    progress.note(f"Scheduling for {job.offload.npu.name}")
    return Simulation(job)


def require_settled(job: Job) -> None:
    if job.open_inputs():
        raise InputError(shape_advice(job))


def shape_advice(job: Job) -> str:
    """Spell out the options that would settle the open dimensions."""
    open_names, options = job.open_inputs(), []
    for x in job.source.model.inputs:
        if x.name in open_names:
            sizes = ",".join(str(d) if isinstance(d, int) else "N" for d in x.shape or ())
            options.append(f"--shape {shlex.quote(x.name)}={sizes or 'N,N,...'}")
    return f"the model has open dimensions; pass {' '.join(options)} with a size for each N"
