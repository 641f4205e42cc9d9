"""Convolution and pooling."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

from edgekiln.frontends import windows as sliding
from edgekiln.frontends.addressing import row_numbers
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node
from edgekiln.frontends.transposed import convolve_transposed
from edgekiln.ops import Window
from edgekiln.symbolic import Dim, ceil_div

_Sizes: TypeAlias = Sequence[Dim]


def _each(given: _Sizes, rank: int) -> list[int]:
    """One number serves all axes."""
    return [fixed(x, "a window") for x in given] * (rank // len(given))


def _windows(
    rank: int, size: _Sizes, strides: _Sizes, padding: _Sizes, dilations: _Sizes
) -> list[Window]:
    lists = size, strides or size, dilations, padding, padding
    return list(map(Window._make, zip(*(_each(x, rank) for x in lists), strict=True)))


@converts("convolution")
def convolution(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    strides: _Sizes,
    padding: _Sizes,
    dilations: _Sizes,
    is_transposed: bool,
    extension: _Sizes,
    groups: Dim,
) -> Tensor:
    windows = _windows(x.rank - 2, weights.shape[2:], strides, padding, dilations)
    if is_transposed:
        pairs = zip(windows, _each(extension, x.rank - 2), strict=True)
        windows = [window._replace(after=window.after - more) for window, more in pairs]
    convolve = convolve_transposed if is_transposed else sliding.convolve
    y = convolve(x, weights, windows, fixed(groups, "its groups"))
    return y + bias.along(1, y.rank) if bias else y


def _rank(node: Node) -> int:
    return 3 if "3d" in node.kind else 2


def _to_ceiling(x: Tensor, windows: Sequence[Window]) -> list[Window]:
    return list(map(sliding.pad_to_ceiling, windows, x.shape[-len(windows) :]))


def _like(x: Tensor, y: Tensor) -> Tensor:
    """Without the batch axis, if `x` came without one."""
    return y.reshape(*y.shape[-x.rank :])


@converts("max_pool2d_with_indices max_pool3d_with_indices")
def max_pool(
    node: Node,
    x: Tensor,
    size: _Sizes,
    strides: _Sizes,
    padding: _Sizes,
    dilations: _Sizes,
    rounds_up: bool,
) -> list[Tensor]:
    windows = _windows(_rank(node), size, strides, padding, dilations)
    windows = _to_ceiling(x, windows) if rounds_up else windows
    batch = x.with_rank(2 + len(windows))
    results = [sliding.pool(batch, "max", windows)]
    if node.wants(1):
        labels = row_numbers(list(map(batch.positions, range(2, batch.rank))), batch.shape[2:])
        results.append(sliding.label_of_maximum(batch, results[0], labels, windows))
    return [_like(x, y) for y in results]


@converts("avg_pool2d avg_pool3d")
def average_pool(
    node: Node,
    x: Tensor,
    size: _Sizes,
    strides: _Sizes,
    padding: _Sizes,
    rounds_up: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    declared = _windows(_rank(node), size, strides, padding, [1])
    windows = _to_ceiling(x, declared) if rounds_up else declared
    batch = node.operand(x).with_rank(2 + len(windows))
    if divisor:
        return _like(x, sliding.pool(batch, "sum", windows) / divisor)
    counted = [(w.before, w.after) if counts_padding else (0, 0) for w in declared]
    return _like(x, sliding.average(batch, windows, counted))


@converts("_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_pool(node: Node, x: Tensor, sizes: _Sizes) -> Tensor | list[Tensor]:
    """An axis at a time, since each cell is a box."""
    is_max, y = "max" in node.kind, node.operand(x)
    for axis, size in enumerate(sizes, x.rank - len(sizes)):
        extent = y.shape[axis]
        if size == 1 or extent % size == 0:
            split = y.reshape(*y.shape[:axis], size, extent // size, *y.shape[axis + 1 :])
            y = _pooled(split, axis + 1, is_max).squeeze([axis + 1])
            continue
        edges = [i * extent for i in range(fixed(size, "its size") + 1)]
        spans = ((start // size, ceil_div(stop, size)) for start, stop in pairwise(edges))
        cells = (y.slice(axis, start, stop - start) for start, stop in spans)
        y = concat([_pooled(cell, axis, is_max) for cell in cells], axis)
    return [y] if is_max else y


def _pooled(x: Tensor, axis: int, is_max: bool) -> Tensor:
    if x.shape[axis] == 1:
        return x
    return x.reduce("max", [axis]) if is_max else x.mean([axis])
