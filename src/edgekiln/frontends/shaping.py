"""Rearranging whole tensors, as most formats describe it."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array
from edgekiln.frontends import dimensions, limits
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.dimensions import is_equal, is_less
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import Shape, TensorType, require
from edgekiln.symbolic import Dim, ceil_div, maximum, product


def reshape(x: Tensor, dims: Sequence[Dim], *, zero_copies: bool) -> Tensor:
    """A -1 takes up what is left, and with `zero_copies` a 0 keeps the input's size there."""
    shape = list(dims)
    for axis, dim in enumerate(shape):
        require(not is_less(dim, -1), f"the shape {shape} is negative")
        if zero_copies and x.shape[axis : axis + 1] != (dim,) and is_equal(dim, 0):
            require(axis < x.rank, f"the shape {shape} copies an axis that {x.type} lacks")
            shape[axis] = x.shape[axis]
    if open_axes := [axis for axis, dim in enumerate(shape) if is_less(dim, 0)]:
        others = product(ops.with_axis(tuple(shape), open_axes[0], 1))
        require(len(open_axes) == 1 and not is_equal(others, 0), f"the shape {shape} is ambiguous")
        shape[open_axes[0]] = x.type.size // others
    return x.reshape(*shape)


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`axes` are the result's, and may count from its end."""
    shape = list(x.shape)
    for axis in sorted(resolve_axes(axes, x.rank + len(axes))):
        shape.insert(axis, 1)
    return x.reshape(*shape)


def join(pieces: Sequence[Tensor], axis: int) -> Tensor:
    """`concat`, where `axis` may count from the end and pieces may be empty."""
    axis = resolve_axis(axis, pieces[0].rank)
    require(len({piece.rank for piece in pieces}) == 1, "its inputs differ in rank")
    return concat([piece for piece in pieces if piece.shape[axis] != 0] or pieces, axis)


def expand(x: Tensor, shape: Shape) -> Tensor:
    """Broadcasting both ways: a 1 in `shape` keeps the input's size."""
    x = x.with_rank(len(shape))
    shape = (1,) * (x.rank - len(shape)) + shape
    return x.broadcast(tuple(a if b == 1 else b for a, b in zip(x.shape, shape, strict=True)))


def tile(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    require(len(repeats) == x.rank, f"{len(repeats)} repeats do not fit {x.type}")
    for axis, times in enumerate(repeats):
        if times != 1:
            outer, extent, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            x = x.reshape(*outer, 1, extent, *inner).broadcast((*outer, times, extent, *inner))
            x = x.reshape(*outer, times * extent, *inner)
    return x


def depth_to_space(x: Tensor, side: int, *, block_first: bool) -> Tensor:
    """With `block_first`, a channel's place in its block varies slowest. Otherwise fastest."""
    batch, depth, *extents = x.shape
    rank = len(extents)
    block, channels = [side] * rank, depth // side**rank
    x = x.reshape(batch, *([*block, channels] if block_first else [channels, *block]), *extents)
    channel, offset = (1 + rank, 1) if block_first else (1, 2)
    pairs = chain.from_iterable((2 + rank + axis, offset + axis) for axis in range(rank))
    x = x.transpose(0, channel, *pairs)
    return x.reshape(batch, channels, *(extent * side for extent in extents))


def space_to_depth(x: Tensor, side: int, *, block_first: bool) -> Tensor:
    """The inverse of `depth_to_space`."""
    batch, channels, *extents = x.shape
    counts = [extent // side for extent in extents]
    x = x.reshape(batch, channels, *chain.from_iterable((count, side) for count in counts))
    block = range(3, x.rank, 2)
    x = x.transpose(0, *([*block, 1] if block_first else [1, *block]), *range(2, x.rank, 2))
    return x.reshape(batch, channels * side ** len(counts), *counts)


def space_to_batch(x: Tensor, blocks: Sequence[int]) -> Tensor:
    """Each place in a block becomes an image. `blocks` are for the axes from the second on."""
    end = 1 + len(blocks)
    batch, extents, rest = x.shape[0], x.shape[1:end], x.shape[end:]
    counts = [extent // block for extent, block in zip(extents, blocks, strict=True)]
    x = x.reshape(batch, *chain.from_iterable(zip(counts, blocks, strict=True)), *rest)
    split = 2 * end - 1
    x = x.transpose(*range(2, split, 2), 0, *range(1, split, 2), *range(split, x.rank))
    return x.reshape(batch * product(blocks), *counts, *rest)


def batch_to_space(x: Tensor, blocks: Sequence[int]) -> Tensor:
    """The inverse of `space_to_batch`."""
    end = 1 + len(blocks)
    batch, counts, rest = x.shape[0] // product(blocks), x.shape[1:end], x.shape[end:]
    x = x.reshape(*blocks, batch, *counts, *rest)
    pairs = chain.from_iterable((end + axis, axis) for axis in range(len(blocks)))
    x = x.transpose(len(blocks), *pairs, *range(2 * end - 1, x.rank))
    return x.reshape(batch, *map(product, zip(counts, blocks, strict=True)), *rest)


def progression(first: Tensor, bounds: Sequence[Array]) -> Tensor:
    """Python's `range`, for any type. `bounds` are `first` itself, the limit and the delta."""
    start, limit, delta = (x.item() for x in bounds)
    require(delta != 0, "its delta is 0")
    if any(x.dtype == object for x in bounds):
        start, limit, delta = (dimensions.whole(x).item() for x in bounds)
        delta = fixed(delta, "its delta")
        count = ceil_div(limit - start if delta > 0 else start - limit, abs(delta))
        steps = first.counting(maximum(count, 0))
        steps = steps if delta == 1 else steps * delta
        return steps if start == 0 else steps + first.reshape()
    is_float = first.dtype.is_float
    count = math.ceil((limit - start) / delta) if is_float else -((start - limit) // delta)
    limits.check_tensor(TensorType(first.dtype, (count,)))
    return first.constant((start + delta * np.arange(max(count, 0))).astype(first.dtype.numpy))
