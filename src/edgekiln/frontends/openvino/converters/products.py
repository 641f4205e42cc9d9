"""Matrix products and attention."""

import math

from edgekiln.dtypes import DType
from edgekiln.frontends import attention, products, shaping
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor


@converts("MatMul")
def matmul(node: Node) -> Tensor:
    flips = (node.attributes.flag(f"transpose_{side}", False) for side in "ab")
    pairs = zip(node.inputs(2), flips, strict=True)
    return products.matmul(*(products.transposed(x) if flip else x for x, flip in pairs))


@converts("Einsum")
def einsum(node: Node) -> Tensor:
    return products.einsum(node.attributes.text("equation"), node.inputs())


@converts("ScaledDotProductAttention")
def attend(node: Node) -> Tensor:
    refuse_if(node.has_input(5), "attention sinks are not supported")
    queries, keys, values = (node.floats(position) for position in range(3))
    rank = max(queries.rank, keys.rank, values.rank)
    refuse_if(rank > 4, "more than two batch axes are not supported")

    def with_heads(x: Tensor) -> Tensor:
        """A single batch axis may vary in size, and the number of heads may not."""
        return x.with_rank(4) if rank == 4 else shaping.unsqueeze(x.with_rank(3), [1])

    queries, keys, values = map(with_heads, (queries, keys, values))
    mask = with_heads(node.input(3)) if node.has_input(3) else None
    if node.attributes.flag("causal"):
        mask = keys.positions(2).transpose(0, 1, 3, 2) <= queries.positions(2)
    if mask and mask.dtype == DType.bool:
        mask = mask.select(queries.scalar(0), -math.inf)
    scale = node.optional(4)
    factor: float | None
    if scale and (scale.data is None or scale.is_symbolic):
        queries, factor = queries * scale.reshape(), 1.0
    else:
        factor = node.real(4, "scale") if scale else None
    y = attention.attend(queries, keys, values, mask, scale=factor).result
    return y.squeeze([1, 0][: 4 - rank])
