"""A TFLite file as plain records, in which every index is known to be valid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from edgekiln.dtypes import Array
from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.tflite import schema
from edgekiln.frontends.tflite.flatbuffer import Reader, Table
from edgekiln.frontends.tflite.options import SECOND_UNION
from edgekiln.ir import InvalidGraph, Quantization, require

_Item = TypeVar("_Item")

_OMITTED = -1


@dataclass(frozen=True, eq=False)
class TensorInfo:
    name: str
    element_type: str
    shape: tuple[int, ...]
    open_axes: frozenset[int]
    stored: Array
    """The bytes of a constant. Other tensors have none."""
    quantization: Quantization | None
    sparsity: Table | None
    is_variable: bool
    obstacle: str
    """Why it cannot be read, if it uses a feature that is not supported."""

    @property
    def is_constant(self) -> bool:
        return len(self.stored) > 0 or self.sparsity is not None


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    """A builtin operator's name in the schema, or a custom one's own."""
    is_custom: bool
    inputs: tuple[TensorInfo | None, ...]
    outputs: tuple[TensorInfo, ...]
    options_tag: int
    options: Table | None
    custom_options: Array

    @property
    def name(self) -> str:
        """Operators have no names of their own, so each goes by its first result."""
        return self.outputs[0].name if self.outputs else self.kind


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: tuple[TensorInfo, ...]
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Entry:
    """A subgraph, and the names by which a caller knows its inputs and outputs."""

    subgraph: Subgraph
    inputs: Sequence[tuple[str, TensorInfo]]
    outputs: Sequence[tuple[str, TensorInfo]]


@dataclass(frozen=True)
class File:
    subgraphs: Sequence[Subgraph]
    signatures: Mapping[str, Entry]


def parse(data: bytes) -> File:
    try:
        return _file(Reader(data))
    except InvalidGraph as fault:
        raise ModelError(f"the TFLite file is damaged: {fault}") from None


def item(items: Sequence[_Item], index: int, what: str) -> _Item:
    require(0 <= index < len(items), f"there is no {what} {index}")
    return items[index]


def _file(reader: Reader) -> File:
    root = reader.root()
    version = root.scalar(0, "I")
    require(version == schema.VERSION, f"its schema version is {version}, not {schema.VERSION}")
    kinds = list(map(_kind, root.tables(1)))
    buffers = [_payload(reader, table, inline=0, offset=1) for table in root.tables(4)]
    subgraphs = [_subgraph(reader, table, kinds, buffers) for table in root.tables(2)]
    require(subgraphs, "it has no graph")
    return File(subgraphs, {t.text(2): _signature(t, subgraphs) for t in root.tables(7)})


def _kind(table: Table) -> tuple[str, bool]:
    # Codes outgrew their first, one-byte field. Writers fill in either or both.
    name = schema.name_of(max(table.scalar(0, "b"), table.scalar(3, "i")), schema.OPERATORS)
    return (table.text(1), True) if name == "CUSTOM" else (name, False)


def _payload(reader: Reader, table: Table, *, inline: int, offset: int) -> Array:
    """Bytes in the table, or in files too large for that, at an offset and size that it holds."""
    if (start := table.scalar(offset, "Q")) > 1:
        return reader.view("B", start, table.scalar(offset + 1, "Q"))
    return table.array(inline, "B")


def _subgraph(
    reader: Reader, table: Table, kinds: Sequence[tuple[str, bool]], buffers: Sequence[Array]
) -> Subgraph:
    tensors = tuple(_tensor(t, index, buffers) for index, t in enumerate(table.tables(0)))

    def listed(table: Table, slot: int) -> tuple[TensorInfo, ...]:
        return tuple(item(tensors, index, "tensor") for index in table.numbers(slot))

    def operator(table: Table) -> Operator:
        kind, is_custom = item(kinds, table.scalar(0, "I"), "operator code")
        inputs = (None if i == _OMITTED else item(tensors, i, "tensor") for i in table.numbers(1))
        if tag := table.scalar(11, "B"):
            tag, options = SECOND_UNION + tag, table.table(12)
        else:
            options = table.table(4) if (tag := table.scalar(3, "B")) else None
        custom = _payload(reader, table, inline=5, offset=9)
        reader.spend(len(custom))
        return Operator(kind, is_custom, tuple(inputs), listed(table, 2), tag, options, custom)

    operators = tuple(map(operator, table.tables(3)))
    return Subgraph(tensors, listed(table, 1), listed(table, 2), operators)


def _tensor(table: Table, index: int, buffers: Sequence[Array]) -> TensorInfo:
    name, shape, signature = table.text(3) or f"tensor{index}", table.numbers(0), table.numbers(7)
    require(len(shape) <= limits.MOST_RANK, f"tensor {name!r} has {len(shape)} axes")
    require(min(shape, default=0) >= 0, f"tensor {name!r} has the shape {list(shape)}")
    require(len(signature) in (0, len(shape)), f"tensor {name!r} has two ranks")
    element_type = schema.name_of(table.scalar(1, "b"), schema.ELEMENT_TYPES)
    scaling = table.table(4) if "int" in element_type else None
    obstacle = ""
    if scaling and scaling.scalar(4, "B"):
        obstacle = "custom or blockwise quantisation"
    elif table.scalar(10, "I"):
        obstacle = "its data in another file"
    return TensorInfo(
        name=name,
        element_type=element_type,
        shape=shape,
        open_axes=frozenset(axis for axis, dim in enumerate(signature) if dim < 0),
        stored=item(buffers, table.scalar(2, "I"), "buffer"),
        quantization=_quantization(scaling, name, shape) if scaling else None,
        sparsity=table.table(6),
        is_variable=bool(table.scalar(5, "?")),
        obstacle=obstacle,
    )


def _quantization(table: Table, name: str, shape: tuple[int, ...]) -> Quantization | None:
    scales, zero_points = table.numbers(2, "f"), table.numbers(3, "q")
    if not any(scales):  # Converters leave empty or zero scales on plain integers.
        return None
    if len(zero_points) == 1:
        zero_points *= len(scales)
    # Some converters give a bias the axis of its weights.
    axis = None if len(scales) == 1 else 0 if len(shape) == 1 else table.scalar(6, "i")
    fits = axis is None or (0 <= axis < len(shape) and shape[axis] == len(scales))
    require(fits and len(zero_points) == len(scales), f"the scales of {name!r} do not fit it")
    return Quantization(scales, zero_points, axis)


def _signature(table: Table, subgraphs: Sequence[Subgraph]) -> Entry:
    subgraph = item(subgraphs, table.scalar(4, "I"), "subgraph")
    inputs, outputs = (
        [
            (t.text(0), item(subgraph.tensors, t.scalar(1, "I"), "tensor"))
            for t in table.tables(slot)
        ]
        for slot in (0, 1)
    )
    return Entry(subgraph, inputs, outputs)
