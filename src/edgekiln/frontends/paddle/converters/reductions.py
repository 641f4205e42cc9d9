"""Reductions and running sums."""

import math
from collections.abc import Callable, Sequence

from edgekiln.dtypes import DType
from edgekiln.frontends import reducing, selection
from edgekiln.frontends.axes import resolve_axes
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.tensor import Tensor

_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "sum": lambda x, axes: x.reduce("sum", axes),
    "prod": lambda x, axes: x.reduce("prod", axes),
    "mean": Tensor.mean,
    "mean_all": Tensor.mean,
    "max": lambda x, axes: reducing.extreme(x, "max", axes),
    "min": lambda x, axes: reducing.extreme(x, "min", axes),
    "any": lambda x, axes: reducing.extreme(x.cast(DType.bool), "max", axes),
    "all": lambda x, axes: reducing.extreme(x.cast(DType.bool), "min", axes),
    "logsumexp": reducing.log_sum_exp,
}


def _kept(node: Node, y: Tensor, axes: Sequence[int]) -> Tensor:
    return y if node.flag("keep_dim", "keepdim", "keepdims") else y.squeeze(axes)


@converts(*_REDUCTIONS, inputs="X axis")
def reduction(node: Node) -> Tensor:
    x, named = node.input(), node.integers("dim", "axis")
    is_whole = node.flag("reduce_all") or not (named and x.rank)
    axes = list(range(x.rank)) if is_whole else resolve_axes(named, x.rank)
    if node.kind == "sum":
        widens = x.dtype in (DType.bool, DType.i32)
        x = x.cast(node.dtype("out_dtype", "dtype", default=DType.i64 if widens else x.dtype))
    return _kept(node, _REDUCTIONS[node.kind](x, axes), axes)


@converts("argmax", "argmin", inputs="X axis")
def extreme_position(node: Node) -> Tensor:
    x, kind = node.input(), node.kind.removeprefix("arg")
    if node.flag("flatten"):
        node.ignore("axis")
        found = selection.extreme_position(x.reshape(x.type.size), kind, 0).reshape(*[1] * x.rank)
        axes = list(range(x.rank))
    else:
        axes = [node.axis(x.rank)]
        found = selection.extreme_position(x, kind, axes[0])
    return _kept(node, found, axes).cast(node.dtype(default=DType.i64))


@converts("cumsum", inputs="X axis")
def running_sum(node: Node) -> Tensor:
    x = node.input()
    x = x.reshape(x.type.size) if node.flag("flatten") else x
    exclusive, backwards = node.flag("exclusive"), node.flag("reverse")
    axis = node.axis(x.rank, default=-1)
    return reducing.running_total(x, "sum", axis, exclusive=exclusive, backwards=backwards)


@converts("p_norm")
def norm(node: Node) -> Tensor:
    x, order = node.floats(), node.real("porder")
    axes = list(range(x.rank)) if node.flag("asvector") else [node.axis(x.rank)]
    if order == 2:
        y = reducing.euclidean_norm(x, axes)
    elif math.isinf(order):
        y = abs(x).reduce("max" if order > 0 else "min", axes)
    elif order == 0:
        y = x.cast(DType.bool).cast(x.dtype).reduce("sum", axes)
    else:
        y = abs(x).map("pow", order).reduce("sum", axes).map("pow", 1 / order)
    return _kept(node, y, axes)
