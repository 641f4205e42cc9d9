"""A model's bytes. A cached model needs only their digest, so a file is held only to compile."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from edgekiln import host
from edgekiln.errors import ModelError

_HEAD_BYTES = 32
_BLOCK_BYTES = 8 << 20
_READ_BYTES = 256 << 10


class Contents(NamedTuple):
    digest: str
    head: bytes
    """Enough to tell the format."""
    read: Callable[[], bytes]

    def __reduce__(self) -> tuple[object, ...]:
        return Contents.of, (self.read(),)

    @staticmethod
    def of(data: bytes) -> Contents:
        digest = _digest(len(data), lambda count, start: data[start : start + count])
        return Contents(digest, data[:_HEAD_BYTES], lambda: data)

    @staticmethod
    def at(path: Path) -> Contents:
        """All of the file is hashed every time, since its size and dates can hide a change."""
        with _blaming(path), path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if not (size and file.seekable() and hasattr(os, "pread")):  # Such as a pipe.
                return Contents.of(file.read())
            head, where = file.read(_HEAD_BYTES), path.absolute()
            digest = _digest(size, partial(os.pread, file.fileno()))

        @cache
        def read() -> bytes:
            with _blaming(path):
                data = where.read_bytes()
                # Or the new model would be cached under the old one's digest.
                if Contents.of(data).digest != digest:
                    raise OSError("it changed while it was being read")
            return data

        return Contents(digest, head, read)


def _digest(size: int, read: Callable[[int, int], bytes]) -> str:
    """The SHA-256 of its blocks' SHA-256s, so that all cores can share the work."""

    def of_block(first: int) -> bytes:
        digest = hashlib.sha256()
        for start in range(first, min(first + _BLOCK_BYTES, size), _READ_BYTES):
            digest.update(read(_READ_BYTES, start))
        return digest.digest()

    blocks = range(0, size, _BLOCK_BYTES)
    if len(blocks) >= 4:  # Fewer would not pay for the import.
        from concurrent.futures import ThreadPoolExecutor

        # The system may refuse a thread.
        with suppress(RuntimeError), ThreadPoolExecutor(host.usable_cores()) as pool:
            return hashlib.sha256(b"".join(pool.map(of_block, blocks))).hexdigest()
    return hashlib.sha256(b"".join(map(of_block, blocks))).hexdigest()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as fault:
        reason = getattr(fault, "strerror", None) or fault
        raise ModelError(f"cannot read the model {str(path)!r}: {reason}") from None
