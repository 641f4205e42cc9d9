"""The tables of converters: one for plain numbers, and one for quantised ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from edgekiln.frontends.refusal import Unsupported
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
_QUANTIZED: dict[str, Converter] = {}


def converts(
    *kinds: str, custom: bool = False, weights: Sequence[int] = (), takes_quantized: bool = False
) -> Callable[[Converter], Converter]:
    """Only its `weights` inputs may be quantised, unless it `takes_quantized` tensors.

    That suits an operator that moves or orders the stored integers, whatever they stand for.
    """

    def register(converter: Converter) -> Converter:
        for kind in kinds:
            _ENTRIES[kind, custom] = _Entry(converter, weights, takes_quantized)
        return converter

    return register


def converts_quantized(*kinds: str) -> Callable[[Converter], Converter]:
    """For a builtin operator's form that computes on quantised data."""

    def register(converter: Converter) -> Converter:
        _QUANTIZED.update(dict.fromkeys(kinds, converter))
        return converter

    return register


def find_converter(operator: Operator) -> Converter:
    entry = _ENTRIES.get((operator.kind, operator.is_custom))
    weights = entry.weights if entry else ()
    data = [x for i, x in enumerate(operator.inputs) if x and i not in weights]
    is_quantized = any(x.quantization for x in (*data, *operator.outputs))
    if is_quantized and not operator.is_custom and operator.kind in _QUANTIZED:
        return _QUANTIZED[operator.kind]
    if entry is None:
        raise Unsupported(f"this {'custom ' * operator.is_custom}operator is not supported")
    if is_quantized and not entry.takes_quantized:
        raise Unsupported("this operator is not supported for quantised data")
    return entry.convert


def is_convertible(operator: Operator) -> bool:
    try:
        find_converter(operator)
    except Unsupported:
        return False
    return True


def supported_ops() -> list[str]:
    """The operators that can be converted, at least in their usual forms."""
    return sorted({kind for kind, _ in _ENTRIES} | _QUANTIZED.keys())


def quantized_ops() -> list[str]:
    """Those of them that take quantised data."""
    unchanged = {kind for (kind, _), entry in _ENTRIES.items() if entry.takes_quantized}
    return sorted(unchanged | _QUANTIZED.keys())
