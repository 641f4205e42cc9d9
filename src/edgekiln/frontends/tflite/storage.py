"""The elements of constants, which may be packed, sparse or quantised."""

from math import prod

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends import limits
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tflite import schema
from edgekiln.frontends.tflite.flatbuffer import Table
from edgekiln.frontends.tflite.parsing import TensorInfo
from edgekiln.ir import InvalidGraph, TensorType, require

_WIDENED = {"int4": DType.i8, "bfloat16": DType.f32}
"""Types that only constants may have, and what they are read as."""

_INDEX_CODES = {1: "i", 2: "H", 3: "B"}
_MOST_ELEMENTS_PER_BYTE = 1 << 12
"""Of a sparse tensor, so that a damaged shape cannot ask for gigabytes of zeros."""


def dtype_of(info: TensorInfo) -> DType:
    refuse_if(info.obstacle, f"tensor {info.name!r} has {info.obstacle}, which is not supported")
    if info.is_constant and info.element_type in _WIDENED:
        return _WIDENED[info.element_type]
    refuse_if(info.element_type not in schema.DTYPES, f"{info.element_type} is not supported")
    return schema.DTYPES[info.element_type]


def read(info: TensorInfo) -> Array:
    """The stored numbers, dense and in their shape."""
    limits.check_tensor(TensorType(dtype_of(info), info.shape))
    try:
        if info.sparsity:
            return _densified(info, info.sparsity)
        return _elements(info, prod(info.shape)).reshape(info.shape)
    except InvalidGraph as fault:
        raise InvalidGraph(f"tensor {info.name!r}: {fault}") from None


def _elements(info: TensorInfo, count: int) -> Array:
    dtype, stored = dtype_of(info), info.stored
    bits = {"int4": 4, "bfloat16": 16}.get(info.element_type, 8 * dtype.size)
    size = (count * bits + 7) // 8
    require(len(stored) == size, f"it has {len(stored)} bytes, but its shape needs {size}")
    match info.element_type:
        case "int4":  # The low half of a byte comes first.
            return (np.stack([stored << 4, stored], 1).view(np.int8) >> 4).reshape(-1)[:count]
        case "bfloat16":
            return (stored.view("<u2").astype(np.uint32) << 16).view(np.float32)
        case "bool":
            return np.asarray(stored != 0)
    return np.require(stored.view(dtype.numpy), requirements="A")


def _densified(info: TensorInfo, sparsity: Table) -> Array:
    """Some axes are cut into blocks, and all are then stored as a tree with one level each."""
    order, blocked, levels = sparsity.numbers(0), sparsity.numbers(1), sparsity.tables(2)
    rank = len(info.shape)
    is_sound = (
        sorted(order) == list(range(rank + len(blocked)))
        and len(levels) == len(order)
        and len(set(blocked) & set(range(rank))) == len(blocked)
    )
    require(is_sound, "its sparse layout is inconsistent")
    sizes, axes = list(info.shape), [[axis] for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].scalar(1, "i")
        require(block > 0 and sizes[axis] % block == 0, "its blocks do not divide it")
        sizes[axis] //= block
        sizes.append(block)
        axes[axis].append(inner)

    most = max(len(info.stored) * _MOST_ELEMENTS_PER_BYTE, 1 << 24)
    require(0 < prod(sizes) <= most, "its shape is out of all proportion to its data")
    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        positions = _descend(positions, level, sizes[axis])
    values = _elements(info, len(positions))
    dense = np.zeros(prod(sizes), values.dtype)
    dense[positions] = values
    dense = dense.reshape([sizes[axis] for axis in order])
    return dense.transpose([order.index(a) for pair in axes for a in pair]).reshape(info.shape)


def _descend(parents: Array, level: Table, size: int) -> Array:
    """The row-major positions of the nodes at the next level of the tree."""
    if level.scalar(0, "b") == 0:  # Dense.
        require(level.scalar(1, "i") == size, "its sparse layout does not fit its shape")
        return np.ravel(np.add.outer(parents * size, np.arange(size)))
    segments, indices = sparse_indices(level, 2), sparse_indices(level, 4)
    is_sound = (
        len(segments) == len(parents) + 1
        and len(indices) <= len(parents) * size
        and (segments[0], segments[-1]) == (0, len(indices))
        and (np.diff(segments) >= 0).all()
        and ((indices >= 0) & (indices < size)).all()
    )
    require(is_sound, "its sparse indices are inconsistent")
    return np.asarray(np.repeat(parents * size, np.diff(segments)) + indices)


def sparse_indices(level: Table, slot: int) -> Array:
    code, vector = _INDEX_CODES.get(level.scalar(slot, "B")), level.table(slot + 1)
    if code is None or vector is None:
        raise InvalidGraph("its sparse indices are missing")
    return vector.array(0, code).astype(np.int64)
