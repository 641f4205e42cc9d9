"""Convolution and pooling of channel-first tensors, with one `Window` for each spatial axis.

The core ops slide over two axes. One is a map of height 1, and further ones join the batch.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypedDict

from edgekiln import ops
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ops import Window
from edgekiln.symbolic import Dim, ceil_div, maximum, product, upper

POINT = Window(size=1, stride=1, dilation=1, before=0, after=0)
"""The window that leaves an axis as it is."""


class _Geometry(TypedDict):
    size: tuple[int, int]
    strides: tuple[int, int]
    dilations: tuple[int, int]
    before: tuple[int, int]
    after: tuple[int, int]


def _geometry(windows: Sequence[Window]) -> _Geometry:
    rows, columns = windows
    size, strides, dilations, before, after = zip(rows, columns, strict=True)
    return _Geometry(size=size, strides=strides, dilations=dilations, before=before, after=after)


def share_padding(window: Window, total: int, *, odd_cell_last: bool) -> Window:
    before = total // 2 if odd_cell_last else total - total // 2
    return window._replace(before=before, after=total - before)


def pad_to_same(window: Window, extent: Dim, *, odd_cell_last: bool) -> Window:
    """`window`, padded to fit `⌈extent / stride⌉` times."""
    last = (ceil_div(extent, window.stride) - 1) * window.stride
    total = fixed(maximum(0, last + window.reach - extent), "automatic padding")
    return share_padding(window, total, odd_cell_last=odd_cell_last)


def pad_to_ceiling(window: Window, extent: Dim) -> Window:
    """`window`, padded so that a last partial step counts, unless it starts in the end padding."""
    padded = window._replace(after=min(window.after + window.stride - 1, window.reach - 1))
    if not isinstance(extent, int):
        return padded
    used = window.source(padded.positions(extent) - 1, 0) + window.reach - extent
    return window._replace(after=min(padded.after, max(window.after, fixed(used, "padding"))))


def tapped(x: Tensor, axis: int, window: Window, tap: int, fill: float = 0.0) -> Tensor:
    """What one tap of a window sees at each of its positions along `axis`."""
    count = window.positions(x.shape[axis])
    padded = pad_axis(x, axis, window.before, window.after, fill)
    return padded.slice(axis, tap * window.dilation, count, window.stride)


def spread(x: Tensor, axis: int, window: Window, tap: int, length: Dim) -> Tensor:
    """The transpose of `tapped`: each element where the tap saw it, in `length` cells of zeros."""
    outer, count, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spaced = pad_axis(x.reshape(*outer, count, 1, *inner), axis + 1, 0, window.stride - 1)
    spaced = spaced.reshape(*outer, count * window.stride, *inner)
    first = tap * window.dilation - window.before
    beyond = upper(length - first - spaced.shape[axis])
    return pad_axis(spaced, axis, max(first, 0), max(beyond, 0)).slice(axis, max(-first, 0), length)


def pad_axis(x: Tensor, axis: int, before: int, after: int, fill: float = 0.0) -> Tensor:
    is_it = [other == axis for other in range(x.rank)]
    return x.pad([before * it for it in is_it], [after * it for it in is_it], fill)


def as_map(x: Tensor) -> Tensor:
    """A signal as a map of height 1."""
    return x.reshape(*x.shape[:2], 1, x.shape[2])


def by_layers(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` of each layer of the first spatial axis, all in one batch."""
    batch, channels, depth, *rest = x.shape
    y = function(x.move_axis(2, 1).reshape(batch * depth, channels, *rest))
    return y.reshape(batch, depth, *y.shape[1:]).move_axis(1, 2)


def convolve(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    first, *rest = windows
    if not rest:
        return convolve(as_map(x), as_map(weights), [POINT, first], groups).squeeze([2])
    if len(rest) == 1:
        return apply(ops.Conv(groups=groups, **_geometry(windows)), x, weights)

    def term(tap: int) -> Tensor:
        kernel = weights.slice(2, tap, 1).squeeze([2])
        return by_layers(tapped(x, 2, first, tap), lambda y: convolve(y, kernel, rest, groups))

    return reduce(Tensor.__add__, map(term, range(first.size)))


def pool(x: Tensor, kind: str, windows: Sequence[Window]) -> Tensor:
    first, *rest = windows
    if not rest:
        return pool(as_map(x), kind, [POINT, first]).squeeze([2])
    if len(rest) == 1:
        return apply(ops.Pool(kind=kind, **_geometry(windows)), x)
    layers = by_layers(x, lambda y: pool(y, kind, rest))
    y = pool(layers.reshape(*layers.shape[:3], product(layers.shape[3:])), kind, [first, POINT])
    return y.reshape(*y.shape[:3], *layers.shape[3:])


def label_of_maximum(
    x: Tensor, maxima: Tensor, labels: Tensor, windows: Sequence[Window]
) -> Tensor:
    """For each window, the label of the first element that holds its maximum. None is negative."""
    found = labels.scalar(-1)
    for taps in itertools.product(*(range(window.size)[::-1] for window in windows)):
        seen, label = x, labels
        for axis, (window, tap) in enumerate(zip(windows, taps, strict=True), 2):
            seen, label = tapped(seen, axis, window, tap), tapped(label, axis, window, tap, -1)
        holds_it = seen.map("equal", maxima) | ~seen.map("equal", seen)
        found = (holds_it & (label >= 0)).select(label, found)
    return found


def average(x: Tensor, windows: Sequence[Window], counted: Sequence[tuple[int, int]]) -> Tensor:
    """The mean of each window. `counted` is how much padding counts as data, at each axis' ends."""
    total = pool(x, "sum", windows)
    uncounted = [
        window._replace(before=window.before - before, after=max(0, window.after - after))
        for window, (before, after) in zip(windows, counted, strict=True)
    ]
    if not any(window.before or window.after for window in uncounted):
        return total / math.prod(window.size for window in windows)
    extents = (
        extent + (whole.before - rest.before) + (whole.after - rest.after)
        for extent, whole, rest in zip(x.shape[2:], windows, uncounted, strict=True)
    )
    counts = pool(x.full((1, 1, *extents), 1), "sum", uncounted)
    return total / counts.map("max", 1)  # A dilated window can miss the data altogether.
