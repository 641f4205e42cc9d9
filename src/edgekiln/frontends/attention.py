"""Scaled dot-product attention and rotary embeddings, on `[batch, heads, steps, size]` tensors."""

import math
from typing import NamedTuple

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.normalizing import softmax
from edgekiln.frontends.products import matmul, transposed
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, apply, concat
from edgekiln.ir import require


class Attended(NamedTuple):
    """The result, after the stages that lead to it."""

    scores: Tensor
    capped: Tensor
    biased: Tensor
    weights: Tensor
    result: Tensor


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From `[batch, steps, heads * size]`."""
    require(x.rank == 3 and heads >= 1, f"cannot split {x.type} into {heads} heads")
    batch, steps, width = x.shape
    return x.reshape(batch, steps, heads, width // heads).transpose(0, 2, 1, 3)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, steps, size = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, steps, heads * size)


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Tensor | None,
    *,
    scale: float | None = None,
    cap: float = 0.0,
    precision: DType | None = None,
) -> Attended:
    """A query whose `bias` is -inf for every key gives zeros. `precision` is the softmax's."""
    require(queries.rank == keys.rank == values.rank == 4, "its operands differ in rank")
    _, heads, _, size = queries.shape
    if scale is None:
        scale = 1 / math.sqrt(max(fixed(size, "the size of a head"), 1))
    keys, values = (_shared(x, fixed(heads, "the number of heads")) for x in (keys, values))
    if queries.dtype == DType.f16 and scale > 0:  # The unscaled product could overflow.
        scores = matmul(queries * math.sqrt(scale), transposed(keys * math.sqrt(scale)))
    else:
        scores = matmul(queries, transposed(keys)) * scale
    capped = (scores / cap).map("tanh") * cap if cap > 0 else scores
    biased = capped if bias is None else capped + bias
    require(biased.shape == scores.shape, f"the mask does not fit the scores {scores.type}")
    weights = softmax(biased.cast(precision or biased.dtype), 3).cast(values.dtype)
    result = matmul(weights, values)
    if bias is not None:
        is_blind = bias.with_rank(4).reduce("max", [3]).map("equal", -np.inf)
        if is_blind.data is None or is_blind.data.any():
            weights, result = (is_blind.select(x.scalar(0), x) for x in (weights, result))
    return Attended(scores, capped, biased, weights, result)


def _shared(x: Tensor, heads: int) -> Tensor:
    """Keys or values, with each head repeated for the group of queries that it serves."""
    groups = x.shape[1]
    require(groups != 0 and heads % groups == 0, f"{heads} heads do not form {groups} groups")
    if groups in (1, heads):
        return x
    return apply(ops.Repeat((1, heads // fixed(groups, "the heads"), 1, 1)), x)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool) -> Tensor:
    """Turn one pair of each head's leading elements for each angle in the tables' last axis."""
    pairs, size = cos.shape[-1], x.shape[3]
    second, step = (1, 2) if interleaved else (pairs, 1)
    real, imaginary = x.slice(3, 0, pairs, step), x.slice(3, second, pairs, step)
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    if interleaved:
        woven = concat([part.along(0, 5) for part in parts], 4)
        parts = [woven.reshape(*x.shape[:3], 2 * pairs)]
    rest = [] if size == 2 * pairs else [x.slice(3, 2 * pairs, size - 2 * pairs)]
    return concat(parts + rest, 3)
