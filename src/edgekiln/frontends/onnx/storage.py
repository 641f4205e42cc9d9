"""Stored tensors, inside the model or in files beside it, as read-only arrays."""

import os
from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto

from edgekiln.dtypes import Array, DType
from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.refusal import Unsupported
from edgekiln.ir import TensorType, require

Fetch = Callable[[str], object]
"""Brings a file, given by its path from the model's folder, into that folder."""

_DTYPES: dict[int, DType] = {
    TensorProto.FLOAT16: DType.f16,
    TensorProto.FLOAT: DType.f32,
    TensorProto.DOUBLE: DType.f64,
    TensorProto.INT8: DType.i8,
    TensorProto.INT16: DType.i16,
    TensorProto.INT32: DType.i32,
    TensorProto.INT64: DType.i64,
    TensorProto.UINT8: DType.u8,
    TensorProto.UINT16: DType.u16,
    TensorProto.UINT32: DType.u32,
    TensorProto.UINT64: DType.u64,
    TensorProto.BOOL: DType.bool,
}

_LISTS: dict[DType, tuple[str, type]] = {
    DType.f32: ("float_data", np.float32),
    DType.f64: ("double_data", np.float64),
    DType.i64: ("int64_data", np.int64),
    DType.u32: ("uint64_data", np.uint64),
    DType.u64: ("uint64_data", np.uint64),
}
"""The field that lists the elements, when they are not raw bytes. Other types use `int32_data`."""


def element_type(code: int) -> DType:
    if code in _DTYPES:
        return _DTYPES[code]
    require(code and code in TensorProto.DataType.values(), f"there is no element type {code}")
    raise Unsupported(f"{TensorProto.DataType.Name(code).lower()} tensors are not supported")


class Region(NamedTuple):
    """Where an external tensor's bytes lie."""

    location: str
    path: Path
    offset: int
    length: int | None


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def locate(tensor: TensorProto, folder: Path | None, fetch: Fetch | None = None) -> Region:
    """Find an external tensor, and check that its file holds all of it."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")

    def fault(problem: str) -> ModelError:
        return ModelError(f"tensor {tensor.name!r} is stored in {location!r}, {problem}")

    if not _stays_inside(location):
        raise fault("which is not a path inside the model's folder")
    if folder is None:
        raise fault("so the model must be loaded from its folder, not from bytes")
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries["length"]) if "length" in entries else None
    except ValueError:
        raise fault("at an offset or with a length that is not a number") from None
    if offset < 0 or (length or 0) < 0:
        raise fault("at an offset or with a length that is negative")
    path = folder / location
    if fetch and not path.exists():
        fetch(location)
    path = Path(os.path.realpath(path))
    if not any(map(path.is_relative_to, _homes(folder))):
        raise fault("which is a link to a file outside the model's folder")
    try:
        size = path.stat().st_size if path.is_file() else None
    except OSError as error:
        raise fault(f"which cannot be read: {error.strerror}") from None
    if size is None:
        raise fault(f"which is missing from {folder}")
    width = _DTYPES[tensor.data_type].size if tensor.data_type in _DTYPES else 0
    if size < (end := offset + max(length or 0, prod(tensor.dims) * width)):
        raise fault(f"which is truncated: it has {size} bytes, and needs {end}")
    return Region(location, path, offset, length)


def _stays_inside(location: str) -> bool:
    if not isinstance(location, str) or not location or "\0" in location:
        return False
    readings = PurePosixPath(location), PureWindowsPath(location)
    return not any(path.anchor or ".." in path.parts for path in readings)


def _homes(folder: Path) -> Iterator[Path]:
    """Where links may lead. Hugging Face's cache has blobs for each repository, and shared ones."""
    yield (folder := folder.resolve())
    for parent in folder.parents:
        if parent.name == "snapshots":
            yield from (owner / "blobs" for owner in parent.parents[:2])


def read(tensor: TensorProto | SparseTensorProto, folder: Path | None) -> Array:
    name = tensor.values.name if isinstance(tensor, SparseTensorProto) else tensor.name
    shape = tuple(tensor.dims)
    require(min(shape, default=0) >= 0, f"tensor {name!r} has the shape {shape}")
    if isinstance(tensor, SparseTensorProto):
        array = _scatter(read(tensor.values, folder), read(tensor.indices, folder), shape)
    else:
        array = _elements(tensor, folder).reshape(shape)
    array.flags.writeable = False  # Every graph made from the model shares it.
    return array


def _elements(tensor: TensorProto, folder: Path | None) -> Array:
    dtype, count = element_type(tensor.data_type), prod(tensor.dims)
    what = f"tensor {tensor.name!r}, {dtype}{list(tensor.dims)},"
    if is_external(tensor):
        raw = _read_region(locate(tensor, folder), count * dtype.size)
    elif tensor.HasField("raw_data"):
        raw = tensor.raw_data
    else:
        field, stored = _LISTS.get(dtype, ("int32_data", np.int32))
        listed: Array = np.array(getattr(tensor, field), stored)
        require(len(listed) == count, f"{what} has {len(listed)} elements")
        if dtype == DType.f16:  # Listed by their bits.
            return listed.astype(np.uint16).view(np.float16)
        return listed.astype(dtype.numpy, copy=False)
    require(len(raw) == count * dtype.size, f"{what} has {len(raw)} bytes")
    if dtype == DType.bool:  # Compiled code relies on true being exactly 1.
        return np.frombuffer(raw, np.uint8).astype(bool)
    return np.frombuffer(raw, dtype.numpy)


def _read_region(region: Region, default_length: int) -> bytes:
    try:
        with region.path.open("rb") as file:
            file.seek(region.offset)
            return file.read(region.length or default_length)
    except OSError as error:
        raise ModelError(f"cannot read {region.path}: {error.strerror}") from None


def _scatter(values: Array, indices: Array, shape: tuple[int, ...]) -> Array:
    """A sparse tensor in full. Its indices are either flat positions or rows of coordinates."""
    limits.check_tensor(TensorType(DType.of(values), shape))
    dense = np.zeros(shape, values.dtype)
    target = dense.reshape(-1) if indices.ndim == 1 else dense
    rows = indices[:, None] if indices.ndim == 1 else indices
    fits = indices.dtype == np.int64 and rows.shape == (*values.shape, target.ndim)
    require(fits and ((rows >= 0) & (rows < target.shape)).all(), "bad sparse indices")
    target[tuple(rows.T)] = values
    return dense
