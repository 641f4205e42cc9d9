"""Runs an AArch64 package on another machine, under QEMU.

Each run is a static executable of its own: the image, the weights and the inputs at fixed
addresses, and a few instructions that call the entry point and write out the results. So no cross
compiler or linker is needed.
"""

import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.errors import CompilerError
from edgekiln.package import Package, abi
from edgekiln.package.abi import Frame
from edgekiln.runtime.frames import empty_outputs, finished, symbol_words
from edgekiln.runtime.hosting import qemu
from edgekiln.runtime.signature import match_inputs

_BASE = 0x400000
_PAGE = 0x10000
_STAND_INS = {"neoverse-n2": "max"}  # For processors that older versions of QEMU lack.
_ELF_HEADER = struct.Struct("<4sBBB9xHHIQQQIHHH6x")
_SEGMENT = struct.Struct("<IIQQQQQQ")

# Followed by four words: the frame, the entry point, and the start and length of the results.
_START = struct.pack(
    "<12I",
    0x58000180,  # ldr x0, frame
    0x580001A9,  # ldr x9, entry
    0xD63F0120,  # blr x9
    0xAA0003F3,  # mov x19, x0
    0xD2800020,  # mov x0, #1 (standard output)
    0x58000161,  # ldr x1, start
    0x58000182,  # ldr x2, length
    0xD2800808,  # mov x8, #64 (write)
    0xD4000001,  # svc #0
    0xAA1303E0,  # mov x0, x19
    0xD2800BA8,  # mov x8, #93 (exit)
    0xD4000001,  # svc #0
)


class Emulator:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.manifest = package.manifest

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        m = self.manifest
        arrays, sizes = match_inputs(m.inputs, inputs)
        outputs = empty_outputs(m.outputs, sizes)
        memory = bytearray(_PAGE)

        def place(data: bytes, alignment: int = abi.ALIGNMENT) -> int:
            memory.extend(bytes(-len(memory) % alignment) + data)
            return _BASE + len(memory) - len(data)

        code = place(self.package.code, _PAGE)
        frame = [0] * Frame.TENSORS
        # On a page of its own, or QEMU would translate the code again after each store.
        frame[Frame.WEIGHTS] = place(self.package.weights.tobytes(), _PAGE)
        frame[Frame.ARENA] = place(b"\xff" * (m.arena_bytes + m.scratch_bytes))
        frame += [place(array.tobytes()) for array in arrays]
        start = place(b"")
        results = [place(bytes(array.nbytes)) for array in outputs.values()]
        frame += [*results, *symbol_words(m, sizes)]
        frame_address = place(np.array(frame, "<u8").tobytes())
        length = place(b"") - start
        words = frame_address, code + m.entry_points[abi.RUN], start, length
        header = _executable_header(len(memory)) + _START + struct.pack("<4Q", *words)
        memory[: len(header)] = header

        status, written = self._execute(memory, length)
        for array, address in zip(outputs.values(), results, strict=True):
            array[...] = np.ndarray(array.shape, array.dtype, written, address - start)
        frame = np.frombuffer(written, "<u8", len(frame), frame_address - start).tolist()
        return finished(m, status, frame, outputs)

    def _execute(self, program: bytearray, length: int) -> tuple[int, bytes]:
        import subprocess  # Slow to import, and native runs need neither.
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            path.write_bytes(program)
            path.chmod(0o700)
            target = self.manifest.target
            command = [str(qemu()), "-cpu", _STAND_INS.get(target, target), str(path)]
            done = subprocess.run(command, capture_output=True, check=False)
        if len(done.stdout) != length:
            message = done.stderr.decode(errors="replace").strip()
            raise CompilerError(f"the emulated run ended with status {done.returncode}: {message}")
        return done.returncode, done.stdout


def _executable_header(size: int) -> bytes:
    """A 64-bit, little-endian AArch64 executable that is one segment, starting right after this."""
    entry = _BASE + _ELF_HEADER.size + _SEGMENT.size
    sizes = _ELF_HEADER.size, _SEGMENT.size, 1
    header = _ELF_HEADER.pack(b"\x7fELF", 2, 1, 1, 2, 183, 1, entry, _ELF_HEADER.size, 0, 0, *sizes)
    return header + _SEGMENT.pack(1, 7, 0, _BASE, _BASE, size, size, _PAGE)
