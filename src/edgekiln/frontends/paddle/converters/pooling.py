"""Pools, whose windows have a given size or adapt to a given number of results."""

from collections.abc import Sequence

import numpy as np

from edgekiln.frontends import windows as sliding
from edgekiln.frontends.addressing import row_numbers
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.converters.sliding import windows_of
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.shaping import unsqueeze
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.symbolic import upper

_LARGEST_MASK = 1 << 24


@converts("pool2d", "pool3d", inputs="X kernel_size")
def pool(node: Node) -> Tensor:
    kind = node.choice("pooling_type", ["max", "avg"])
    return node.in_own_layout(_pooled(node, node.channels_first(node.floats()), kind))


@converts("max_pool2d_with_index", outputs="Out Mask")
def max_pool_with_positions(node: Node) -> Results:
    x = node.floats(rank=4)
    y = _pooled(node, x, "max")
    if node.flag("adaptive") or node.flag("global_pooling"):
        return [y]
    labels = row_numbers([x.positions(2), x.positions(3)], x.shape[2:]).broadcast(x.shape)
    windows = _rounded(node, x, windows_of(node, x, node.dims("ksize", "kernel_size")))
    return [y, sliding.label_of_maximum(x, y, labels, windows)]


def _pooled(node: Node, x: Tensor, kind: str) -> Tensor:
    sizes = node.integers("ksize", "kernel_size")
    if node.flag("global_pooling"):
        return _reduced(x, kind, range(2, x.rank))
    if node.flag("adaptive"):
        return _adaptive(x, kind, sizes)
    declared = windows_of(node, x, sizes)
    windows = _rounded(node, x, declared)
    if kind == "max":
        return sliding.pool(x, "max", windows)
    # Paddle counts as much padding at the end as there is at the start.
    is_exclusive = node.flag("exclusive", default=True)
    counted = [(0, 0) if is_exclusive else (w.before, w.before) for w in declared]
    return sliding.average(x.widened(), windows, counted).cast(x.dtype)


def _rounded(node: Node, x: Tensor, windows: Sequence[Window]) -> Sequence[Window]:
    if not node.flag("ceil_mode"):
        return windows
    padded = list(map(sliding.pad_to_ceiling, windows, x.shape[2:]))
    for window, ours, extent in zip(windows, padded, x.shape[2:], strict=True):
        paddles = window._replace(after=window.after + window.stride - 1)
        is_empty = ours.positions(extent) != paddles.positions(extent)
        refuse_if(is_empty, "ceil_mode can add a window that holds only padding")
    return padded


def _reduced(x: Tensor, kind: str, axes: Sequence[int]) -> Tensor:
    return x.reduce("max", axes) if kind == "max" else x.mean(axes)


def _adaptive(x: Tensor, kind: str, counts: Sequence[int]) -> Tensor:
    require(
        x.rank == 2 + len(counts) and min(counts, default=0) >= 1,
        f"cannot pool {x.type} to {counts}",
    )
    x = _reduced(x, kind, [axis for axis, count in enumerate(counts, 2) if count == 1])
    pairs = list(zip(x.shape[2:], counts, strict=True))
    sizes = [n // count for n, count in pairs if isinstance(n, int) and n % count == 0]
    if len(sizes) == len(counts) and max(sizes) > 1:
        windows = [Window(size, size, 1, 0, 0) for size in sizes]
        if kind == "max":
            return sliding.pool(x, "max", windows)
        return sliding.average(x, windows, [(0, 0)] * len(sizes))
    for axis, (extent, count) in enumerate(pairs, 2):
        if extent != count:
            x = _into_cells(x, kind, axis, count)
    return x


def _into_cells(x: Tensor, kind: str, axis: int, count: int) -> Tensor:
    """Cell `i` takes each element that overlaps the `i`th of `count` equal parts of the axis."""
    refuse_if(
        count * upper(x.shape[axis]) > _LARGEST_MASK, f"cannot pool {x.type} to {count} cells"
    )
    x = unsqueeze(x, [axis])
    places = x.positions(axis + 1)
    cells, extent = places.counting(count).along(axis, x.rank), places.size(x.shape[axis + 1])
    is_in = ((places + 1) * count > cells * extent) & (places * count < (cells + 1) * extent)
    if kind == "max":
        return is_in.select(x, -np.inf).reduce("max", [axis + 1]).squeeze([axis + 1])
    total, terms = (y.reduce("sum", [axis + 1]) for y in (is_in.select(x, 0), is_in.cast(x.dtype)))
    return (total / terms).squeeze([axis + 1])
