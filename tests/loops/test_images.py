"""What a code image may and may not contain."""

import re

import pytest

from edgekiln import compiler, targets
from edgekiln.backends.cpu import native
from edgekiln.backends.cpu.link import link
from edgekiln.errors import CompilerError
from edgekiln.package import abi

EACH_ARCHITECTURE = pytest.mark.parametrize("name", ["x86-avx2", "cortex-a53"])

ATOMIC_INSTRUCTION = re.compile(r"^\s*(lock|xchgq|mfence|lda?xr|stl?xr|ldar|stlr|dmb)\b", re.M)


@EACH_ARCHITECTURE
@pytest.mark.parametrize(
    ("declaration", "body", "message"),
    [
        ("declare i64 @labs(i64)", "call i64 @labs(i64 %x)", "calls labs"),
        ("@count = internal global i64 1", "load volatile i64, ptr @count", "mutable data"),
    ],
)
def test_the_linker_refuses_code_that_cannot_stand_alone(name, declaration, body, message):
    text = f"{declaration}\ndefine i64 @f(i64 %x) {{\n  %y = {body}\n  ret i64 %y\n}}"
    elf = native.object_code(text, targets.find(name))
    with pytest.raises(CompilerError, match=message):
        link([elf])


@EACH_ARCHITECTURE
@pytest.mark.parametrize("threads", [1, 2])
def test_only_threaded_images_have_atomics_and_workers(sketch, name, threads):
    sketch.keep(sketch.map("exp", sketch.data(1 << 20)))
    program = compiler.compile_graph(sketch.graph(), targets.find(name), threads)
    assert bool(ATOMIC_INSTRUCTION.search(program.assembly())) == (threads > 1)
    assert (abi.WORK in program.package.manifest.entry_points) == (threads > 1)
