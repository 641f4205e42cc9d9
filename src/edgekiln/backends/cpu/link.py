"""Turns one ELF object into a flat image that runs at any page boundary."""

import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from edgekiln.errors import CompilerError

_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_WRITABLE, _LOADED = 1, 2
_X86_64, _AARCH64 = 62, 183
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


def link(elf: bytes) -> Image:
    machine, table, count = struct.unpack_from("<18xH20xQ12xH", elf)
    sections = [
        _Section(*struct.unpack_from("<IIQQQQIIQQ", elf, table + 64 * i)) for i in range(count)
    ]

    def contents(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    image, starts = bytearray(), {}
    for number, section in enumerate(sections):
        if section.flags & _LOADED and section.size:
            if section.flags & _WRITABLE:
                raise CompilerError("the generated code has mutable data")
            image += bytes(-len(image) % max(section.alignment, 1))
            starts[number] = len(image)
            image += contents(section)

    symbol_table = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    strings = contents(sections[symbol_table.link])
    addresses, functions = [], {}
    for name_start, info, home, value in struct.iter_unpack("<IBxHQ8x", contents(symbol_table)):
        name = strings[name_start : strings.index(0, name_start)].decode()
        if name and home == 0:
            raise CompilerError(f"the generated code calls {name}, but must stand alone")
        addresses.append(starts.get(home, 0) + value)
        if info & 0xF == 2:
            functions[name] = addresses[-1]

    for section in sections:
        if section.kind == _RELOCATIONS and section.info in starts:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
                if (patch := _PATCHES.get((machine, kind))) is None:
                    raise CompilerError(f"the generated code needs relocation {kind}")
                place = starts[section.info] + offset
                (word,) = struct.unpack_from("<I", image, place)
                struct.pack_into("<I", image, place, patch(word, addresses[symbol] + addend, place))
    return Image(bytes(image), functions)
