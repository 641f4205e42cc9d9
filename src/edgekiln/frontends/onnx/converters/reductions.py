"""Ops that combine the elements along some axes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import normalizing, reducing
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.selection import extreme_position
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import product

_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSum": lambda x, axes: x.reduce("sum", axes),
    "ReduceProd": lambda x, axes: x.reduce("prod", axes),
    "ReduceMax": lambda x, axes: reducing.extreme(x, "max", axes),
    "ReduceMin": lambda x, axes: reducing.extreme(x, "min", axes),
    "ReduceMean": Tensor.mean,
    "ReduceSumSquare": lambda x, axes: (x * x).reduce("sum", axes),
    "ReduceL1": lambda x, axes: abs(x).reduce("sum", axes),
}
_REAL_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceL2": reducing.euclidean_norm,
    "ReduceLogSum": lambda x, axes: x.reduce("sum", axes).map("log"),
    "ReduceLogSumExp": reducing.log_sum_exp,
}


@converts(*_REDUCTIONS, *_REAL_REDUCTIONS)
def reduction(node: Node) -> Tensor:
    keep, none_means_none = node.flag("keepdims", True), node.flag("noop_with_empty_axes")
    listed = node.moved_integers("axes", 1, since=13 if node.op_type == "ReduceSum" else 18)
    x = node.input()
    axes = resolve_axes(listed or range(0 if none_means_none else x.rank), x.rank)
    if node.op_type in _REAL_REDUCTIONS:
        real = x.widened() if x.dtype.is_float else x.cast(DType.f64)
        y = _REAL_REDUCTIONS[node.op_type](real, axes).cast(x.dtype)
    else:
        y = _REDUCTIONS[node.op_type](x, axes)
    return y if keep else y.squeeze(axes)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Tensor:
    x = node.input()
    require(x.rank >= 2, f"{x.type} has no channels")
    axes = range(2, x.rank)
    return x.reduce("max", axes) if node.op_type == "GlobalMaxPool" else x.mean(axes)


@converts("CumSum", "CumProd")
def running_total(node: Node) -> Tensor:
    exclusive, backwards = node.flag("exclusive"), node.flag("reverse")
    kind, x = "sum" if node.op_type == "CumSum" else "prod", node.input()
    axis = resolve_axis(fixed(node.dim(1, "axis"), "its axis"), x.rank)
    return reducing.running_total(x, kind, axis, exclusive=exclusive, backwards=backwards)


@converts("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    axis, order = node.integer("axis", -1), node.integer("p", 2)
    require(order in (1, 2), f"p is {order}, not 1 or 2")
    x = node.input()
    axes = [resolve_axis(axis, x.rank)]
    norm = abs(x).reduce("sum", axes) if order == 1 else reducing.euclidean_norm(x, axes)
    return norm.map("equal", 0).select(x.scalar(0), x / norm)


@converts("ArgMax", "ArgMin")
def position_of_extreme(node: Node) -> Tensor:
    axis, keep = node.integer("axis", 0), node.flag("keepdims", True)
    last, x = node.flag("select_last_index"), node.input()
    axis, kind = resolve_axis(axis, x.rank), "max" if node.op_type == "ArgMax" else "min"
    best = extreme_position(x, kind, axis, last=last)
    return best.cast(DType.i64).squeeze([] if keep else [axis])


def _softmax_axes(node: Node) -> tuple[Tensor, Sequence[int]]:
    """The input, and its axes that form one row. Before opset 13, all from `axis` onwards do."""
    axis, x = node.integer("axis", -1 if node.opset >= 13 else 1), node.input()
    axis = resolve_axis(axis, x.rank)
    later = [] if node.opset >= 13 else [i for i in range(axis + 1, x.rank) if x.shape[i] != 1]
    return x, [axis, *later]


@converts("Softmax", "Hardmax")
def softmax(node: Node) -> Tensor:
    x, (axis, *later) = _softmax_axes(node)
    rows = x.reshape(*x.shape[:axis], product(x.shape[axis:])) if later else x
    if node.op_type == "Hardmax":
        is_first = rows.positions(axis).map("equal", extreme_position(rows, "max", axis))
        return is_first.cast(x.dtype).reshape(*x.shape)
    return normalizing.softmax(rows, axis).reshape(*x.shape)


@converts("LogSoftmax")
def log_softmax(node: Node) -> Tensor:
    return normalizing.log_softmax(*_softmax_axes(node))


@converts("Log")
def logarithm(node: Node) -> Tensor:
    """A log-softmax that was exported step by step is as accurate as the op."""
    x = node.input()
    match x.value.op, x.value.operands:
        case ops.Reduce("sum", axes), [powers] if powers.op == ops.Map("exp"):
            (shifted,) = powers.operands
            if shifted.op == ops.Map("sub"):
                logits, top = shifted.operands
                if top.op == ops.Reduce("max", axes) and top.operands == (logits,):
                    return normalizing.log_partition(replace(x, value=shifted), axes)
    return x.map("log")
