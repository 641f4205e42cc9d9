"""An NPU's instructions. Transfers run in order, and so do computations, but beside each other."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from edgekiln.backends.npu.layers import Layer, Shape
from edgekiln.backends.partition import Partition, Turn
from edgekiln.dtypes import DType
from edgekiln.ir import Node, Value
from edgekiln.targets.npu import Npu

Memory: TypeAlias = Literal["sram", "arena", "constants"]
"""The last two are off chip."""

ALIGNMENT = 16


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(eq=False)
class Space:
    """A stretch of memory. Its address is settled last."""

    memory: Memory
    size: int
    use: Literal["map", "rows", "weights"]
    is_bricked: bool = False
    """Whether each row's bytes lie in the NPU's own order, rather than in that of their axes."""
    address: int = 0


class Span(NamedTuple):
    space: Space
    offset: int
    size: int

    @staticmethod
    def of(space: Space) -> "Span":
        return Span(space, 0, space.size)

    @property
    def bytes(self) -> slice:
        return slice(start := self.space.address + self.offset, start + self.size)


class Rows(NamedTuple):
    """Some rows and channels of a space that holds `shape`. Later rows wrap to the first."""

    space: Space
    shape: Shape
    dtype: DType
    rows: range
    channels: range

    def spans(self) -> list[Span]:
        """Of the whole rows."""
        height, size = self.shape.height, self.shape.width * self.shape.depth * self.dtype.size
        first = self.rows.start % height
        above = min(len(self.rows), height - first)
        runs = (first, above), (0, len(self.rows) - above)
        return [Span(self.space, start * size, count * size) for start, count in runs if count]

    @property
    def size(self) -> int:
        return len(self.rows) * self.shape.width * len(self.channels) * self.dtype.size


class Site(NamedTuple):
    """Where and how an instruction finds a map."""

    is_far: bool = False
    is_bricked: bool = False


class Tile(NamedTuple):
    """All that the cost of one instruction depends on."""

    layer: Layer
    rows: int
    channels: int
    sites: tuple[Site, ...] = ()
    """Of the operands, and then of the result. An NPU that works from SRAM alone has none."""
    has_far_weights: bool = False


class Packed(NamedTuple):
    """Weights as the machine reads them."""

    data: bytes
    manner: Hashable = None
    """What else the machine needs to know of them."""


class Transfer(NamedTuple):
    node: Node
    source: Span
    target: Span


class Compute(NamedTuple):
    node: Node
    tile: Tile
    operands: tuple[Rows, ...]
    result: Rows
    channels: range
    """Of the layer's result."""
    padding: tuple[int, int]
    """The rows above and below the operands' that are taken to be their zero point."""
    weights: Span | None = None
    packed: Packed | None = None


class Host(NamedTuple):
    """The CPU's turn. It starts when all before it has ended, and nothing runs beside it."""

    turn: Turn
    inputs: tuple[Span, ...]
    outputs: tuple[Span, ...]
    """Of the tensors that the NPU sees too."""


Instruction: TypeAlias = Transfer | Compute | Host


def reads(instruction: Instruction) -> Iterator[Span]:
    match instruction:
        case Transfer(source=source):
            yield source
        case Compute(operands=operands, weights=weights):
            yield from (span for rows in operands for span in rows.spans())
            yield from [weights] if weights else ()
        case Host(inputs=inputs):
            yield from inputs


def writes(instruction: Instruction) -> Iterator[Span]:
    match instruction:
        case Transfer(target=target):
            yield target
        case Compute(result=result):
            yield from result.spans()
        case Host(outputs=outputs):
            yield from outputs


class Grouping(NamedTuple):
    """Layers that run together, and how, in words."""

    nodes: tuple[Node, ...]
    manner: str


@dataclass(frozen=True)
class Program:
    npu: Npu
    partition: Partition
    instructions: tuple[Instruction, ...]
    waits: tuple[int | None, ...]
    """For each instruction, the number of one of the other kind that must have ended first."""
    ports: Mapping[Value, Span]
    """Where the tensors lie that the NPU shares with the CPU or the caller."""
    constants: bytes
    arena_bytes: int
    sram_bytes: int
    groups: tuple[Grouping, ...]
