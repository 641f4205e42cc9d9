"""An op on float16 rounds once, however many core ops it is decomposed into."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

from onnx import NodeProto

from edgekiln import ir, ops
from edgekiln.dtypes import DType
from edgekiln.frontends.onnx.source import domain_of
from edgekiln.frontends.tensor import Tensor

Lookup: TypeAlias = Callable[[str], Tensor]
Outputs: TypeAlias = dict[str, Tensor]

_STEPWISE = {("", "Attention"), ("", "Softmax")}
"""The standard's test data has these rounded at every step."""


def rounded_once(
    proto: NodeProto, convert: Callable[[Lookup], Outputs], lookup: Lookup, builder: ir.Builder
) -> Outputs:
    """A node's outputs, converted anew from float32 inputs if they were rounded along the way.

    The first attempt settles each output's type, and keeps ops that only move data in float16.
    """
    start = len(builder.nodes)
    outputs = convert(lookup)
    roundings = sum(map(_rounds, builder.nodes[start:]))
    if roundings < 2 or _is_stepwise(proto) or all(x.dtype != DType.f16 for x in outputs.values()):
        return outputs
    wide = convert(cache(lambda name: lookup(name).widened()))
    return {name: wide[name].cast(x.dtype) for name, x in outputs.items()}


def _rounds(node: ir.Node) -> bool:
    is_exact = isinstance(node.op, ir.Constant | ops.Mover)
    return not is_exact and any(result.dtype == DType.f16 for result in node.results)


def _is_stepwise(proto: NodeProto) -> bool:
    """The nodes of a nested graph each round for themselves."""
    has_graph = any(attribute.HasField("g") for attribute in proto.attribute)
    return has_graph or (domain_of(proto), proto.op_type) in _STEPWISE
