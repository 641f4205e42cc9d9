"""The table of converters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.openvino.parsing import Layer
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor

Converter: TypeAlias = Callable[[Node], Tensor | Sequence[Tensor]]
"""Gives a layer's outputs in core ops."""

NEWEST_OPSET = 17
"""A later one could give an operation another meaning."""
_OPSETS = {f"opset{number}": number for number in range(1, NEWEST_OPSET + 1)}


class _Entry(NamedTuple):
    kind: str
    convert: Converter
    since: int


_ENTRIES: dict[str, _Entry] = {}


def converts(*kinds: str, since: int = 1) -> Callable[[Converter], Converter]:
    """For the forms that these operations have from opset `since` on."""

    def register(converter: Converter) -> Converter:
        _ENTRIES.update({kind.lower(): _Entry(kind, converter, since) for kind in kinds})
        return converter

    return register


def find_converter(layer: Layer) -> Converter:
    if (entry := _ENTRIES.get(layer.kind.lower())) is None:
        raise Unsupported("this operation is not supported")
    is_known = _OPSETS.get(layer.version, 0) >= entry.since
    refuse_if(not is_known, f"its version {layer.version!r} is not supported")
    return entry.convert


def supported_ops() -> list[str]:
    """The operations that can be converted, at least in their usual forms."""
    return [_ENTRIES[key].kind for key in sorted(_ENTRIES)]
