"""A Paddle program, in one form for both of the formats that it is saved in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from edgekiln.dtypes import DType

Slots: TypeAlias = Mapping[str | int, tuple[str, ...]]
"""The variables of each parameter, which a `.pdmodel` gives by name and a `.json` by position."""

ELEMENT_TYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
}
"""By the numbers that protocol buffers give them."""

DTYPES = {dtype.numpy.name: dtype for dtype in DType}


class Declared(NamedTuple):
    """What a file says of a tensor. An open dimension is negative."""

    element_type: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.element_type}{list(self.shape)}"

    @property
    def open_shape(self) -> tuple[int | None, ...]:
        return tuple(None if dim < 0 else dim for dim in self.shape)


@dataclass(frozen=True)
class Operator:
    name: str
    kind: str
    """As Paddle 3 calls it."""
    spelling: str
    """As the file calls it."""
    inputs: Slots
    outputs: Slots
    attributes: Mapping[str, object]
    blocks: Sequence[Block] = ()


class Block(NamedTuple):
    """Operators that run in order. Unlike values, variables may be written more than once."""

    operators: Sequence[Operator]
    results: Sequence[str] = ()
    parameters: Sequence[str] = ()

    def walk(self) -> Iterator[Operator]:
        for operator in self.operators:
            yield operator
            for block in operator.blocks:
                yield from block.walk()

    def written(self) -> list[str]:
        return list(dict.fromkeys(x for op in self.walk() for x in variables(op.outputs)))


@dataclass(frozen=True)
class Program:
    main: Block
    inputs: Sequence[str]
    outputs: Sequence[tuple[str, str]]
    """The name of each, and its variable."""
    stored: Sequence[str]
    """The variables in the file of weights, in its order."""
    declared: Mapping[str, Declared]
    is_pir: bool
    """Whether it is in Paddle 3's format, in which a few operators mean something else."""


def variables(slots: Slots) -> list[str]:
    return [variable for slot in slots.values() for variable in slot]
