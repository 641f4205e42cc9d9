"""`edgekiln export`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgekiln import targets
from edgekiln.api import packaged
from edgekiln.cli import jobs, options, progress
from edgekiln.cli.output import print_json, say, table
from edgekiln.cli.running import for_a_package
from edgekiln.cli.several import settled_jobs
from edgekiln.errors import InputError
from edgekiln.package import Package, abi, kiln
from edgekiln.runtime.hosting import hosting

if TYPE_CHECKING:
    from edgekiln.export import Exported


def export(
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL...", help=f"Models ({options.FORMATS}), .kiln files, or hf:// ones."
        ),
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where the files go.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="A C identifier, for the files and the symbols.")
    ],
    threads: Annotated[
        int, Option("--threads", metavar="N", help="More than one adds functions for workers.")
    ] = 1,
    cpu: Annotated[
        str | None,
        Option("--cpu", metavar="NAME", help="Beside an NPU, for a recipe. By default cortex-m55."),
    ] = None,
    delegate: Annotated[
        bool, Option("--delegate", help="Write only libNAME.so, as a delegate that LiteRT loads.")
    ] = False,
    *,
    settings: options.Settings,
    json: options.Json = False,
) -> None:
    """Write a C library that needs no runtime, and a sample program, or an Ethos-U's .tflite."""
    from edgekiln import export as exporting  # It loads the compiler.

    exporting.check_name(name)
    if cpu and not (settings.recipe and targets.names_an_npu(settings.target)):
        raise InputError("--cpu is for a recipe's steps beside an NPU; otherwise use --target")
    if targets.names_a_gpu(settings.target):
        raise InputError(
            f"a C library is for a CPU, and {settings.target} is a GPU; `edgekiln compile` takes it"
        )
    if delegate:
        from edgekiln.cli import delegates

        return delegates.export(models, output, name, replace(settings, threads=threads), json)
    if targets.names_an_npu(settings.target):
        from edgekiln.cli import ethos_files

        return ethos_files.export(models, output, name, settings, cpu, json)
    sources = [model for model in models if not packaged.is_package(model)]
    stored = [each for x in models if x not in sources for each in kiln.read(Path(x)).items()]
    if stored:
        settings = _for_packages(settings, stored[0][1], has_sources=bool(sources))
        if targets.names_a_gpu(settings.target):
            raise InputError("a C library is for a CPU; name one of the package's with --target")
    chosen = [packaged.best(builds, settings.target) for _, builds in stored]
    threads, target = packaged.most_threads(threads), targets.find(settings.target)
    if threads > 1 and target.system == "none":
        raise InputError(f"code for {target.name} has one thread, not {threads}")
    settled = settled_jobs(sources, replace(settings, threads=threads))
    exporting.prefixes(name, [*settled, *(stem for stem, _ in stored)])
    exporting.check_folder(output, target)

    compiled = {stem: jobs.compiled(job) for stem, job in settled.items()}
    progress.note("Running the self-test's example")
    ready = [exporting.from_job(stem, job, compiled[stem]) for stem, job in settled.items()]
    for (stem, builds), package in zip(stored, chosen, strict=True):
        ready.append(exporting.from_package(stem, package, builds, threads))
    progress.note("Building the library")
    return _report(exporting.export(output, name, target, threads, ready), json)


def _for_packages(
    settings: options.Settings, builds: Sequence[Package], has_sources: bool
) -> options.Settings:
    """Unless a target is named, the first packaged model settles it for the whole library."""
    plain = for_a_package(settings)
    given = [x for x in vars(plain) if getattr(settings, x) != getattr(plain, x)]
    if given and not has_sources:
        raise InputError(f"a {kiln.SUFFIX} file is already compiled, and takes no --{given[0]}")
    if settings.target != "host":
        return settings
    first = next((x for x in builds if hosting(x.manifest).way == "native"), builds[0])
    return replace(settings, target=first.manifest.target)


def _report(result: Exported, as_json: bool) -> None:
    library, (stack, flash, self_test), written, kept = result
    if as_json:
        models = [
            {"name": model.stem, "prefix": prefix, "run_arena_bytes": model.run_arena_bytes}
            for prefix, model in library.models.items()
        ]
        print_json(
            {
                "target": library.target.name,
                "threads": library.threads,
                "arena_bytes": library.arena_bytes,
                "arena_align": abi.ALIGNMENT,
                "stack_bytes": stack,
                "flash_bytes": flash,
                "self_test_bytes": self_test,
                "models": models,
                "files": list(map(str, written)),
                "kept": list(map(str, kept)),
            }
        )
        return
    sizes = {
        "Arena": library.arena_bytes,
        "  for a run": max(model.run_arena_bytes for model in library.models.values()),
        "Stack": stack,
        "Flash, without code" if library.is_source else "Flash": flash,
        "  for the self-test": self_test,
    }
    table(("Memory", ">Bytes"), [(x, f"{size:,}") for x, size in sizes.items() if size is not None])
    say()
    names = ", ".join(path.name for path in written)
    say(f"Wrote {names} in {written[0].parent}, for {library.target.name}.")
    for path in kept:
        say(f"Left {path} as it was, since edgekiln did not write it.")
    for model in library.models.values():
        if model.example.expected is None:
            say(f"No example of {model.stem} could be run here, so its self-test has no outputs.")
