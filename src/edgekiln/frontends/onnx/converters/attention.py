"""Attention and rotary position embeddings."""

import operator
from functools import reduce

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import addressing
from edgekiln.frontends.attention import attend, merge_heads, rotate, split_heads
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim


def _by_heads(node: Node, position: int, attribute: str) -> Tensor:
    x = node.input(position)
    if x.rank == 3:
        return split_heads(x, node.integer(attribute))
    fits = x.rank == 4 and node.integer(attribute, 0) in (0, x.shape[1])
    require(fits, f"{attribute} does not fit {x.type}")
    return x


@converts("Attention")
def attention(node: Node) -> list[Tensor]:
    scale, cap = node.real("scale") if node.has("scale") else None, node.real("softcap", 0.0)
    precision, stage = node.dtype("softmax_precision"), node.integer("qk_matmul_output_mode", 0)
    require(0 <= stage <= 3, f"qk_matmul_output_mode is {stage}")
    queries = _by_heads(node, 0, "q_num_heads")
    keys, values = (_by_heads(node, position, "kv_num_heads") for position in (1, 2))
    past: Dim = 0
    if node.has_input(4) or node.has_input(5):
        require(not node.has_input(6), "it has both a cache and the lengths of padded keys")
        keys, values = concat([node.input(4), keys], 2), concat([node.input(5), values], 2)
        past = node.input(4).shape[2]
    bias = _bias(node, queries, keys.shape[2], past)
    stages = attend(queries, keys, values, bias, scale=scale, cap=cap, precision=precision)
    y = stages.result if node.input().rank == 4 else merge_heads(stages.result)
    return [y, keys, values, stages[stage]]


def _bias(node: Node, queries: Tensor, length: Dim, past: Dim) -> Tensor | None:
    """What is added to the scores: the mask, and -inf for the keys that a query may not see."""
    bias, conditions = node.optional(3), _visibility(node, queries, length, past)
    if bias is not None:
        require(bias.rank, "its mask is a scalar")
        if bias.dtype == DType.bool:
            bias = bias.select(queries.scalar(0), -np.inf)
        missing = fixed(length - bias.shape[-1], "the number of keys beyond the mask")
        bias = bias.cast(queries.dtype).with_rank(4).pad([0] * 4, [0, 0, 0, missing], -np.inf)
    if not conditions:
        return bias
    return reduce(operator.and_, conditions).select(bias or queries.scalar(0), -np.inf)


def _visibility(node: Node, queries: Tensor, length: Dim, past: Dim) -> list[Tensor]:
    """The conditions on a query's and a key's positions under which the one sees the other."""
    behind, ahead = node.integer("left_window_size", -1), node.integer("right_window_size", -1)
    require(min(behind, ahead) >= -1, "a window's size is negative")
    ahead = 0 if node.flag("is_causal") else ahead
    query = queries.positions(2).cast(DType.i64)
    key, conditions = query.counting(length).with_rank(4), []
    if lengths := node.optional(6):  # The queries are the last steps before the padding.
        lengths = lengths.along(0, 4)
        query += lengths - query.size(queries.shape[2])
        conditions.append(key < lengths)
    elif past != 0:
        query += query.size(past)
    if behind >= 0:
        conditions.append(query - key <= behind)
    if ahead >= 0:
        conditions.append(key - query <= ahead)
    return conditions


@converts("RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    interleaved, turned = node.flag("interleaved"), node.integer("rotary_embedding_dim", 0)
    x, tables = _by_heads(node, 0, "num_heads"), [node.input(1), node.input(2)]
    if steps := node.optional(3):
        tables = [addressing.gather(table, 0, steps, from_end=False) for table in tables]
    pairs = (turned or x.shape[3]) // 2
    fits = all(table.shape[2:] == (pairs,) for table in tables)
    require(fits, f"its tables do not hold {pairs} angles for each step")
    cos, sin = (table.reshape(table.shape[0], 1, *table.shape[1:]) for table in tables)
    y = rotate(x, cos, sin, interleaved=interleaved)
    return y if node.input().rank == 4 else merge_heads(y)
