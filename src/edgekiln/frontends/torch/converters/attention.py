"""Attention, and the fused operators that `nn.TransformerEncoderLayer` and its kin call."""

import math
from typing import Any

from edgekiln.dtypes import DType
from edgekiln.frontends import activations, attention, recurrent
from edgekiln.frontends.products import matmul, transposed
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters.layers import layer_norm
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node
from edgekiln.symbolic import product

_PADDING_MASK = 1


@converts("scaled_dot_product_attention")
def attend(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    *_: object,
) -> Tensor:
    refuse_if(dropout, "dropout is not supported")
    zero, outer = node.operand(0), queries.shape[:-2]
    if mask and mask.dtype == DType.bool:
        mask = mask.select(zero, -math.inf)
    if is_causal:
        is_past = _rows(keys).transpose(1, 0) <= _rows(queries)
        mask = is_past.select(mask or zero, -math.inf)

    def by_heads(x: Tensor) -> Tensor:
        if len(outer) > 2:
            x = x.broadcast((*outer[:-1], *x.with_rank(3).shape[-3:]))
            x = x.reshape(product(outer[:-1]), *x.shape[-3:])
        return node.operand(x).with_rank(4)

    queries, keys, values = map(by_heads, (queries, keys, values))
    y = attention.attend(queries, keys, values, mask and by_heads(mask), scale=scale).result
    return y.reshape(*outer, *y.shape[2:])


def _rows(x: Tensor) -> Tensor:
    return x.positions(x.rank - 2).reshape(x.shape[-2], 1)


@converts("_scaled_dot_product_flash_attention_for_cpu")
def attend_in_blocks(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    return [attend(node, queries, keys, values, mask, dropout, is_causal, scale)]


def _linear(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return matmul(x, transposed(weights)) + bias


@converts("_native_multi_head_attention")
def attention_layer(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    width: int,
    heads: int,
    inward: Tensor,
    inward_bias: Tensor,
    outward: Tensor,
    outward_bias: Tensor,
    mask: Tensor | None,
    gives_weights: bool = False,
    averages_weights: bool = False,
    mask_kind: int | None = None,
) -> list[Tensor]:
    """Whatever is not zero in the mask is hidden."""
    thirds = recurrent.pieces(transposed(inward), 3), recurrent.pieces(inward_bias, 3)
    queries, keys, values = (
        attention.split_heads(matmul(x, weights) + bias, heads)
        for x, weights, bias in zip((queries, keys, values), *thirds, strict=True)
    )
    if mask and mask.rank == 2 and mask_kind == _PADDING_MASK:
        mask = mask.reshape(mask.shape[0], 1, 1, mask.shape[1])
    bias = mask and mask.cast(DType.bool).select(queries.scalar(-math.inf), 0)
    found = attention.attend(queries, keys, values, bias)
    y = _linear(attention.merge_heads(found.result), outward, outward_bias)
    weights = found.weights.mean([1]).squeeze([1]) if averages_weights else found.weights
    return [y, weights] if gives_weights else [y]


@converts("_transformer_encoder_layer_fwd")
def encoder_layer(node: Node, x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (uses_gelu, norms_first, epsilon), norms = rest[:4], rest[4:7], rest[7:11]
    up, down, (mask, mask_kind) = rest[11:13], rest[13:15], rest[15:]

    def mixed(x: Tensor) -> Tensor:
        given: list[Any] = [*projections, mask, False, False, mask_kind]
        return attention_layer(node, x, x, x, width, heads, *given)[0]

    def fed_forward(x: Tensor) -> Tensor:
        y = _linear(x, *up)
        y = activations.gaussian_unit(y, approximate=False) if uses_gelu else y.map("max", 0)
        return _linear(y, *down)

    for step, (gain, bias) in (mixed, norms[:2]), (fed_forward, norms[2:]):
        if norms_first:
            x += step(layer_norm(node, x, [width], gain, bias, epsilon)[0])
        else:
            x = layer_norm(node, x + step(x), [width], gain, bias, epsilon)[0]
    return x
