"""The table of converters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite.node import Node
from edgekiln.frontends.tflite.parsing import Operator

Converter: TypeAlias = Callable[[Node], Tensor | Sequence[Tensor]]
"""Gives an operator's outputs in core ops."""


class _Entry(NamedTuple):
    convert: Converter
    weights: Sequence[int]
    takes_quantized: bool


_ENTRIES: dict[tuple[str, bool], _Entry] = {}


def converts(
    *kinds: str, custom: bool = False, weights: Sequence[int] = (), takes_quantized: bool = False
) -> Callable[[Converter], Converter]:
    """Unless a converter `takes_quantized` tensors, only its `weights` inputs may be quantised."""

    def register(converter: Converter) -> Converter:
        for kind in kinds:
            _ENTRIES[kind, custom] = _Entry(converter, weights, takes_quantized)
        return converter

    return register


def find_converter(operator: Operator) -> Converter:
    entry = _ENTRIES.get((operator.kind, operator.is_custom))
    if entry is None:
        raise Unsupported(f"this {'custom ' * operator.is_custom}operator is not supported")
    data = [x for i, x in enumerate(operator.inputs) if x and i not in entry.weights]
    is_quantized = any(x.quantization for x in (*data, *operator.outputs))
    refuse_if(is_quantized and not entry.takes_quantized, "quantised computation is not supported")
    return entry.convert


def is_convertible(operator: Operator) -> bool:
    try:
        find_converter(operator)
    except Unsupported:
        return False
    return True


def supported_ops() -> list[str]:
    """The operators that can be converted, at least in their usual forms."""
    return sorted(kind for kind, _ in _ENTRIES)
