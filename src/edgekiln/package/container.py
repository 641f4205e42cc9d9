"""A compiled model in memory and in a file.

A file is a header, the manifest as JSON, the code and the weights. The header holds a magic
string, the format's version, a CRC-32 of all that follows it, and the three lengths.
"""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.errors import ModelError, TargetError
from edgekiln.files import atomic_write
from edgekiln.package import abi
from edgekiln.package.manifest import Manifest

_HEADER = struct.Struct("<8sIIQQQ")
_MAGIC = b"edgekiln"
_FORMAT = 1
_HUGE_PAGE = 2 << 20


def allocate(size: int) -> Array:
    """Aligned, zeroed bytes. Large blocks lie on whole huge pages, which NumPy asks Linux for."""
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE // 4 else abi.ALIGNMENT
    try:
        block = np.zeros(size + 2 * alignment, np.uint8)
    except MemoryError:
        raise TargetError(f"the model needs {size:,} bytes, more than this machine gives") from None
    start = -block.ctypes.data % alignment
    return block[start : start + size]


@dataclass(frozen=True)
class Package:
    manifest: Manifest
    code: bytes
    weights: Array
    """Bytes from `allocate`."""

    def write(self, path: Path) -> None:
        parts = self.manifest.to_json().encode(), self.code, self.weights.data
        with atomic_write(path) as file:
            file.write(_HEADER.pack(_MAGIC, _FORMAT, _checksum(*parts), *map(len, parts)))
            file.writelines(parts)

    @staticmethod
    def read(path: Path) -> Package:
        """Raises OSError, or ModelError if any byte differs from what was written."""
        damaged = ModelError(f"{path} is damaged, or is not a package of this version")
        with path.open("rb") as file:
            header = file.read(_HEADER.size).ljust(_HEADER.size)
            magic, version, checksum, *lengths = _HEADER.unpack(header)
            size = file.seek(0, 2) - file.seek(_HEADER.size)
            if (magic, version, sum(lengths)) != (_MAGIC, _FORMAT, size):
                raise damaged
            text, code, weights = file.read(lengths[0]), file.read(lengths[1]), allocate(lengths[2])
            file.readinto(weights.data)
        if _checksum(text, code, weights.data) != checksum:
            raise damaged
        return Package(Manifest.from_json(text.decode()), code, weights)


def _checksum(*parts: bytes | memoryview) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, zlib.crc32(len(part).to_bytes(8, "little"), checksum))
    return checksum
