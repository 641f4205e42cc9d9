"""Convolution and pooling of NCHW tensors, described by one `Window` for each spatial axis."""

from collections.abc import Sequence
from typing import TypedDict

from edgekiln import ops
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ops import Window
from edgekiln.symbolic import Dim, ceil_div, maximum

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


def convolve(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    return apply(ops.Conv(groups=groups, **_geometry(windows)), x, weights)


def pool(x: Tensor, kind: str, windows: Sequence[Window]) -> Tensor:
    return apply(ops.Pool(kind=kind, **_geometry(windows)), x)


def average(x: Tensor, windows: Sequence[Window], counted: Sequence[tuple[int, int]]) -> Tensor:
    """The mean of each window. `counted` is how much padding counts as data, at each axis' ends."""
    total = pool(x, "sum", windows)
    uncounted = [
        window._replace(before=window.before - before, after=max(0, window.after - after))
        for window, (before, after) in zip(windows, counted, strict=True)
    ]
    if not any(window.before or window.after for window in uncounted):
        return total / (windows[0].size * windows[1].size)
    extents = (
        extent + (whole.before - rest.before) + (whole.after - rest.after)
        for extent, whole, rest in zip(x.shape[2:], windows, uncounted, strict=True)
    )
    counts = pool(x.full((1, 1, *extents), 1), "sum", uncounted)
    return total / counts.map("max", 1)  # A dilated window can miss the data altogether.
