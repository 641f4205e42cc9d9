"""onnxruntime's attention ops. Their masks add a large negative number, not minus infinity."""

import numpy as np

from edgekiln import ops
from edgekiln.frontends.attention import attend, merge_heads, split_heads
from edgekiln.frontends.onnx.converters.microsoft import converts, plus
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.products import matmul
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply_many, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim


@converts("Attention")
def projected_attention(node: Node) -> list[Tensor]:
    node.ignore_input(6)  # Only a shared buffer needs to be told its length.
    x, weights = node.inputs(2)
    require(weights.rank == 2, f"the weights are {weights.type}")
    projected = plus(matmul(x, weights), node.optional(2))
    return self_attention(node, projected, *map(node.optional, (3, 4, 5)))


def self_attention(
    node: Node, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    """`projected` holds the queries, keys and values side by side."""
    for name in "do_rotary", "past_present_share_buffer":
        refuse_if(node.flag(name), f"{name} is not supported")
    node.ignore("rotary_embedding_dim")
    heads, width = node.integer("num_heads"), projected.shape[-1]
    widths: list[Dim] = [*node.integers("qkv_hidden_sizes", ())] or [width // 3] * 3
    require(len(widths) == 3, f"qkv_hidden_sizes is {widths}")
    parts = apply_many(ops.Split(2, tuple(widths)), projected)
    queries, keys, values = (split_heads(part, heads) for part in parts)
    if past:
        require(past.shape[:1] == (2,), f"the cache is {past.type}")
        keys = concat([past.slice(0, 0, 1).squeeze([0]), keys], 2)
        values = concat([past.slice(0, 1, 1).squeeze([0]), values], 2)
    y = _attended(node, queries, keys, values, mask, bias)
    if not any(node.outputs[1:]):
        return [y]
    return [y, concat([keys.with_rank(5), values.with_rank(5)], 0)]


@converts("MultiHeadAttention")
def multi_head_attention(node: Node) -> list[Tensor]:
    heads = node.integer("num_heads")
    refuse_if(not node.has_input(2), "packed queries, keys and values are not supported")
    refuse_if(node.has_input(8) or node.has_input(9), "a shared cache is not supported")
    parts = node.inputs(3)
    if bias := node.optional(3):
        refuse_if(any(x.rank != 3 for x in parts), "a bias for keys by head is not supported")
        biases = apply_many(ops.Split(0, tuple(x.shape[2] for x in parts)), bias)
        parts = list(map(Tensor.__add__, parts, biases))
    queries, keys, values = (x if x.rank == 4 else split_heads(x, heads) for x in parts)
    if node.has_input(6) or node.has_input(7):
        keys, values = concat([node.input(6), keys], 2), concat([node.input(7), values], 2)
    past = node.input(6).shape[2] if node.has_input(6) else 0
    is_self = keys.shape[2] == past + queries.shape[2]
    refuse_if(
        node.flag("unidirectional") and not is_self, "causal cross-attention is not supported"
    )
    y = _attended(node, queries, keys, values, node.optional(4), node.optional(5))
    return [y, keys, values]


def _attended(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    scale, penalty = node.real("scale", 0.0) or None, node.real("mask_filter_value", -10000.0)
    key = keys.positions(2).move_axis(2, 3)
    if mask is not None:
        masking = _visible(mask, key, queries.shape[0]).select(queries.scalar(0), penalty)
        bias = masking if bias is None else bias + masking
    if node.flag("unidirectional"):
        query = queries.positions(2) + key.size(keys.shape[2] - queries.shape[2])
        bias = (key <= query).select(bias or queries.scalar(0), -np.inf)
    return merge_heads(attend(queries, keys, values, bias, scale=scale).result)


def _visible(mask: Tensor, key: Tensor, batch: Dim) -> Tensor:
    """A mask marks keys, for all queries or for each, or gives their ends and maybe starts."""
    if mask.rank in (2, 3):
        *outer, length = mask.shape
        return (mask > 0).reshape(outer[0], 1, outer[1] if mask.rank == 3 else 1, length)
    is_known = mask.shape in ((batch,), (2 * batch,))
    refuse_if(not is_known, f"a mask of {mask.type} is not supported")
    bounds = mask.cast(key.dtype).along(0, 4)
    is_early = key < bounds.slice(0, 0, batch)
    return is_early if mask.shape == (batch,) else is_early & (key >= bounds.slice(0, batch, batch))
