"""Writes a library's files: all of them, or none."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from edgekiln import files, toolchain
from edgekiln.export.binaries import binaries
from edgekiln.export.building import PURPOSE
from edgekiln.export.header import header
from edgekiln.export.library import Footprint, Library, Model, prefixes
from edgekiln.export.sample import sample
from edgekiln.export.source import source
from edgekiln.export.spelling import MARK
from edgekiln.targets import Target


class Exported(NamedTuple):
    library: Library
    footprint: Footprint
    written: list[Path]
    kept: list[Path]
    """The user's own files, which have the names of the sample's."""


def check_folder(folder: Path, target: Target) -> None:
    """Refuse now what would otherwise fail only after the models are compiled."""
    if target.architecture != "c":
        toolchain.require(PURPOSE)
    files.check_folder(folder)


def library_files(
    folder: Path, name: str, target: Target, threads: int, models: Sequence[Model]
) -> tuple[Library, Footprint, dict[Path, bytes]]:
    """The header and the code, without a sample."""
    named = dict(zip(prefixes(name, [model.stem for model in models]), models, strict=True))
    # A package from another version may need other features than its target does now.
    requires = frozenset(feature for model in models for feature in model.manifest.requires)
    library = Library(name, replace(target, requires=requires), threads, named)
    code, footprint = source(library) if library.is_source else binaries(library)
    contents = {f"{name}.h": header(library, footprint).encode(), **code}
    return library, footprint, {folder / file: data for file, data in contents.items()}


def export(
    folder: Path, name: str, target: Target, threads: int, models: Sequence[Model]
) -> Exported:
    library, footprint, contents = library_files(folder, name, target, threads, models)
    extras = {folder / file: text.encode() for file, text in sample(library, footprint).items()}
    contents |= extras

    files.make_folder(folder)
    for path in contents:
        files.check_writable(path)
    kept = _users_own(extras)
    written = [path for path in contents if path not in kept]
    files.write_together({path: contents[path] for path in written})
    return Exported(library, footprint, written, kept)


def _users_own(paths: Iterable[Path]) -> list[Path]:
    own = []
    for path in paths:
        with suppress(FileNotFoundError):
            own += [path] * (MARK.encode() not in path.read_bytes())
    return own
