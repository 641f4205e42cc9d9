"""Ops that pick parts of a tensor, or add to its edges."""

from edgekiln import ops
from edgekiln.frontends import padding, slicing
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, needed
from edgekiln.frontends.tensor import Tensor, apply_many
from edgekiln.ir import require
from edgekiln.symbolic import Dim, ceil_div, maximum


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
        # Unlike in Python, going backwards from before the first element takes that element.
        x = slicing.sliced(x, axis, maximum(slicing.from_start(start, x.shape[axis]), 0), end, step)
    return x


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
    return padding.padded(x, before, after, mode, value)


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
