"""Finding the files in a folder that are meant as data."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from edgekiln.errors import InputError

_THUMBNAIL_FOLDERS = {"@eaDir", "__MACOSX"}


def files_under(folder: Path) -> list[Path]:
    """At any depth, and not hidden. The order is the same everywhere, with 2 before 10."""
    try:
        return list(_walk(folder, ()))
    except OSError as fault:
        raise InputError(f"cannot read {str(fault.filename)!r}: {fault.strerror}") from None


def _walk(folder: Path, ancestors: tuple[str, ...]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in ancestors:  # A link that leads back up.
        return
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name.startswith(".") or path.name in _THUMBNAIL_FOLDERS:
            continue
        yield from _walk(path, (*ancestors, real)) if path.is_dir() else [path]


def _natural(path: Path) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]+)", path.name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name
