"""Digests of a model's tensors and operators. templates/digests.h takes the same of LiteRT's."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.export.delegate.options import parsed_bytes
from edgekiln.frontends.tflite import schema, storage
from edgekiln.frontends.tflite.flatbuffer import Table
from edgekiln.frontends.tflite.parsing import Operator, TensorInfo

ANY = 0
"""In place of a digest, it matches all."""

_STEP = 0x9E3779B97F4A7C15
_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)  # SplitMix64's.
_BLOCK_WORDS = 1 << 16
_OMITTED = -1


def of_numbers(*lists: Iterable[int]) -> int:
    """Each list is followed by its length."""
    words = [x for numbers in map(list, lists) for x in (*numbers, len(numbers))]
    return _digest(np.array(words, np.int64).view(np.uint64))


def of_bytes(data: bytes) -> int:
    ending = bytes(-len(data) % 8) + len(data).to_bytes(8, "little")
    return _digest(np.frombuffer(data + ending, "<u8"))


def _digest(words: Array) -> int:
    """A sum of each word mixed with its position. Mixing is one to one, so no lone change hides."""
    total = 0
    for start in range(0, len(words), _BLOCK_WORDS):
        block = words[start : start + _BLOCK_WORDS]
        mixed = block + np.arange(start + 1, start + 1 + len(block), dtype=np.uint64) * _STEP
        for shift, factor in _ROUNDS:
            mixed = (mixed ^ mixed >> shift) * factor
        total += int(mixed.sum())
    return total % 2**64


def element_type(info: TensorInfo) -> int:
    """LiteRT's number for it, or 0 if it is newer than the schema that is known here."""
    if info.element_type not in schema.ELEMENT_TYPES:
        return 0
    code = schema.ELEMENT_TYPES.index(info.element_type)
    return {"float32": 1, "float16": 10}.get(info.element_type, code + (code >= 10))


def quantization(info: TensorInfo) -> int:
    if info.obstacle or "int" not in info.element_type:
        return ANY
    if not (found := info.quantization):
        return of_numbers([])
    scales = np.array(found.scales, np.float32).view(np.uint32).tolist()
    zero_points = np.array(found.zero_points).astype(np.int32).tolist()
    return of_numbers([found.axis or 0], scales, zero_points)


def contents(info: TensorInfo) -> int:
    if info.obstacle:
        return ANY
    layout = of_numbers(*_sparse_layout(info.sparsity)) if info.sparsity else 0
    return (of_bytes(info.stored.tobytes()) + layout) % 2**64


def _sparse_layout(sparsity: Table) -> list[Sequence[int]]:
    lists: list[Sequence[int]] = [sparsity.numbers(0), sparsity.numbers(1)]
    for level in sparsity.tables(2):
        if level.scalar(0, "b"):
            lists += [storage.sparse_indices(level, slot).tolist() for slot in (2, 4)]
        else:
            lists.append([level.scalar(1, "i")])
    return lists


def operator_code(operator: Operator) -> int:
    kind = "CUSTOM" if operator.is_custom else operator.kind
    return int(kind[1:]) if kind.startswith("#") else schema.OPERATORS.index(kind)


def wiring(operator: Operator, indices: Mapping[TensorInfo, int]) -> int:
    sides = operator.inputs, operator.outputs
    return of_numbers(*([indices[x] if x else _OMITTED for x in side] for side in sides))


def options(operator: Operator) -> tuple[int, int]:
    """A bit for each byte of a builtin operator's structure that counts, and the digest."""
    if operator.is_custom:
        return 0, of_bytes(operator.custom_options.tobytes())
    parsed = parsed_bytes(operator)
    return sum(1 << offset for offset in parsed), of_numbers(parsed.values())
