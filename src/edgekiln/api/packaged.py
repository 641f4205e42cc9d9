"""Saving models in a `.kiln` file, and finding in one the code to run here."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from edgekiln import files, gpus, host, targets
from edgekiln.errors import InputError, TargetError
from edgekiln.package import Package, kiln
from edgekiln.runtime.hosting import hosting_of
from edgekiln.runtime.workspace import Workspace

_WORKSPACES: WeakValueDictionary[str, Workspace] = WeakValueDictionary()


def save(path: Path, models: Mapping[str, Sequence[Package]]) -> None:
    ranks = {name: rank for rank, name in enumerate(targets.TARGETS)}

    def portable(package: Package) -> Package:
        """Only the cache cares what lay beside the source."""
        return replace(package, manifest=replace(package.manifest, external_data={}))

    def best_first(packages: Sequence[Package]) -> list[Package]:
        return sorted(map(portable, packages), key=lambda x: ranks.get(x.manifest.target, -1))

    files.check_writable(path)
    with files.writing(path) as file:
        kiln.write(file, {name: best_first(packages) for name, packages in models.items()})


def is_package(path: str) -> bool:
    """By its name or its first bytes. A pipe is left unread."""
    if path.lower().endswith(kiln.SUFFIX):
        return True
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(kiln.MAGIC)) == kiln.MAGIC


def builds(path: object, name: object = None) -> tuple[str, list[Package]]:
    """One model's name, and its package for each target, the most capable first."""
    return named(checked_path(path), kiln.read(checked_path(path)), name)


def named(
    file: Path, models: Mapping[str, list[Package]], name: object
) -> tuple[str, list[Package]]:
    for known, packages in models.items():
        if known == name or (name is None and len(models) == 1):
            return known, packages
    problem = "several models" if name is None else f"no model {name!r}"
    names = ", ".join(map(repr, models))
    raise InputError(f"{str(file)!r} has {problem}; give one of the names {names}")


def common_workspace(file: Path) -> Workspace:
    """That of the models which have been loaded from a file, for as long as any of them lives."""
    return _WORKSPACES.setdefault(os.path.realpath(file), Workspace())


def best(packages: Sequence[Package], target: str = "host") -> Package:
    """The one for a named target or board. For "host", the first to run natively, or at all."""
    if target != "host":
        wanted, names = targets.BOARDS.get(target, target), [x.manifest.target for x in packages]
        if wanted not in names:
            raise TargetError(f"the model is compiled for {', '.join(names)}, not {target!r}")
        return packages[names.index(wanted)]
    ways = [(x, hosting_of(x)) for x in packages]
    if runnable := [x for x, how in ways if not how.obstacle]:
        return next(filter(is_native, runnable), runnable[0])
    reasons = (f"\n  {x.manifest.target}: {how.obstacle}" for x, how in ways)
    raise TargetError(f"none of the model's code can run here:{''.join(reasons)}")


def is_native(package: Package) -> bool:
    """Whether it runs here with no emulator. A CPU that stands in for a GPU is one."""
    api = package.manifest.architecture
    if hosting_of(package).way != "native":
        return False
    return api not in gpus.APIS or not gpus.find(api).facts.is_emulated


def checked_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in os.fsdecode(given):
        raise InputError(f"a {kiln.SUFFIX} file must be given by its path, not as {given!r:.60}")
    return Path(os.fsdecode(given))


def most_threads(given: Any) -> int:
    if given is None:
        return host.usable_cores()
    if not hasattr(given, "__index__") or operator.index(given) < 1:
        raise InputError(f"threads must be a whole number from 1 up, not {given!r}")
    return operator.index(given)
