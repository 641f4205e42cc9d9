"""Keeping what can be read only once, without keeping it in memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from edgekiln.errors import InputError

_T = TypeVar("_T")


class Spool(Generic[_T]):
    """Items in a temporary file, which has no name and so is ours alone."""

    def __init__(self, items: Iterable[_T]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts: list[int] = []
        for item in items:
            self._starts.append(self._file.tell())
            try:
                pickle.dump(item, self._file)
            except OSError as fault:
                raise InputError(
                    f"cannot keep sample {len(self._starts)} in {tempfile.gettempdir()}: "
                    f"{fault.strerror}; an iterable is read to its end, so give a shorter one"
                ) from None

    def __iter__(self) -> Iterator[_T]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
