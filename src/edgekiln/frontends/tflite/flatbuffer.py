"""Reading FlatBuffers and FlexBuffers that may be damaged.

The generated readers trust every offset and length. These check each against the file.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import require


def unpack(data: bytes, code: str, position: int) -> Any:
    """The little-endian scalar at `position`, whose type is a `struct` code."""
    require(0 <= position <= len(data) - struct.calcsize(f"<{code}"), "an offset is out of bounds")
    return struct.unpack_from(f"<{code}", data, position)[0]


class Reader:
    """One file. Tables may share their children, so the total of what is decoded is limited."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._allowance = 4 * len(data)

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def follow(self, position: int) -> int:
        return position + int(unpack(self.data, "I", position))

    def view(self, code: str, position: int, count: int) -> Array:
        dtype = np.dtype(f"<{code}")
        require(position + count * dtype.itemsize <= len(self.data), "a list is out of bounds")
        return np.frombuffer(self.data, dtype, count, position)

    def spend(self, count: int) -> None:
        self._allowance -= count
        require(self._allowance >= 0, "its tables describe more than the file can hold")


class Table:
    """Fields go by their slot, which is their position in the schema."""

    def __init__(self, reader: Reader, position: int) -> None:
        self._reader, self._position = reader, position
        vtable = position - unpack(reader.data, "i", position)
        count = max(unpack(reader.data, "H", vtable) // 2 - 2, 0)
        reader.spend(count + 1)
        offsets = reader.view("H", vtable + 4, count).tolist()
        self._fields = {slot: position + offset for slot, offset in enumerate(offsets) if offset}

    @property
    def slots(self) -> set[int]:
        """Those that are present."""
        return set(self._fields)

    def scalar(self, slot: int, code: str, default: float = 0) -> Any:
        if slot not in self._fields:
            return default
        return unpack(self._reader.data, code, self._fields[slot])

    def table(self, slot: int) -> Table | None:
        if slot not in self._fields:
            return None
        return Table(self._reader, self._reader.follow(self._fields[slot]))

    def array(self, slot: int, code: str) -> Array:
        """A view of a list of scalars. An absent list is empty."""
        return self._reader.view(code, *self._extent(slot))

    def numbers(self, slot: int, code: str = "i") -> tuple[Any, ...]:
        array = self.array(slot, code)
        self._reader.spend(len(array))
        return tuple(array.tolist())

    def text(self, slot: int) -> str:
        return bytes(self.numbers(slot, "B")).decode(errors="replace")

    def tables(self, slot: int) -> list[Table]:
        start, _ = self._extent(slot)
        offsets = enumerate(self.numbers(slot, "I"))
        return [Table(self._reader, start + 4 * i + offset) for i, offset in offsets]

    def _extent(self, slot: int) -> tuple[int, int]:
        if slot not in self._fields:
            return 0, 0
        start = self._reader.follow(self._fields[slot])
        return start + 4, unpack(self._reader.data, "I", start)


_FLEX_MAP = 9
_FLEX_MOST_KEYS = 256
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_FLEX_NUMBERS = {
    1: {1: "b", 2: "h", 4: "i", 8: "q"},
    2: _UNSIGNED,
    3: {4: "f", 8: "d"},
    26: _UNSIGNED,  # A bool.
}


def flex_map(data: bytes) -> dict[str, float | None]:
    """A FlexBuffer that maps names to numbers. Values of other kinds are given as None."""

    def read(position: int, width: int, codes: dict[int, str] = _UNSIGNED) -> Any:
        require(width in codes, "its options are damaged")
        return unpack(data, codes[width], position)

    def follow(position: int, width: int) -> int:
        return position - int(read(position, width))

    packed_type, root_width = read(len(data) - 2, 1), read(len(data) - 1, 1)
    require(packed_type >> 2 == _FLEX_MAP, "its options are not a map")
    values, width = follow(len(data) - 2 - root_width, root_width), 1 << (packed_type & 3)
    keys, key_width = follow(values - 3 * width, width), read(values - 2 * width, width)
    count = read(values - width, width)
    require(count <= _FLEX_MOST_KEYS, "its options are damaged")
    found = {}
    for i in range(count):
        start = follow(keys + i * key_width, key_width)
        key = data[start : data.find(0, start)].decode(errors="replace")
        codes = _FLEX_NUMBERS.get(read(values + count * width + i, 1) >> 2)
        found[key] = read(values + i * width, width, codes) if codes else None
    return found
