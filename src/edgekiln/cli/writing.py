"""Writing a run's outputs."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from numpy.lib import format as npy

from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.files import writing


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """`numpy.savez` takes names as keywords, and would mistake some for its own parameters."""
    if unfit := [name for name in arrays if "\0" in name]:
        raise InputError(f"a .npz file cannot hold an array called {unfit[0]!r}")
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
