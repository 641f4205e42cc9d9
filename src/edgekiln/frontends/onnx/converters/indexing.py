"""Ops that pick parts of a tensor, or add to its edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekiln import ops
from edgekiln.frontends.dimensions import is_equal, is_less
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, needed, resolve_axes, resolve_axis
from edgekiln.frontends.tensor import Tensor, apply_many, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim, ceil_div, maximum, minimum, symbols_of, upper


def _from_start(position: Dim, extent: Dim) -> Dim:
    """A negative position counts from the end."""
    return position + extent if is_less(position, 0) else position


@converts("Slice")
def strided_slice(node: Node) -> Tensor:
    starts = needed(node.moved_dims("starts", 1, since=10), "starts")
    ends = needed(node.moved_dims("ends", 2, since=10), "ends")
    axes = node.moved_integers("axes", 3, since=10) or range(len(starts))
    steps = node.moved_integers("steps", 4, since=10) or [1] * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its lists differ in length")
    require(all(steps), "a step is 0")
    x = node.input()
    for axis, start, end, step in zip(resolve_axes(axes, x.rank), starts, ends, steps, strict=True):
        x = x.slice(axis, *_clamped_span(start, end, step, x.shape[axis]), step)
    return x


def _clamped_span(start: Dim, end: Dim, step: int, extent: Dim) -> tuple[Dim, Dim]:
    """The first position of a slice, and how many it has."""
    last = extent if step > 0 else extent - 1
    start = minimum(maximum(_from_start(start, extent), 0), last)
    end = minimum(maximum(_from_start(end, extent), 0 if step > 0 else -1), last)
    return start, maximum(0, ceil_div(end - start if step > 0 else start - end, abs(step)))


@converts("Split")
def split(node: Node) -> list[Tensor]:
    axis, count = node.integer("axis", 0), len(node.outputs)
    require(node.integer("num_outputs", count) == count, f"num_outputs is not {count}")
    sizes, x = node.moved_dims("split", 1, since=13), node.input()
    axis = resolve_axis(axis, x.rank)
    if not sizes:
        # Since opset 18 the last piece may be smaller. Before, the op finds any remainder.
        extent = x.shape[axis]
        sizes = [ceil_div(extent, count)] * count
        if node.opset >= 18:
            sizes[-1] = extent - sum(sizes[:-1])
    require(len(sizes) == count, f"it has {len(sizes)} sizes for {count} outputs")
    return apply_many(ops.Split(axis, tuple(sizes)), x)


@converts("Pad")
def pad(node: Node) -> Tensor:
    mode = node.choice("mode", ["constant", "reflect", "edge", "wrap"])
    pads = needed(node.moved_dims("pads", 1, since=11), "pads")
    listed = node.moved_integers("axes", 3, since=11)
    value = _pad_value(node, mode)
    x = node.input()
    axes = range(x.rank) if listed is None else resolve_axes(listed, x.rank)
    require(len(pads) == 2 * len(axes), f"{len(pads)} pads do not fit {len(axes)} axes")
    before: list[Dim] = [0] * x.rank
    after = before.copy()
    for axis, first, last in zip(axes, pads, pads[len(axes) :], strict=False):
        before[axis], after[axis] = first, last
    added = [maximum(width, 0) for width in before], [maximum(width, 0) for width in after]
    if mode == "constant":  # A crop may eat into the padding at the other end.
        return _crop(_surround(x, added[0], added[1], value), before, after)
    x = _crop(x, before, after)
    for axis, widths in enumerate(zip(*added, strict=True)):
        if any(widths):
            x = _extend(x, axis, widths, mode)
    return x


def _crop(x: Tensor, before: Sequence[Dim], after: Sequence[Dim]) -> Tensor:
    """Apply the pads that are negative."""
    for axis, (first, last) in enumerate(zip(before, after, strict=True)):
        x = x.slice(axis, maximum(-first, 0), x.shape[axis] + minimum(first, 0) + minimum(last, 0))
    return x


def _pad_value(node: Node, mode: str) -> Tensor | float:
    if mode != "constant":
        node.ignore("value")
        node.ignore_input(2)
    elif node.opset < 11:
        return node.real("value", 0.0)
    elif value := node.optional(2):
        fits = value.type.size == 1 and value.dtype == node.input().dtype
        require(fits, "its fill value must be a scalar of the data's type")
        return value.reshape() if value.data is None or value.is_symbolic else value.data.item()
    return 0.0


def _surround(x: Tensor, before: list[Dim], after: list[Dim], value: Tensor | float) -> Tensor:
    if not symbols_of(before + after):
        return _surround_by_fixed(x, [*map(upper, before)], [*map(upper, after)], value)
    fill = value if isinstance(value, Tensor) else x.scalar(value)
    for axis, widths in enumerate(zip(before, after, strict=True)):
        head, tail = (fill.broadcast(ops.with_axis(x.shape, axis, width)) for width in widths)
        x = _between(head, x, tail, axis)
    return x


def _surround_by_fixed(
    x: Tensor, before: list[int], after: list[int], value: Tensor | float
) -> Tensor:
    if not isinstance(value, Tensor):
        return x.pad(before, after, value)
    is_data = x.constant(np.array(True)).broadcast(x.shape).pad(before, after)
    return is_data.select(x.pad(before, after), value)


def _extend(x: Tensor, axis: int, widths: tuple[Dim, Dim], mode: Any) -> Tensor:
    """Pad with the tensor's own elements. NumPy's modes have ONNX's names and meanings."""
    extent, (before, after) = x.shape[axis], widths
    require(not is_equal(extent, 0), f"cannot {mode}-pad an empty axis")
    if isinstance(extent, int) and isinstance(before, int) and isinstance(after, int):
        return x.take(axis, np.pad(np.arange(extent), (before, after), mode))
    if mode == "reflect":
        head, tail = x.slice(axis, before, before, -1), x.slice(axis, extent - 2, after, -1)
    elif mode == "wrap":
        head, tail = x.slice(axis, extent - before, before), x.slice(axis, 0, after)
    else:
        head = x.slice(axis, 0, 1).broadcast(ops.with_axis(x.shape, axis, before))
        tail = x.slice(axis, extent - 1, 1).broadcast(ops.with_axis(x.shape, axis, after))
    return _between(head, x, tail, axis)


def _between(head: Tensor, x: Tensor, tail: Tensor, axis: int) -> Tensor:
    return concat([piece for piece in (head, x, tail) if piece.shape[axis] != 0] or [x], axis)
