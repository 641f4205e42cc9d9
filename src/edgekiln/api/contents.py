"""A model's bytes. A cached model needs only their digest, so a file is held only to compile."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from edgekiln.errors import ModelError

_HEAD_BYTES = 8


class Contents(NamedTuple):
    digest: str
    head: bytes
    """Enough to tell the format."""
    read: Callable[[], bytes]

    @staticmethod
    def of(data: bytes) -> Contents:
        return Contents(hashlib.sha256(data).hexdigest(), data[:_HEAD_BYTES], lambda: data)

    @staticmethod
    def at(path: Path) -> Contents:
        """All of the file is hashed every time, since its size and dates can hide a change."""
        with _blaming(path), path.open("rb") as file:
            if not file.seekable():  # A pipe can be read only once.
                return Contents.of(file.read())
            head, where = file.read(_HEAD_BYTES), path.absolute()
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()

        @cache
        def read() -> bytes:
            with _blaming(path):
                data = where.read_bytes()
                # Or the new model would be cached under the old one's digest.
                if Contents.of(data).digest != digest:
                    raise OSError("it changed while it was being read")
            return data

        return Contents(digest, head, read)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as fault:
        reason = getattr(fault, "strerror", None) or fault
        raise ModelError(f"cannot read the model {str(path)!r}: {reason}") from None
