"""The table of converters."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.tensor import Tensor

Converter: TypeAlias = Callable[[Node], Tensor | Sequence[Tensor]]
"""Gives a node's outputs in core ops. If a model uses more than are given, the node is refused."""

CONVERTERS: dict[tuple[str, str], Converter] = {}
"""By domain and op. Any other op is converted through its function body, if it has one."""


def converts(*op_types: str, domain: str = "") -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update({(domain, op_type): converter for op_type in op_types})
        return converter

    return register


def supported_ops(domain: str = "") -> list[str]:
    """A domain's operators that have converters, at least for their usual forms."""
    return sorted(op_type for its_domain, op_type in CONVERTERS if its_domain == domain)
