"""Operators that combine, rank or normalise the elements along some axes."""

from collections.abc import Sequence
from typing import TypeAlias

from edgekiln.dtypes import DType
from edgekiln.frontends import normalizing, reducing, selection
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node, Operand, axes_of, axis_of
from edgekiln.symbolic import Dim, product

_Dims: TypeAlias = int | Sequence[int] | None


def _kept(y: Tensor, axes: Sequence[int], keeps: bool) -> Tensor:
    return y if keeps else y.squeeze(axes)


@converts("sum.dim_IntList prod.dim_int mean.dim")
def total(node: Node, x: Tensor, dims: _Dims, keeps: bool, *_: object) -> Tensor:
    x, axes = node.operand(x), axes_of(x, dims)
    return _kept(x.mean(axes) if node.kind == "mean" else x.reduce(node.kind, axes), axes, keeps)


@converts("prod mean")
def total_of_all(node: Node, x: Tensor, *_: object) -> Tensor:
    return total(node, x, None, False)


@converts("amax amin max min")
def extreme(node: Node, x: Tensor, dims: _Dims = None, keeps: bool = False) -> Tensor:
    axes = axes_of(x, dims)
    return _kept(reducing.extreme(x, node.kind[-3:], axes), axes, keeps)


@converts("any any.dim any.dims")
def any_(node: Node, x: Tensor, dims: _Dims = None, keeps: bool = False) -> Tensor:
    axes = axes_of(x, dims) if dims != [] else []
    return _kept(reducing.extreme(x.cast(DType.bool), "max", axes), axes, keeps)


@converts("argmax argmin")
def position(node: Node, x: Tensor, dim: int | None, keeps: bool) -> Tensor:
    rows = x.reshape(x.type.size) if dim is None else x
    rows = rows.cast(DType.u8) if x.dtype == DType.bool else rows
    found = selection.extreme_position(rows, node.kind[-3:], axis_of(rows, dim or 0))
    return _kept(found.with_rank(x.rank), axes_of(x, dim) or range(found.rank), keeps)


@converts("max.dim min.dim")
def extreme_and_position(node: Node, x: Tensor, dim: int, keeps: bool) -> list[Tensor]:
    return [extreme(node, x, dim, keeps), position(node, x, dim, keeps)]


@converts("var.correction var_mean.correction")
def variance(
    node: Node, x: Tensor, dims: _Dims, correction: Operand | None, keeps: bool
) -> Tensor | list[Tensor]:
    x, axes = node.operand(x), axes_of(x, dims)
    centred = x - (mean := x.mean(axes))
    count = node.operand(product(x.shape[axis] for axis in axes))
    freedom = (count - node.operand(1 if correction is None else correction)).map("max", 0)
    spread = _kept((centred * centred).reduce("sum", axes) / freedom, axes, keeps)
    return spread if node.kind == "var" else [spread, _kept(mean, axes, keeps)]


@converts("cumsum cumprod")
def running_total(node: Node, x: Tensor, dim: int, *_: object) -> Tensor:
    return reducing.running_total(node.operand(x), node.kind[3:], axis_of(x, dim))


@converts("topk")
def top_k(node: Node, x: Tensor, count: Dim, dim: int, largest: bool, *_: object) -> list[Tensor]:
    return [*selection.top_k(x, axis_of(x, dim), count, largest=largest)]


@converts("sort")
def sort(node: Node, x: Tensor, dim: int, descending: bool) -> list[Tensor]:
    return top_k(node, x, x.shape[axis_of(x, dim)], dim, descending)


@converts("sort.stable")
def stable_sort(node: Node, x: Tensor, _: object, dim: int, descending: bool) -> list[Tensor]:
    return sort(node, x, dim, descending)


@converts("_softmax")
def softmax(node: Node, x: Tensor, dim: int, *_: object) -> Tensor:
    return normalizing.softmax(node.operand(x), axis_of(x, dim))


@converts("_log_softmax")
def log_softmax(node: Node, x: Tensor, dim: int, *_: object) -> Tensor:
    return normalizing.log_softmax(node.operand(x), [axis_of(x, dim)])
