"""Ops that choose elements by their values or by their places."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import selection
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require
from edgekiln.symbolic import lower


@converts("TopK")
def top_k(node: Node) -> list[Tensor]:
    axis, largest = node.integer("axis", -1), node.flag("largest", True)
    node.ignore("sorted")  # Without it any order will do.
    count = node.integer("k") if node.opset < 10 else node.dim(1, "k")
    x = node.input()
    values, positions = selection.top_k(x, resolve_axis(axis, x.rank), count, largest=largest)
    return [values, positions.cast(DType.i64)]


@converts("NonZero")
def non_zero(node: Node) -> Tensor:
    return selection.non_zero(node.input())


def _searched(node: Node) -> tuple[Tensor, int]:
    """The input and the axis of an op that flattens its input unless it is given an axis."""
    axis, x = node.integer("axis") if node.has("axis") else None, node.input()
    return (x.reshape(x.type.size), 0) if axis is None else (x, resolve_axis(axis, x.rank))


@converts("Compress")
def compress(node: Node) -> Tensor:
    (x, axis), mask = _searched(node), node.input(1)
    require((mask.dtype, mask.rank) == (DType.bool, 1), f"the condition is {mask.type}")
    if lower(x.shape[axis] - mask.shape[0]) >= 0:
        return selection.compress(x, axis, mask)
    return x.gather(axis, selection.true_positions(mask).as_positions(x.shape[axis]))


@converts("Unique")
def unique(node: Node) -> list[Tensor]:
    is_sorted, (x, axis) = node.flag("sorted", True), _searched(node)
    first, groups, counts = selection.distinct(x, axis, in_order=is_sorted)
    return [x.gather(axis, first), *(part.cast(DType.i64) for part in (first, groups, counts))]


@converts("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    is_centred = node.flag("center_point_box")
    boxes, scores = node.inputs(2)
    fits = scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4)
    require(fits, f"the boxes {boxes.type} do not fit the scores {scores.type}")
    if is_centred:
        centres, reach = boxes.slice(2, 0, 2), boxes.slice(2, 2, 2) * 0.5
        boxes = concat([centres - reach, centres + reach], 2)
    most = node.optional(2) or node.constant(np.zeros((), np.int64))
    overlap, least = node.optional(3) or scores.scalar(0), node.optional(4)
    eligible = scores > least.reshape() if least else scores.full(scores.shape, 1).cast(DType.bool)
    chosen = selection.suppress(boxes, scores, eligible, overlap, most)

    return selection.listed_boxes(chosen)


def _diagonals(x: Tensor) -> Tensor:
    """The i64 number of each element's diagonal, which is positive above the main one."""
    require(x.rank >= 2, f"it takes matrices, not {x.type}")
    return (x.positions(x.rank - 1) - x.positions(x.rank - 2)).cast(DType.i64)


@converts("Trilu")
def triangle(node: Node) -> Tensor:
    is_upper, x = node.flag("upper", True), node.input()
    edge = node.input(1).reshape() if node.has_input(1) else 0
    return (_diagonals(x) >= edge if is_upper else _diagonals(x) <= edge).select(x, 0)


@converts("EyeLike")
def eye_like(node: Node) -> Tensor:
    diagonal, dtype, x = node.integer("k", 0), node.dtype("dtype"), node.input()
    require(x.rank == 2, f"it takes a matrix, not {x.type}")
    return _diagonals(x).map("equal", diagonal).cast(dtype or x.dtype)


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    """An index out of range is no fault: it matches no position."""
    axis, depths = node.integer("axis", -1), node.known(1, "depth")
    indices, values = node.input().cast(DType.i64), node.input(2)
    require(depths.size == 1 and values.shape == (2,), "it takes one depth and two values")
    depth = int(depths.item()) if depths.dtype.kind == "f" else depths.item()
    require(lower(depth) >= 0, f"its depth is {depth}")
    axis = resolve_axis(axis, indices.rank + 1)
    if node.opset >= 11:
        indices = (indices < 0).select(indices + indices.size(depth), indices)
    is_hot = selection.one_hot(indices, depth, axis)
    return is_hot.select(values.slice(0, 1, 1), values.slice(0, 0, 1))
