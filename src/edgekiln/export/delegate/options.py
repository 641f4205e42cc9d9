"""An operator's options as a delegate sees them: in the C structure that LiteRT fills in."""

import struct
from collections.abc import Iterator

from edgekiln.frontends.tflite.flatbuffer import Table
from edgekiln.frontends.tflite.parsing import Operator

_PADDING = "e+"
"""An enumeration that starts with "unknown" in C, and so is one ahead of the schema's."""

# Each kind of field: its `struct` code in the file, its default there, and its code in C.
_FIELDS = {
    "i": ("i", 0, "i"),
    "i=1": ("i", 1, "i"),
    "f": ("I", 0, "I"),  # By its bits.
    "?": ("?", 0, "?"),
    "?=1": ("?", 1, "?"),
    "e": ("b", 0, "i"),
    _PADDING: ("b", 0, "i"),
}
_LIST = "list"
_LIST_LENGTH = 8

# The structure's members in order, each with its slot in the schema. Those that only repeat a
# tensor's type are left off the end.
_STRUCTURES = {
    "CONV_2D": "0:e+ 1:i 2:i 3:e 4:i=1 5:i=1",
    "DEPTHWISE_CONV_2D": "0:e+ 1:i 2:i 3:i 4:e 5:i=1 6:i=1",
    "CONV_3D CONV_3D_TRANSPOSE": "0:e+ 2:i 3:i 1:i 6:i=1 7:i=1 5:i=1 4:e",
    "TRANSPOSE_CONV": "0:e+ 1:i 2:i 3:e",
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": "0:e+ 1:i 2:i 3:i 4:i 5:e",
    "FULLY_CONNECTED": "0:e 1:e 2:? 3:?",
    "BATCH_MATMUL": "0:? 1:? 2:?",
    "ADD SUB": "0:e 1:?=1",
    "MUL DIV L2_NORMALIZATION": "0:e",
    "SOFTMAX LEAKY_RELU": "0:f",
    "LOCAL_RESPONSE_NORMALIZATION": "0:i 1:f 2:f 3:f",
    "GELU MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL SPARSE_TO_DENSE": "0:?",
    "CUMSUM RESIZE_NEAREST_NEIGHBOR": "0:? 1:?",
    "RESIZE_BILINEAR": "2:? 3:?",
    "CONCATENATION": "0:i 1:e",
    "RESHAPE SQUEEZE": "0:list",
    "SPACE_TO_DEPTH DEPTH_TO_SPACE SPLIT SPLIT_V ONE_HOT CALL_ONCE": "0:i",
    "PACK UNPACK GATHER REVERSE_SEQUENCE IF WHILE": "0:i 1:i",
    "STRIDED_SLICE": "0:i 1:i 2:i 3:i 4:i 5:?",
    "MIRROR_PAD": "0:e+",
    "FAKE_QUANT": "0:f 1:f 2:i 3:?",
    "SVDF": "0:i 1:e 2:?",
    "RNN": "0:e 1:?",
    "LSTM": "0:e 1:f 2:f 3:e 4:?",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "0:? 1:e 2:?",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "0:e 1:f 2:f 3:? 4:? 5:?",
    "CAST SHAPE ARG_MAX ARG_MIN": "",
}
_MEMBERS = {kind: text.split() for kinds, text in _STRUCTURES.items() for kind in kinds.split()}


def is_comparable(operator: Operator) -> bool:
    """Whether a delegate could tell the operator from one with other options."""
    has_options = operator.options and operator.options.slots
    return operator.is_custom or operator.kind in _MEMBERS or not has_options


def parsed_bytes(operator: Operator) -> dict[int, int]:
    """Those of a builtin operator's structure that hold its options, by their offsets."""
    found, offset = dict[int, int](), 0
    for code, value in _members(operator):
        size = struct.calcsize(f"<{code}")
        offset += -offset % size
        if value is not None:
            found.update(enumerate(struct.pack(f"<{code}", value), offset))
        offset += size
    return found


def _members(operator: Operator) -> Iterator[tuple[str, int | None]]:
    for member in _MEMBERS.get(operator.kind, ()):
        slot, kind = member.split(":")
        yield from _member(operator.options, int(slot), kind)


def _member(table: Table | None, slot: int, kind: str) -> Iterator[tuple[str, int | None]]:
    """Without a table the structure is all zeros, whatever the schema's defaults."""
    if kind == _LIST:
        numbers = table.numbers(slot) if table else ()
        yield from (("i", numbers[i] if i < len(numbers) else None) for i in range(_LIST_LENGTH))
        yield "i", len(numbers)
    else:
        stored, default, parsed = _FIELDS[kind]
        yield parsed, table.scalar(slot, stored, default) + (kind == _PADDING) if table else 0
