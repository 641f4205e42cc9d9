"""Reductions, and operations that choose elements by their values."""

from collections.abc import Callable, Sequence

from edgekiln.dtypes import DType
from edgekiln.frontends import reducing, selection
from edgekiln.frontends.addressing import gather_elements
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import lower, minimum

_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "sum": lambda x, axes: x.reduce("sum", axes),
    "prod": lambda x, axes: x.reduce("prod", axes),
    "max": lambda x, axes: reducing.extreme(x, "max", axes),
    "min": lambda x, axes: reducing.extreme(x, "min", axes),
    "logicalor": lambda x, axes: reducing.extreme(x, "max", axes),
    "logicaland": lambda x, axes: reducing.extreme(x, "min", axes),
    "mean": Tensor.mean,
    "l1": lambda x, axes: abs(x).reduce("sum", axes),
    "l2": reducing.euclidean_norm,
}


@converts("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean")
@converts("ReduceLogicalOr", "ReduceLogicalAnd", "ReduceL1", "ReduceL2")
def reduction(node: Node) -> Tensor:
    x, axes = node.floats() if node.kind == "reducel2" else node.input(), node.axes(1)
    y = _REDUCTIONS[node.kind.removeprefix("reduce")](x, axes)
    return y if node.attributes.flag("keep_dims", False) else y.squeeze(axes)


@converts("CumSum")
def cumulative_sum(node: Node) -> Tensor:
    exclusive, backwards = (node.attributes.flag(name, False) for name in ("exclusive", "reverse"))
    axis = node.axis(1) if node.has_input(1) else 0
    return reducing.running_total(
        node.input(), "sum", axis, exclusive=exclusive, backwards=backwards
    )


@converts("TopK")
def top_k(node: Node) -> list[Tensor]:
    given, x = node.attributes, node.input()
    axis, mode = resolve_axis(given.integer("axis"), x.rank), given.choice("mode", ["max", "min"])
    count = minimum(node.dim(1, "k"), x.shape[axis])
    if count == 1:  # This is how an arg max is spelt, and it needs no sort.
        values, positions = x.reduce(mode, [axis]), selection.extreme_position(x, mode, axis)
    else:
        values, positions = selection.top_k(x, axis, count, largest=mode == "max")
        if given.choice("sort", ["value", "index", "none"]) == "index":
            positions, _ = selection.top_k(positions, axis, count, largest=False)
            values = gather_elements(x, axis, positions)
    return [values, positions.cast(node.dtype("index_element_type", "i32"))]


@converts("NonZero")
def non_zero(node: Node) -> Tensor:
    return selection.non_zero(node.input().with_rank(1)).cast(node.dtype("output_type", "i64"))


@converts("Unique")
def unique(node: Node) -> list[Tensor]:
    x = node.input()
    x, axis = (x, node.axis(1)) if node.has_input(1) else (x.reshape(x.type.size), 0)
    first, groups, counts = selection.distinct(x, axis, in_order=node.attributes.flag("sorted"))
    index, count = node.dtype("index_element_type", "i64"), node.dtype("count_element_type", "i64")
    return [x.gather(axis, first), first.cast(index), groups.cast(index), counts.cast(count)]


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth = node.indices(0).cast(DType.i64), node.dim(1, "depth")
    require(lower(depth) >= 0, f"its depth is {depth}")
    modes = ["ignore_negative", "normalize"]
    if node.attributes.choice("negative_indices_mode", modes, modes[0]) == "normalize":
        indices = (indices < 0).select(indices + indices.size(depth), indices)
    axis = resolve_axis(node.attributes.integer("axis"), indices.rank + 1)
    is_hot = selection.one_hot(indices, depth, axis)
    return is_hot.select(node.input(2).reshape(), node.input(3).reshape())


@converts("Bucketize")
def bucketize(node: Node) -> Tensor:
    x, bounds = node.inputs(2)
    require(bounds.rank == 1, f"its bounds are {bounds.type}")
    if x.dtype != bounds.dtype:
        x, bounds = x.cast(DType.f64), bounds.cast(DType.f64)
    column = x.along(0, x.rank + 1)
    is_past = (
        column > bounds if node.attributes.flag("with_right_bound", True) else column >= bounds
    )
    return is_past.cast(node.dtype("output_type", "i64")).reduce("sum", [x.rank]).reshape(*x.shape)
