"""Writing the files that the user asked for."""

import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from numpy.lib import format as npy

from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.files import atomic_write


def check_writable(path: Path) -> None:
    """Refuse now what would otherwise fail only after the work is done."""
    with _blaming(path):
        # Moving a file into place would destroy a device or a pipe, not write to it.
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        tempfile.TemporaryFile(dir=_followed(path).parent).close()


def make_folder(path: Path) -> None:
    with _blaming(path):
        path.mkdir(parents=True, exist_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with _blaming(path), atomic_write(_followed(path)) as file:
        yield file


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """`numpy.savez` takes names as keywords, and would mistake some for its own parameters."""
    if unfit := [name for name in arrays if "\0" in name]:
        raise InputError(f"a .npz file cannot hold an array called {unfit[0]!r}")
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def _followed(path: Path) -> Path:
    """A symbolic link is written through, not replaced."""
    return Path(os.path.realpath(path))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise InputError(f"cannot write {str(path)!r}: {fault.strerror or fault}") from None
