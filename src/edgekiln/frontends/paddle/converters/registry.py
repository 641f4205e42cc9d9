"""The table of converters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.tensor import Tensor

Results: TypeAlias = Sequence[Tensor | Sequence[Tensor] | None]
"""What goes in each output slot. Those that only training reads are None, or are left out."""
Converter: TypeAlias = Callable[[Node], Tensor | Results]


class Entry(NamedTuple):
    convert: Converter
    inputs: Sequence[str]
    outputs: Sequence[str]


CONVERTERS: dict[str, Entry] = {}
"""By Paddle 3's names, to which `pdmodel.RENAMED` brings the older ones."""


def converts(
    *kinds: str, inputs: str = "X", outputs: str = "Out"
) -> Callable[[Converter], Converter]:
    """`inputs` and `outputs` are the slots' names in a `.pdmodel`, in the order of a `.json`."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(kinds, Entry(converter, inputs.split(), outputs.split())))
        return converter

    return register


def supported_ops() -> list[str]:
    """The operators that can be converted, at least in their usual forms."""
    return sorted(CONVERTERS)
