"""Reading a `.pdiparams` file: tensors one after another, whose names only the program knows."""

import math
import struct

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.errors import ModelError
from edgekiln.frontends.paddle import schema
from edgekiln.frontends.paddle.program import DTYPES, Declared, Program

_DAMAGED = "its .pdiparams file is damaged"
_FOREIGN = "its .pdiparams file belongs to another model"


def read(data: bytes | None, program: Program) -> dict[str, Array]:
    if data is None and program.stored:
        raise ModelError("its weights are missing: a .pdiparams file of the same name, beside it")
    file, arrays = _File(data or b""), {}
    for name in program.stored:
        found, expected = file.header(), program.declared[name]
        if not _fits(found, expected):
            raise ModelError(f"{_FOREIGN}: it has {found} where {name!r} is {expected}")
        if found.element_type not in DTYPES:
            raise ModelError(f"the weights {name!r} are of {found.element_type}, which is not read")
        dtype = DTYPES[found.element_type].numpy
        elements = file.take(math.prod(found.shape) * dtype.itemsize)
        arrays[name] = np.frombuffer(elements, dtype).reshape(found.shape)
    if file.rest:
        raise ModelError(f"{_FOREIGN}: it has more than the {len(arrays)} tensors of this one")
    return arrays


class _File:
    def __init__(self, data: bytes) -> None:
        self.rest = memoryview(data)

    def take(self, count: int) -> bytes:
        """A copy, since elements lie at any offset and NumPy is slow on unaligned ones."""
        if count > len(self.rest):
            raise ModelError("its .pdiparams file is cut short")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return bytes(taken)

    def numbers(self, form: str) -> tuple[int, ...]:
        return struct.unpack(form, self.take(struct.calcsize(form)))

    def header(self) -> Declared:
        version, levels = self.numbers("<IQ")
        if version or levels:  # Levels divide a batch into sequences, which weights never are.
            raise ModelError(_DAMAGED)
        version, length = self.numbers("<II")
        found = schema.declared(schema.decode("Tensor", self.take(length), _DAMAGED))
        if version or min(found.shape, default=0) < 0:
            raise ModelError(_DAMAGED)
        return found


def _fits(found: Declared, expected: Declared) -> bool:
    if 0 in expected.shape:  # A recurrent layer's room for dropout, which is saved as anything.
        return True
    pairs = zip(found.shape, expected.shape, strict=False)
    has_rank = len(found.shape) == len(expected.shape)
    has_shape = has_rank and all(size == dim or dim < 0 for size, dim in pairs)
    return has_shape and found.element_type == expected.element_type
