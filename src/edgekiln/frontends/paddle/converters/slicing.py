"""Operators that take or replace regular parts of a tensor."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import addressing
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.paddle.converters.constants import listed_values
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.slicing import from_start, sliced
from edgekiln.frontends.tensor import Tensor, apply_many, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim


class _Subscript(NamedTuple):
    axis: int
    start: Dim
    end: Dim | None
    step: int
    is_single: bool

    def of(self, x: Tensor) -> Tensor:
        """A single position keeps its axis. Its end is no use, since that of -1 is 0."""
        if self.is_single:
            return x.slice(self.axis, from_start(self.start, x.shape[self.axis]), 1)
        return sliced(x, self.axis, self.start, self.end, self.step)


def _subscripts(node: Node, rank: int) -> list[_Subscript]:
    axes = resolve_axes(node.integers("axes"), rank)
    singles = resolve_axes(node.integers("decrease_axis", "decrease_axes"), rank)
    starts = node.dims("StartsTensor", "StartsTensorList", "starts")
    ends = node.dims("EndsTensor", "EndsTensorList", "ends")
    steps = node.integers(
        "StridesTensor", "StridesTensorList", "StepsTensorList", "strides", "steps"
    )
    steps = steps or [1] * len(axes)
    require(len(axes) == len(starts) == len(ends) == len(steps), "its lists differ in length")
    # Going backwards, Paddle 2 takes an end of -1 to lie before the first element.
    return [
        _Subscript(
            axis,
            start,
            None if end == -1 and step < 0 and not node.is_pir else end,
            step,
            axis in singles,
        )
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    ]


@converts("slice", "strided_slice", inputs="Input StartsTensor EndsTensor StridesTensor")
def take_slice(node: Node) -> Tensor:
    x = node.input("Input")
    if (element := _computed_element(node, x)) is not None:
        return element
    subscripts = _subscripts(node, x.rank)
    for subscript in subscripts:
        x = subscript.of(x)
    return x.squeeze([subscript.axis for subscript in subscripts if subscript.is_single])


def _computed_element(node: Node, x: Tensor) -> Tensor | None:
    """`x[i, j]`, where the graph computes some of the indices."""
    axes = resolve_axes(node.integers("axes"), x.rank)
    slots = list(filter(node.has_input, ["StartsTensor", "StartsTensorList"]))
    if not slots or axes != resolve_axes(node.integers("decrease_axis"), x.rank):
        return None
    starts = concat([y.reshape(y.type.size).cast(DType.i64) for y in node.inputs(slots[0])], 0)
    if starts.data is not None:
        return None
    node.ignore("EndsTensor", "EndsTensorList")
    for axis in sorted(axes, reverse=True):
        x = addressing.gather(x, axis, starts.slice(0, axes.index(axis), 1).reshape())
    return x


@converts("set_value", inputs="Input StartsTensor EndsTensor StridesTensor")
@converts("set_value_with_tensor", inputs="Input ValueTensor StartsTensor EndsTensor StridesTensor")
def set_slice(node: Node) -> Tensor:
    x = node.input("Input")
    subscripts, new_axes = _subscripts(node, x.rank), node.integers("none_axes")
    value = node.optional("ValueTensor") or listed_values(node, x.dtype)
    part = reduce(lambda part, subscript: subscript.of(part), subscripts, x)
    singles = [subscript.axis for subscript in subscripts if subscript.is_single]
    seen: list[Dim] = []  # The part's shape in the source program, to which the value broadcasts.
    for axis, dim in enumerate(part.shape):
        seen += [1] * new_axes.count(axis) + [dim] * (axis not in singles)
    seen += [1] * sum(axis >= x.rank for axis in new_axes)
    value = value.cast(x.dtype).broadcast((*[1] * (value.rank - len(seen)), *seen))
    return _replaced(x, subscripts, value.reshape(*part.shape))


def _replaced(x: Tensor, subscripts: Sequence[_Subscript], part: Tensor) -> Tensor:
    if not subscripts:
        return part
    first, *rest = subscripts
    rows = first.of(x.positions(first.axis))
    updates = _replaced(first.of(x), rest, part).move_axis(first.axis, 0)
    table, rows = x.move_axis(first.axis, 0), rows.reshape(rows.type.size)
    return addressing.scatter_rows(table, 1, rows, updates, "replace").move_axis(0, first.axis)


@converts("split", inputs="X SectionsTensorList AxisTensor")
@converts("split_with_num", inputs="X AxisTensor")
def split(node: Node) -> Results:
    x = node.input()
    axis, sizes = (
        node.axis(x.rank, "AxisTensor", "axis"),
        node.dims("SectionsTensorList", "sections"),
    )
    extent = x.shape[axis]
    if not sizes:
        count = node.integer("num")
        require(count == _result_count(node), f"it cannot have {count} results")
        sizes = [extent // count] * count
    sizes = [extent - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return [apply_many(ops.Split(axis, tuple(sizes)), x)]


@converts("unstack", outputs="Y")
@converts("unbind")
def unstack(node: Node) -> Results:
    x = node.input()
    axis, count = node.axis(x.rank), _result_count(node)
    require(x.shape[axis] == count, f"{x.type} does not give {count} results")
    return [[x.slice(axis, position, 1).squeeze([axis]) for position in range(count)]]


def _result_count(node: Node) -> int:
    return max(map(len, node.operator.outputs.values()), default=1)


@converts("flip", "reverse")
def flip(node: Node) -> Tensor:
    x = node.input()
    return reduce(Tensor.flipped, resolve_axes(node.integers("axis"), x.rank), x)


@converts("roll", inputs="X ShiftsTensor")
def roll(node: Node) -> Tensor:
    x, axes, shifts = node.input(), node.integers("axis"), node.dims("ShiftsTensor", "shifts")
    y = x if axes else x.reshape(x.type.size)
    for named, shift in zip(axes or [0], shifts, strict=True):
        axis = resolve_axis(named, y.rank)
        extent = y.shape[axis]
        moved = shift % extent if isinstance(extent, int) and extent else from_start(shift, extent)
        y = concat([y.slice(axis, extent - moved, moved), y.slice(axis, 0, extent - moved)], axis)
    return y.reshape(*x.shape)


@converts("tril", "triu", "tril_triu")
def triangle(node: Node) -> Tensor:
    x, edge = node.input(), node.integer("diagonal")
    require(x.rank >= 2, f"it takes matrices, not {x.type}")
    diagonals = x.positions(x.rank - 1) - x.positions(x.rank - 2)
    is_lower = node.flag("lower", default=node.kind == "tril")
    return (diagonals <= edge if is_lower else diagonals >= edge).select(x, 0)
