"""The table of converters."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.tensor import Tensor

Converter: TypeAlias = Callable[[Node], Tensor | Sequence[Tensor]]
"""Gives a node's outputs in core ops. If a model uses more than are given, the node is refused."""

CONVERTERS: dict[str, Converter] = {}


def converts(*op_types: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register


def supported_ops() -> list[str]:
    """The default domain's operators that can be converted, at least in their usual forms."""
    return sorted(CONVERTERS)
