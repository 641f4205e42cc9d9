"""Arrays in .npy and .npz files, read one row at a time, and the samples that arrays hold."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.lib import format as npy

from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.frontends.model import DeclaredInput
from edgekiln.runtime.signature import describe_shape

SUFFIXES = {".npy", ".npz"}

_BATCH = re.compile(r"1|n|b|bs|none|unk_*\d*|.*batch.*", re.IGNORECASE)


class Stored:
    """An array of which only the header has been read. Iterating reads its rows."""

    def __init__(self, file: IO[bytes]) -> None:
        is_first = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        self.shape, self._is_fortran, self.dtype = header(file)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        self._file = file

    def whole(self) -> Array:
        return self._read(self.shape[::-1]).T if self._is_fortran else self._read(self.shape)

    def __iter__(self) -> Iterator[Array]:
        if self._is_fortran:  # Every row is spread over the whole file.
            return iter(self.whole())
        return (self._read(self.shape[1:]) for _ in range(self.shape[0]))

    def _read(self, shape: Sequence[int]) -> Array:
        with _damage():
            data = self._file.read(size := math.prod(shape) * self.dtype.itemsize)
            if len(data) < size:
                raise ValueError("it is cut short")
            return np.frombuffer(data, self.dtype).reshape(shape)


Arrays: TypeAlias = Mapping[str, Array | Stored]


@contextmanager
def opened(path: Path) -> Iterator[Arrays]:
    """A file's arrays by name. That of a .npy file is empty."""
    with ExitStack() as stack:
        with _damage():
            file = stack.enter_context(path.open("rb"))
            if (start := file.peek(8)).startswith(npy.MAGIC_PREFIX):
                arrays = {"": Stored(file)}
            elif start.startswith(b"PK"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                arrays = {
                    name.removesuffix(".npy"): Stored(stack.enter_context(archive.open(name)))
                    for name in archive.namelist()
                }
            else:
                raise ValueError("it is neither a .npy nor a .npz file")
        yield arrays


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except Exception as fault:  # It surfaces from zipfile, zlib, tokenize, ast and NumPy.
        reason = str(getattr(fault, "strerror", None) or fault).partition("\n")[0]
        raise InputError(reason or "it is damaged") from None


def whole(array: Array | Stored) -> Array:
    return array.whole() if isinstance(array, Stored) else array


def matched(arrays: Arrays, inputs: Sequence[DeclaredInput]) -> Arrays:
    """By the inputs' names. Others, such as labels, are left out, and a lone one needs no name."""
    if len(arrays) == len(inputs) == 1:
        arrays = {inputs[0].name: next(iter(arrays.values()))}
    for x in inputs:
        if x.name not in arrays:
            wanted = ", ".join(repr(x.name) for x in inputs)
            found = ", ".join(repr(name) for name in arrays if name) or "no named arrays"
            raise InputError(f"the model needs arrays called {wanted}, but it holds {found}")
        if (dtype := arrays[x.name].dtype) != x.dtype.numpy:
            raise InputError(f"input {x.name!r} must be {x.dtype.numpy}, not {dtype}")
    return {x.name: arrays[x.name] for x in inputs}


def split(
    arrays: Arrays, inputs: Sequence[DeclaredInput]
) -> Iterator[tuple[int | None, dict[str, Array]]]:
    """The samples in `matched` arrays, each with its row if they are a stack."""
    shapes = {x: arrays[x.name].shape for x in inputs}
    rows = _as_sample({x: shape[1:] for x, shape in shapes.items() if shape})
    alone, counts = _as_sample(shapes), {shape[:1] for shape in shapes.values()}
    is_stack = len(rows) == len(inputs) and len(counts) == 1
    if len(alone) == len(inputs) and (counts == {(1,)} or not is_stack):
        yield None, {name: whole(arrays[name]).reshape(shape) for name, shape in alone.items()}
    elif is_stack:
        for number, parts in enumerate(zip(*arrays.values(), strict=True)):
            pairs = zip(rows, parts, strict=True)
            yield number, {name: np.asarray(part).reshape(rows[name]) for name, part in pairs}
    else:
        x = next(x for x in inputs if x.name not in alone)
        raise InputError(
            f"input {x.name!r} must have shape {describe_shape(x.shape or ())}, not {shapes[x]}; "
            "a stack has one sample in each row, and as many rows for every input"
        )


def _as_sample(shapes: Mapping[DeclaredInput, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """Those that the model takes, with a batch axis added where it is missing."""
    fitting = {}
    for x, shape in shapes.items():
        declared = shape if x.shape is None else x.shape
        if len(shape) == len(declared) - 1 > 0 and _has_batch_axis(declared):
            shape = (1, *shape)
        pairs = zip(declared, shape, strict=False)
        if len(shape) == len(declared) and all(a == b for a, b in pairs if isinstance(a, int)):
            fitting[x.name] = shape
    return fitting


def _has_batch_axis(shape: Sequence[object]) -> bool:
    """An open first axis may also be a length or a height, which must not be cut up."""
    return len(shape) >= 4 or bool(_BATCH.fullmatch(str(shape[0])))
