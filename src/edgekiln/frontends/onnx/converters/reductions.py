"""Ops that combine the elements along some axes."""

from collections.abc import Callable, Sequence

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, resolve_axes, resolve_axis
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ir import require
from edgekiln.symbolic import product


def _extreme(x: Tensor, kind: str, axes: Sequence[int]) -> Tensor:
    if x.dtype == DType.bool:
        return x.cast(DType.u8).reduce(kind, axes).cast(DType.bool)
    return x.reduce(kind, axes)


def _euclidean_norm(x: Tensor, axes: Sequence[int]) -> Tensor:
    refuse_if(not x.dtype.is_float, "the Euclidean norm of integers is not supported")
    return (x * x).reduce("sum", axes).map("sqrt")


_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSum": lambda x, axes: x.reduce("sum", axes),
    "ReduceProd": lambda x, axes: x.reduce("prod", axes),
    "ReduceMax": lambda x, axes: _extreme(x, "max", axes),
    "ReduceMin": lambda x, axes: _extreme(x, "min", axes),
    "ReduceMean": Tensor.mean,
    "ReduceSumSquare": lambda x, axes: (x * x).reduce("sum", axes),
    "ReduceL1": lambda x, axes: abs(x).reduce("sum", axes),
    "ReduceL2": _euclidean_norm,
}


@converts(*_REDUCTIONS)
def reduction(node: Node) -> Tensor:
    keep, none_means_none = node.flag("keepdims", True), node.flag("noop_with_empty_axes")
    listed = node.moved_integers("axes", 1, since=13 if node.op_type == "ReduceSum" else 18)
    x = node.input()
    axes = resolve_axes(listed or range(0 if none_means_none else x.rank), x.rank)
    y = _REDUCTIONS[node.op_type](x, axes)
    return y if keep else y.squeeze(axes)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Tensor:
    x = node.input()
    require(x.rank >= 2, f"{x.type} has no channels")
    axes = range(2, x.rank)
    return x.reduce("max", axes) if node.op_type == "GlobalMaxPool" else x.mean(axes)


@converts("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    axis, order = node.integer("axis", -1), node.integer("p", 2)
    require(order in (1, 2), f"p is {order}, not 1 or 2")
    x = node.input()
    norm = _REDUCTIONS[f"ReduceL{order}"](x, [resolve_axis(axis, x.rank)])
    return norm.map("equal", 0).select(x.scalar(0), x / norm)


@converts("ArgMax", "ArgMin")
def position_of_extreme(node: Node) -> Tensor:
    """The least, or the greatest, of the positions that hold the extreme. NaN beats any number."""
    axis, keep = node.integer("axis", 0), node.flag("keepdims", True)
    last, x = node.flag("select_last_index"), node.input()
    axis = resolve_axis(axis, x.rank)
    extent = fixed(x.shape[axis], "the searched axis")
    require(extent > 0, "the searched axis is empty")
    found = x.map("equal", x.reduce("max" if node.op_type == "ArgMax" else "min", [axis]))
    if x.dtype.is_float:
        found = found.map("or", ~x.map("equal", x))
    positions = node.constant(np.arange(extent, dtype=np.int32)).along(axis, x.rank)
    best = found.select(positions, 0 if last else extent).reduce("max" if last else "min", [axis])
    return best.cast(DType.i64).squeeze([] if keep else [axis])


def _softmax_axes(node: Node) -> tuple[Tensor, Sequence[int]]:
    """The input, and its axes that form one row. Before opset 13, all from `axis` onwards do."""
    axis, x = node.integer("axis", -1 if node.opset >= 13 else 1), node.input()
    axis = resolve_axis(axis, x.rank)
    later = [] if node.opset >= 13 else [i for i in range(axis + 1, x.rank) if x.shape[i] != 1]
    return x, [axis, *later]


@converts("Softmax")
def softmax(node: Node) -> Tensor:
    x, (axis, *later) = _softmax_axes(node)
    rows = x.reshape(*x.shape[:axis], product(x.shape[axis:])) if later else x
    return apply(ops.Softmax(axis), rows).reshape(*x.shape)


@converts("LogSoftmax")
def log_softmax(node: Node) -> Tensor:
    x, axes = _softmax_axes(node)
    shifted = x - x.reduce("max", axes)
    return shifted - shifted.map("exp").reduce("sum", axes).map("log")
