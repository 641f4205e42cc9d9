"""How C is compiled and linked around code images and weights, with no C library at hand."""

from collections.abc import Mapping
from typing import NamedTuple

from edgekiln import toolchain
from edgekiln.export.spelling import fill, string
from edgekiln.package import abi
from edgekiln.targets import Target

PURPOSE = "exporting a library"

_FLAGS = (
    "-std=c99 -Os -Wall -Werror -ffreestanding -fno-builtin -fno-stack-protector -fno-jump-tables "
    "-fno-unwind-tables -fno-asynchronous-unwind-tables -fno-addrsig -ffunction-sections "
    "-fdata-sections -nostdinc"
)
# The glue must run on any CPU of the family, if only to say that it is the wrong one.
_BASELINES = {
    "x86_64": "-fPIC -fno-semantic-interposition",
    "aarch64": "-fPIC -fno-semantic-interposition -mgeneral-regs-only -mno-outline-atomics",
    "riscv64": "-fPIC -fno-semantic-interposition -march=rv64gc -mabi=lp64d -mno-relax",
    "thumb": "-mcpu=cortex-m3 -mfloat-abi=soft",
}
_CODE_ALIGNMENTS = {"aarch64": 4096}  # ADRP counts in pages.
_ANDROID_PAGE = 16384


class Embedded(NamedTuple):
    declarations: list[str]
    sections: list[str]
    """The C that defines the symbols, from the `files`."""
    files: dict[str, bytes]


def compiler(target: Target) -> tuple[str, ...]:
    headers = toolchain.require(PURPOSE).with_name("lib") / "include"
    options = *_FLAGS.split(), *_BASELINES[target.architecture].split()
    return "clang", f"--target={target.triple}", *options, "-isystem", str(headers)


def shared_options(target: Target, soname: str) -> list[str]:
    options = ["-shared", "--no-undefined", "-Bsymbolic", f"-soname={soname}"]
    return options + ["-z", f"max-page-size={_ANDROID_PAGE}"] * (target.system == "android")


def embedded(target: Target, images: Mapping[str, bytes], data: Mapping[str, bytes]) -> Embedded:
    """Each becomes a hidden symbol of its name, in a read-only section of its own."""
    blobs = {**images, **data}
    declarations = [
        f'extern const unsigned char {symbol}[] __attribute__((visibility("hidden")));'
        for symbol in blobs
    ]
    alignment = _CODE_ALIGNMENTS.get(target.architecture, abi.ALIGNMENT)
    sections = [_section(symbol, ".text", "ax", alignment) for symbol in images]
    sections += [_section(symbol, ".rodata", "a", abi.ALIGNMENT) for symbol in data]
    return Embedded(declarations, sections, {f"{x}.bin": blob for x, blob in blobs.items()})


def _section(symbol: str, section: str, flags: str, alignment: int) -> str:
    fields = {"symbol": symbol, "section": section, "flags": flags, "alignment": alignment}
    return f"__asm__({string(fill('blob.s', fields))});"
