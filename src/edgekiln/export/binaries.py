"""Builds libNAME.a and libNAME.so: one object, with images and weights as read-only sections."""

from collections.abc import Mapping

from edgekiln import toolchain
from edgekiln.backends.cpu import elf
from edgekiln.backends.cpu.stack import stack_bytes
from edgekiln.errors import CompilerError
from edgekiln.export.building import PURPOSE, compiler, embedded, shared_options
from edgekiln.export.glue import glue
from edgekiln.export.header import header
from edgekiln.export.library import Footprint, Library
from edgekiln.package import abi

_GLUE_DEPTH = 3  # NAME_self_test, a model's own, and its run.
_RETURN_ADDRESS = 8


def binaries(library: Library) -> tuple[dict[str, bytes], Footprint]:
    """The files by name. Linking proves that no symbol is undefined, even where none is kept."""
    name, target = library.name, library.target
    compiled, glue_stack = _compile(library)
    if target.architecture == "riscv64":
        compiled = _without_attributes(compiled)
    files, archive, shared = {f"{name}.o": compiled}, f"lib{name}.a", f"lib{name}.so"
    archiving = "ar", "--format=gnu", "rcsD", archive, *files
    built = {archive: toolchain.build(PURPOSE, files, archiving, result=archive)}
    options = ["--entry=0"] if library.is_bare_metal else shared_options(target, shared)
    linking = "ld.lld", *options, *files, "-o", shared
    linked = toolchain.build(PURPOSE, files, linking, result=shared)
    built |= {} if library.is_bare_metal else {shared: linked}
    stack = glue_stack + _image_stack(library)
    return built, Footprint(stack + -stack % 16, *_flash(library, elf.Object(compiled)))


def _compile(library: Library) -> tuple[bytes, int]:
    """The object, and the stack that the glue takes."""
    start, rest, data = glue(library)
    images = {f"{prefix}_code": model.package.code for prefix, model in library.models.items()}
    declarations, sections, contents = embedded(library.target, images, data)
    entries = [
        library.fill("image.c", model=prefix, entry=model.manifest.entry_points[abi.RUN])
        for prefix, model in library.models.items()
    ]
    source = "\n".join([start, *declarations, *entries, rest])
    files = {f"{library.name}.h": header(library, Footprint(0, 0, 0)).encode()}

    def clang(text: str, more: Mapping[str, bytes], result: str) -> bytes:
        everything = {**files, **more, f"{library.name}.c": text.encode()}
        command = *compiler(library.target), "-fstack-usage"
        command += "-c", f"{library.name}.c", "-o", "glue.o"
        return toolchain.build(PURPOSE, everything, command, result=result)

    usage = clang(source, {}, "glue.su").decode().splitlines()
    frames = sorted(int(line.split("\t")[-2]) + _RETURN_ADDRESS for line in usage)
    depth = _GLUE_DEPTH - (len(library.models) == 1)
    return clang("\n".join([source, *sections]), contents, "glue.o"), sum(frames[-depth:])


def _without_attributes(compiled: bytes) -> bytes:
    """They name parts of RV64GC, such as Zaamo, that are newer than vendors' linkers."""
    files = {"in.o": compiled, "script": b"SECTIONS { /DISCARD/ : { *(.riscv.attributes) } }"}
    command = "ld.lld", "-r", "--discard-locals", "-T", "script", "in.o", "-o", "out.o"
    return toolchain.build(PURPOSE, files, command, result="out.o")


def _image_stack(library: Library) -> int:
    packages = [model.package for model in library.models.values()]
    return max(
        stack_bytes(x.manifest.architecture, x.code, x.manifest.functions, entry)
        for x in packages
        for entry in x.manifest.entry_points.values()
    )


def _flash(library: Library, compiled: elf.Object) -> tuple[int, int]:
    """All of it, with the most padding that a linker could add, and the self-test's share."""
    loaded = {i: section for i, section in enumerate(compiled.sections) if section.flags & 2}
    if any(section.is_writable and section.size for section in loaded.values()):
        raise CompilerError("the library has mutable data")
    tests = tuple(f"{prefix}_self_test" for prefix in (library.name, *library.models))
    theirs = {symbol.section for symbol in compiled.symbols if symbol.name.startswith(tests)}
    total = sum(section.size + max(section.alignment, 1) - 1 for section in loaded.values())
    return total, sum(loaded[i].size for i in theirs & loaded.keys())
