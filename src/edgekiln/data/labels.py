"""The class of each sample, from a table, an array, or the names of folders."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar

import numpy as np

from edgekiln.data import arrays
from edgekiln.errors import InputError
from edgekiln.files import read_text
from edgekiln.forms import separators

_T = TypeVar("_T")

_NUMBER = re.compile(r"[0-9]{1,9}([.,][0-9]*)?([eE]\+?0?[0-8])?")  # NumPy saves 3 as 3.0e+00.
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,]000")
_CLASS_HEADING = re.compile("label|class|target|categor", re.IGNORECASE)
_FILE_HEADING = re.compile("file|path|image|img", re.IGNORECASE)


class ByName(Generic[_T]):
    """Entries under file names, which may have more or fewer folders, or lack the extension."""

    def __init__(self, entries: Iterable[tuple[str, _T]], where: Path) -> None:
        self._where = str(where)
        self._entries: dict[str, list[tuple[tuple[str, ...], _T]]] = defaultdict(list)
        for name, value in entries:
            path = _path(name)
            self._entries[path.name].append((path.parent.parts[::-1], value))

    def __getitem__(self, name: str) -> _T:
        path = _path(name)
        folders = path.parent.parts[::-1]
        entries = self._entries.get(path.name) or self._entries.get(path.stem, [])
        found = {value for parts, value in entries if parts == folders} or {
            value for parts, value in entries if parts[: len(folders)] == folders[: len(parts)]
        }
        if len(found) != 1:
            count = "conflicting labels" if found else "no label"
            raise InputError(f"{self._where!r} has {count} for {name!r}")
        return found.pop()


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def read_classes(labels: object, names: Sequence[str]) -> list[int]:
    """For each named sample. `labels` is a file, a folder of classes, or a sequence of indices."""
    if not isinstance(labels, Path):
        return _in_order(labels, names, "the list of labels")
    if labels.is_dir():
        return list(map(_folder_class, names))
    if labels.suffix.lower() in arrays.SUFFIXES:
        return _in_order(_stored(labels), names, repr(str(labels)))
    rows = _table(labels)
    if not any(name for name, _ in rows):
        return _in_order([index for _, index in rows], names, repr(str(labels)))
    by_name = ByName(rows, labels)
    return [by_name[name] for name in names]


def _folder_class(name: str) -> int:
    if not (found := re.search(r"(?:^|/)([0-9]{1,9})/", name)):
        raise InputError(f"{name!r} has no label: it is not in a folder named by its class's index")
    return int(found[1])


def _stored(path: Path) -> object:
    try:
        with arrays.opened(path) as found:
            names = [name for name in found if len(found) == 1 or _CLASS_HEADING.match(name)]
            if len(names) != 1:
                raise InputError("it must hold one array, or one called 'labels'")
            return arrays.whole(found[names[0]])
    except InputError as fault:
        raise InputError(f"cannot read the labels {str(path)!r}: {fault}") from None


def _in_order(given: object, names: Sequence[str], what: str) -> list[int]:
    try:
        labels = np.asarray(given)
    except ValueError:  # Rows of different lengths.
        labels = np.array(None)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    is_numeric = labels.ndim == 1 and labels.dtype.kind in "iuf" and np.isfinite(labels).all()
    if not is_numeric or (labels < 0).any() or (labels % 1).any():
        raise InputError(f"{what} must hold one class index, from 0, for each sample")
    if len(labels) != len(names):
        missing = f", so {names[len(labels)]!r} has none" if len(labels) < len(names) else ""
        raise InputError(f"{what} has {len(labels)} labels for {len(names)} samples{missing}")
    return list(map(int, labels))


def _table(path: Path) -> list[tuple[str, int]]:
    """Each row's file name, which is empty if the rows are only indices, and its class."""
    lines = [line.strip(" ") for line in read_text(path, "labels").split("\n")]
    rows = [(n, line) for n, line in enumerate(lines, 1) if line.strip(",;|\t ") and line[0] != "#"]
    separator = separators.guess((line for _, line in rows), "\t;,|", " ")
    heading: list[str] = []
    found = []
    for number, line in rows:
        cells = _cells(line, separator)
        if entry := _entry(cells, heading):
            found.append(entry)
        elif not found and not any(map(_NUMBER.fullmatch, cells)):
            heading = cells
        else:
            raise InputError(
                f"line {number} of {str(path)!r} must give a file name and one class index, "
                f"as in `cat.jpg,281`, not {line[:80]!r}; if there are more columns, head the "
                "right ones `file` and `label`"
            )
    if not found:
        raise InputError(f"{str(path)!r} has no line with a class index, such as `cat.jpg,281`")
    return found


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('" ') for cell in line.rsplit(None, 1)]
    cells = next(
        csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    )
    return [cell.strip() for cell in cells]


def _entry(cells: list[str], heading: list[str]) -> tuple[str, int] | None:
    """Headings choose among the columns only where there is a choice."""

    def headed(columns: list[int], pattern: re.Pattern[str]) -> list[int]:
        return [i for i in columns if i < len(heading) and pattern.search(heading[i])] or columns

    filled = [i for i, cell in enumerate(cells) if cell]
    numbers = headed([i for i in filled if _NUMBER.fullmatch(cells[i])], _CLASS_HEADING)
    numbers = numbers[1:] if numbers == filled and len(filled) == 2 else numbers
    if len(numbers) != 1:
        return None
    others = headed([i for i in filled if i not in numbers], _FILE_HEADING)
    index = float((cell := cells[numbers[0]]).replace(",", "."))
    if index % 1 or _MAYBE_THOUSANDS.fullmatch(cell):
        return None
    return cells[others[0]] if others else "", int(index)
