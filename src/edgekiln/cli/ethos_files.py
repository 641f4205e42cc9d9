"""`edgekiln export` for an Ethos-U."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgekiln import export as exporting
from edgekiln import files, targets
from edgekiln.api import packaged
from edgekiln.api.job import Job
from edgekiln.choices import Choices
from edgekiln.cli import jobs, progress
from edgekiln.cli.options import Settings
from edgekiln.cli.output import print_json, say, table
from edgekiln.errors import InputError, TargetError
from edgekiln.export.tflite import companions, to_tflite
from edgekiln.report.npu.tables import of_fallbacks
from edgekiln.targets import Target

_USUAL_CPU = "cortex-m55"


def export(
    models: Sequence[str],
    folder: Path,
    name: str,
    settings: Settings,
    cpu: str | None,
    as_json: bool,
) -> None:
    _check(models, folder / f"{name}.tflite", settings)
    job = jobs.open_job(models[0], settings)
    halves: dict[str, Job] = {}
    if job.source.recipe:
        job, halves = _apart(job, name, targets.find(cpu or _USUAL_CPU), folder)
    model = jobs.simulated(job.with_default_shapes())
    binary = model.compiled.binary
    assert binary
    data = to_tflite(binary, model.job.source.model)
    progress.note("Interpreting an example")
    contents = {folder / f"{name}.tflite": data}
    contents |= {folder / f"{name}_{end}": x for end, x in companions(data, model.run).items()}
    libraries = {}
    for prefix, half in halves.items():
        ready = exporting.from_job(prefix, half, jobs.compiled(half))
        library, footprint, more = exporting.library_files(folder, prefix, half.target, 1, [ready])
        libraries[prefix] = {
            "arena_bytes": library.arena_bytes,
            "flash_bytes": footprint.flash,
            "self_test_bytes": footprint.self_test,
        }
        contents |= more
    files.make_folder(folder)
    for path in contents:
        files.check_writable(path)
    files.write_together(contents)

    target, fallbacks = model.offload.npu.name, model.shares.fallbacks
    sizes = {
        "arena_bytes": binary.arena_bytes,
        "fast_bytes": binary.fast_bytes,
        "flash_bytes": len(data),
    }
    if as_json:
        rest = {"fallbacks": fallbacks, "libraries": libraries, "files": [*map(str, contents)]}
        return print_json({"target": target, **sizes, **rest})
    if fallbacks:
        table(*of_fallbacks(fallbacks)[1:3])
        say()
    labels = "Arena, for the NPU's maps", "Fast memory", "Flash"
    rows = list(zip(labels, sizes.values(), strict=True))
    for prefix, own in libraries.items():
        titles = f"Arena of {prefix}", f"Flash of {prefix}", "  for the self-test"
        rows += zip(titles, own.values(), strict=True)
    table(("Memory", ">Bytes"), [(label, f"{size:,}") for label, size in rows])
    say()
    say("TFLite Micro's tensor arena also needs room for the CPU's tensors, and its own records.")
    say(f"Wrote {', '.join(path.name for path in contents)} in {folder}, for {target}.")
    return say("Its commands have been interpreted here, but never run on a real Ethos-U.")


def _apart(job: Job, name: str, cpu: Target, folder: Path) -> tuple[Job, dict[str, Job]]:
    """TFLite Micro cannot run a recipe, so its steps become libraries for the CPU."""
    assert job.source.recipe
    exporting.check_folder(folder, cpu)
    before, on_npu, after = jobs.for_a_camera(job, cpu).around_an_npu()
    halves = {f"{name}_pre": before}
    if job.source.recipe.output.decoder != "none":
        halves[f"{name}_post"] = after
    return on_npu, {
        prefix: replace(x, target=cpu, threads=1, offload=None, rounding=None, choices=Choices())
        for prefix, x in halves.items()
    }


def _check(models: Sequence[str], written: Path, settings: Settings) -> None:
    if not (npu := targets.find_npu(settings.target)).is_ethos:
        raise TargetError(f"{npu.name} has no file format; `inspect --asm` lists its instructions")
    if len(models) > 1 or packaged.is_package(models[0]):
        raise InputError("a .tflite file is made from one source model")
    if written.exists() and Path(models[0]).exists() and written.samefile(models[0]):
        raise InputError(f"{str(written)!r} is the model itself; choose another name or folder")
    files.check_folder(written.parent)
