"""The loop IR: structured statements over typed vectors, with symbolic indices.

It has no optimiser. Index arithmetic folds as it is written, and everything else is emitted as
the generator says. Memory offsets count elements of the type being moved.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from edgekiln.dtypes import DType
from edgekiln.symbolic import Dim, Symbol
from edgekiln.targets import Instruction


class Type(NamedTuple):
    """A vector of any number of lanes; one lane is a scalar. Without a dtype, a pointer."""

    dtype: DType | None
    lanes: int = 1


POINTER = Type(None)
WORD = Type(DType.i64)


@dataclass(eq=False, slots=True)
class Register:
    type: Type


@dataclass(slots=True)
class Literal:
    """One number in every lane."""

    type: Type
    number: float


Operand: TypeAlias = Register | Literal
Block: TypeAlias = list["Statement"]


@dataclass(slots=True)
class Compute:
    """A pure operation on lanes.

    add sub mul div, and or xor, shl shr: as in C.
    equal less less_equal: false for NaN. select: condition, yes, no. fma: a * b + c,
    rounded once where the target can.
    neg abs sqrt floor ceil round: on floats; round goes to even.
    sin cos tan: on f32, where they are among a target's `built_in_functions`.
    convert: to the result's type, as the graph's Cast does. reinterpret: the same bits.
    truncate, nearest: a float that is known to fit, to an integer.
    mul_high: as the graph's function.
    max min: on integers.
    unpack: four signed bytes as halves, the even ones first, where a target `unpacks_bytes`.
    hold: the same value, but in a register of its own, and not folded into what uses it.
    pack: four AVX-512 vectors of i32 as bytes, held within their range.
    permute: positions, and the two vectors that they pick from, modulo their joint length.
    """

    result: Register
    operation: str
    operands: tuple[Operand, ...]


@dataclass(slots=True)
class Shuffle:
    """Picks lanes from the operands, one or two, numbered through both."""

    result: Register
    operands: tuple[Operand, ...]
    lanes: tuple[int, ...]


@dataclass(slots=True)
class MultiplyAccumulate:
    """`sums` plus the products of pairs of operands, by an instruction of the target."""

    result: Register
    instruction: Instruction
    sums: Operand
    pairs: tuple[tuple[Operand, Operand], ...]


@dataclass(slots=True)
class TileStep:
    """A step of a tile unit: configure, release, clear, load, store or an instruction's name."""

    operation: str
    tiles: tuple[int, ...]
    pointer: Operand | None = None
    pitch: int = 0


@dataclass(slots=True)
class FromIndex:
    result: Register
    index: Dim


@dataclass(slots=True)
class ToIndex:
    """Gives `symbol` the value of a word, for the rest of the block."""

    symbol: Symbol
    operand: Operand


@dataclass(slots=True)
class Assign:
    """Sets a variable: a register that its block, and blocks inside that, may set again."""

    variable: Register
    operand: Operand


@dataclass(slots=True)
class Advance:
    """The pointer that lies `offset` bytes on."""

    result: Register
    pointer: Operand
    offset: Dim


@dataclass(slots=True)
class Load:
    """Reads exactly the result's lanes, and nothing beyond them."""

    result: Register
    pointer: Operand
    offset: Dim


@dataclass(slots=True)
class Store:
    pointer: Operand
    offset: Dim
    operand: Operand


@dataclass(slots=True)
class Atomic:
    """A sequentially consistent access to a word, which gives its earlier value.

    load; exchange and add, with one operand; compare_swap, with the expected and the new value.
    """

    result: Register
    operation: str
    pointer: Operand
    offset: Dim
    operands: tuple[Operand, ...]


@dataclass(slots=True)
class Hint:
    """A request to the processor.

    prefetch: start to cache a pointer's line; any address will do. pause: this is a spin loop.
    flush_denormals: treat them as zero, giving the earlier mode. restore_float_mode: of that word.
    vector_bytes: the length of its registers, where a target `checks_vector_length`.
    """

    result: Register | None
    request: str
    operands: tuple[Operand, ...]


@dataclass(slots=True)
class Position:
    """On a GPU, the number of this work-group, or of this item within it."""

    result: Register
    of_group: bool


@dataclass(slots=True)
class Reserve:
    """Local memory, which a work-group's items share. Its pointer is only loaded and stored at."""

    result: Register
    size: int


@dataclass(slots=True)
class Barrier:
    """Waits for all of a work-group's items, and for what they have stored in local memory."""


@dataclass(slots=True)
class Call:
    """Calls a function of the module by name, or a C function through a pointer."""

    result: Register
    callee: str | Operand
    arguments: tuple[Operand, ...]


@dataclass(slots=True)
class Dispatch:
    """Calls the function at position `selector` of `callees`."""

    result: Register
    selector: Operand
    callees: tuple[str, ...]
    arguments: tuple[Operand, ...]


@dataclass(slots=True)
class For:
    """Runs `body` with `counter` from 0 up to `count`, which may be zero or less."""

    counter: Symbol
    count: Dim
    body: Block = field(default_factory=list)


@dataclass(slots=True)
class Forever:
    body: Block = field(default_factory=list)


@dataclass(slots=True)
class Break:
    """Leaves the innermost `Forever`."""


@dataclass(slots=True)
class If:
    condition: Operand
    then: Block = field(default_factory=list)
    otherwise: Block = field(default_factory=list)


@dataclass(slots=True)
class Return:
    operand: Operand


Statement: TypeAlias = (
    (Compute | Shuffle | FromIndex | ToIndex | Assign | Advance | Load | Store | Atomic | Hint)
    | (MultiplyAccumulate | TileStep | Call | Dispatch | For | Forever | Break | If | Return)
    | (Position | Reserve | Barrier)
)


@dataclass
class Function:
    """A CPU's function returns a word. A GPU's kernel returns nothing."""

    parameters: tuple[Register, ...]
    body: Block = field(default_factory=list)
    items: int = 0
    """Of a kernel: how many run it together, as a work-group."""


def assigned(block: Block) -> dict[Register, None]:
    """The variables that a block sets, in order."""
    found: dict[Register, None] = {}
    for statement in block:
        if isinstance(statement, Assign):
            found[statement.variable] = None
        elif isinstance(statement, For | Forever):
            found |= assigned(statement.body)
        elif isinstance(statement, If):
            found |= assigned(statement.then) | assigned(statement.otherwise)
    return found
