"""From a command's MODEL to a runner and its inputs, refusing as early as possible."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from edgekiln import runtime, targets
from edgekiln.analysis.samples import random_inputs
from edgekiln.api import packaged, shapes
from edgekiln.api.job import Job
from edgekiln.cli import jobs, progress
from edgekiln.cli.options import Settings
from edgekiln.cli.reading import read_inputs
from edgekiln.dtypes import Array
from edgekiln.errors import InputError, TargetError, ValuesNeeded
from edgekiln.package import Package
from edgekiln.pixels import Coding
from edgekiln.runtime.hosting import hosting
from edgekiln.runtime.remote import Device, Emulator
from edgekiln.runtime.signature import checked_array, describe_shape
from edgekiln.targets import Target


class Ready(NamedTuple):
    job: Job | None
    """With every open dimension settled. A `.kiln` has none."""
    runner: runtime.Runner
    inputs: dict[str, Array]

    def announced(self) -> runtime.Runner:
        if isinstance(self.runner, Emulator):
            progress.note("Running under QEMU")
        return self.runner


@dataclass(frozen=True)
class Subject:
    """A model to compile or one from a `.kiln`, and where it is to run."""

    model: Job | Package
    device: Device | None = None
    most_threads: int | None = None

    @property
    def input_names(self) -> list[str]:
        model = self.model
        ports = model.manifest if isinstance(model, Package) else model.source.model
        return [x.name for x in ports.inputs]

    def ready(self, arguments: Sequence[str] | None) -> Ready:
        """With the arrays in these files, or else seeded random ones."""
        if arguments:
            return self.with_files(arguments)
        if isinstance(self.model, Package):
            return self._loaded(None, self.model, random_inputs(self.model.manifest.inputs))
        require_runnable(self.model.target, self.device)
        runner = self._started(job := jobs.with_default_shapes(self.model))
        return Ready(job, runner, random_inputs(runner.manifest.inputs))

    def with_files(self, arguments: Sequence[str]) -> Ready:
        if isinstance(self.model, Package):
            facts = self.model.manifest.recipe
            coding = Coding(facts.format, facts.colors) if facts else None
            return self.with_arrays(read_inputs(arguments, self.input_names, coding))
        job = self.model.for_any_image()
        package = job.cached()  # Then the model need not even be parsed.
        names = [x.name for x in (package.manifest if package else job.source.model).inputs]
        recipe = job.source.recipe
        arrays = read_inputs(arguments, names, recipe.image.coding if recipe else None)
        if package:
            return self._loaded(job, package, arrays)
        return replace(self, model=job).with_arrays(arrays)

    def with_arrays(self, arrays: Mapping[str, Array]) -> Ready:
        if isinstance(job := self.model, Package):
            return self._loaded(None, job, dict(arrays))
        require_runnable(job.target, self.device)
        declared = job.source.model.inputs
        inputs = {x.name: checked_array(x.name, arrays[x.name], x.dtype) for x in declared}
        job = job.with_shapes({name: inputs[name].shape for name in job.open_inputs()})
        for name, allowed in shapes.settle(declared, job.shapes).items():
            if not _allows(allowed, shape := inputs[name].shape):
                raise InputError(
                    f"input {name!r} must have shape {describe_shape(allowed)}, not {shape}"
                )
        while True:
            try:
                return Ready(job, self._started(job), inputs)
            except ValuesNeeded as need:
                job = job.with_values({name: inputs[name] for name in need.inputs})

    def _loaded(self, job: Job | None, package: Package, inputs: dict[str, Array]) -> Ready:
        return Ready(job, self._load(package), inputs)

    def _started(self, job: Job) -> runtime.Runner:
        return jobs.simulated(job) if job.offload else self._load(jobs.compiled(job))

    def _load(self, package: Package) -> runtime.Runner:
        load = self.device.load if self.device else runtime.load
        return load(package, threads=self.most_threads)


def connect(url: str | None) -> Device | None:
    return None if url is None else Device(url)


def open_subject(
    model: str,
    settings: Settings,
    name: str | None,
    device: Device | None = None,
    must_run: bool = True,
) -> Subject:
    if not packaged.is_package(model):
        if name is not None:
            raise InputError(f"--name picks a model in a .kiln file, and {model!r} is not one")
        return Subject(jobs.open_job(model, settings, device.computer if device else None), device)
    refuse_changes(model, settings)
    packages = packaged.builds(model, name)[1]
    if device and settings.target == "host":
        package = next((x for x in packages if not device.obstacle(x.manifest)), packages[0])
    elif not must_run and settings.target == "host":
        package = next(filter(packaged.is_native, packages), packages[0])
    else:
        package = packaged.best(packages, settings.target)
    threads = device.computer.usable_cores() if device else None
    threads = threads if settings.threads is None else settings.threads
    return Subject(package, device, packaged.most_threads(threads))


def refuse_changes(model: str, settings: Settings) -> None:
    for option in (field.name for field in fields(settings)):
        if getattr(settings, option) != getattr(for_a_package(settings), option):
            raise InputError(f"--{option} cannot change {model!r}, which is already compiled")


def for_a_package(settings: Settings) -> Settings:
    """Only those that still mean something once a model is compiled."""
    return Settings(target=settings.target, threads=settings.threads)


def require_runnable(target: Target, device: Device | None = None) -> None:
    if obstacle := device.obstacle(target) if device else hosting(target).obstacle:
        place = f"on {device.url}" if device else "here"
        raise TargetError(f"code for {target.name} cannot run {place}: {obstacle}")


def target_of(ready: Ready) -> Target:
    return ready.job.target if ready.job else targets.find(ready.runner.manifest.target)


def _allows(allowed: Sequence[shapes.Size], shape: Sequence[int]) -> bool:
    return len(allowed) == len(shape) and all(
        size in sizes if isinstance(sizes, range) else size == sizes
        for sizes, size in zip(allowed, shape, strict=True)
    )
