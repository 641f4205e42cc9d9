"""Turns ELF objects into a flat image that runs at any page boundary."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from edgekiln.errors import CompilerError

_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_WRITABLE, _LOADED = 1, 2
_X86_64, _AARCH64 = 62, 183
_FUNCTION = 2
_PAGE_BITS = 12


class Image(NamedTuple):
    code: bytes
    functions: dict[str, int]


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def _relative_32(word: int, target: int, place: int) -> int:
    return _field(word, 0, 32, target - place)


def _branch(word: int, target: int, place: int) -> int:
    return _field(word, 0, 26, (target - place) >> 2)


def _page(word: int, target: int, place: int) -> int:
    pages = (target >> _PAGE_BITS) - (place >> _PAGE_BITS)
    return _field(_field(word, 29, 2, pages), 5, 19, pages >> 2)


def _within_page(scale: int, word: int, target: int, place: int) -> int:
    return _field(word, 10, 12, target % (1 << _PAGE_BITS) >> scale)


def _field(word: int, shift: int, bits: int, value: int) -> int:
    mask = ((1 << bits) - 1) << shift
    return word & ~mask | value << shift & mask


# By machine and relocation type. All are relative to the place, so none is left for load time.
_PATCHES: dict[tuple[int, int], Callable[[int, int, int], int]] = {
    (_X86_64, 2): _relative_32,  # PC32
    (_X86_64, 4): _relative_32,  # PLT32
    (_AARCH64, 261): _relative_32,  # PREL32
    (_AARCH64, 275): _page,  # ADR_PREL_PG_HI21
    (_AARCH64, 277): partial(_within_page, 0),  # ADD_ABS_LO12_NC
    (_AARCH64, 278): partial(_within_page, 0),  # LDST8_ABS_LO12_NC, and its wider kin
    (_AARCH64, 284): partial(_within_page, 1),
    (_AARCH64, 285): partial(_within_page, 2),
    (_AARCH64, 286): partial(_within_page, 3),
    (_AARCH64, 299): partial(_within_page, 4),
    (_AARCH64, 282): _branch,  # JUMP26
    (_AARCH64, 283): _branch,  # CALL26
}


def link(objects: Sequence[bytes]) -> Image:
    image = bytearray()
    placed = [_Object(elf, image) for elf in objects]
    functions = {name: at for each in placed for name, at in each.functions.items()}
    for each in placed:
        for place, kind, symbol, addend in each.relocations():
            if isinstance(symbol, str) and symbol not in functions:
                raise CompilerError(f"the generated code calls {symbol}, but must stand alone")
            if (patch := _PATCHES.get((each.machine, kind))) is None:
                raise CompilerError(f"the generated code needs relocation {kind}")
            target = (functions[symbol] if isinstance(symbol, str) else symbol) + addend
            (word,) = struct.unpack_from("<I", image, place)
            struct.pack_into("<I", image, place, patch(word, target, place))
    return Image(bytes(image), functions)


class _Object:
    """An ELF object, whose code and constants it appends to `image`."""

    def __init__(self, elf: bytes, image: bytearray) -> None:
        self._elf = elf
        self.machine, table, count = struct.unpack_from("<18xH20xQ12xH", elf)
        headers = struct.iter_unpack("<IIQQQQIIQQ", elf[table : table + 64 * count])
        self._sections = [_Section(*header) for header in headers]
        self._starts = {}
        for number, section in enumerate(self._sections):
            if section.flags & _LOADED and section.size:
                if section.flags & _WRITABLE:
                    raise CompilerError("the generated code has mutable data")
                image += bytes(-len(image) % max(section.alignment, 1))
                self._starts[number] = len(image)
                image += self._contents(section)

        self.functions: dict[str, int] = {}
        self._symbols: list[int | str] = []
        """Each one's place in the image, or its name if another object must define it."""
        symbols = next(section for section in self._sections if section.kind == _SYMBOL_TABLE)
        strings = self._contents(self._sections[symbols.link])
        for start, info, home, value in struct.iter_unpack("<IBxHQ8x", self._contents(symbols)):
            name, place = (
                strings[start : strings.index(0, start)].decode(),
                self._starts.get(home, 0) + value,
            )
            self._symbols.append(place if home else name)
            if home and info & 0xF == _FUNCTION:
                self.functions[name] = place

    def relocations(self) -> Iterator[tuple[int, int, int | str, int]]:
        """Each one's place, type, symbol and addend."""
        for section in self._sections:
            if section.kind == _RELOCATIONS and section.info in self._starts:
                entries = struct.iter_unpack("<QIIq", self._contents(section))
                for offset, kind, symbol, addend in entries:
                    yield self._starts[section.info] + offset, kind, self._symbols[symbol], addend

    def _contents(self, section: _Section) -> bytes:
        return self._elf[section.offset : section.offset + section.size]
