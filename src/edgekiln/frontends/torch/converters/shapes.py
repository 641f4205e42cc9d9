"""Operators that only move elements."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from edgekiln.frontends import padding, shaping
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.slicing import from_start, sliced
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node, Operand, axes_of, axis_of
from edgekiln.frontends.torch.relations import size_name
from edgekiln.symbolic import Dim, lower, maximum, minimum, upper


@converts("view")
def view(node: Node, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    return shaping.reshape(x, shape, zero_copies=False)


@converts("as_strided")
def restride(node: Node, x: Tensor, *_: object) -> Tensor:
    """Pooling to one cell uses it to mark a result as channel-last, which moves no element."""
    before, after = (_layout(fx.meta["val"]) for fx in (node.fx.args[0], node.fx))
    refuse_if(before != after, "it reads by position in memory")
    return x


def _layout(example: Any) -> list[object]:
    axes = zip(map(size_name, example.shape), map(size_name, example.stride()), strict=True)
    return [size_name(example.storage_offset()), *(x if x[0] != 1 else 1 for x in axes)]


@converts("permute")
def permute(node: Node, x: Tensor, order: Sequence[int]) -> Tensor:
    return x.transpose(*(axis_of(x, dim) for dim in order))


@converts("unsqueeze")
def unsqueeze(node: Node, x: Tensor, dim: int) -> Tensor:
    return shaping.unsqueeze(x, [dim])


@converts("squeeze.dim squeeze.dims")
def squeeze(node: Node, x: Tensor, dims: int | Sequence[int]) -> Tensor:
    """The axes that go are those that tracing saw go, even if another has size 1 this time."""
    traced = node.fx.args[0].meta["val"].shape
    axes = axes_of(x, dims) if dims != [] else []
    return x.squeeze([axis for axis in axes if size_name(traced[axis]) == 1])


@converts("expand")
def expand(node: Node, x: Tensor, shape: Sequence[Dim], *_: object) -> Tensor:
    x = x.with_rank(len(shape))
    return x.broadcast(tuple(a if b == -1 else b for a, b in zip(x.shape, shape, strict=True)))


@converts("repeat")
def repeat(node: Node, x: Tensor, times: Sequence[Dim]) -> Tensor:
    return shaping.tile(x.with_rank(len(times)), times)


@converts("flip")
def flip(node: Node, x: Tensor, dims: Sequence[int]) -> Tensor:
    for axis in axes_of(x, dims) if dims else ():
        x = x.flipped(axis)
    return x


@converts("cat")
def concatenate(node: Node, pieces: Sequence[Tensor], dim: int) -> Tensor:
    """An empty vector joins anything."""
    kept = [x for x in pieces if x.shape != (0,)] or pieces
    return shaping.join([x.cast(node.dtype) for x in kept], dim)


@converts("slice.Tensor")
def slice_(
    node: Node, x: Tensor, dim: int, start: Dim | None, end: Dim | None, step: Dim
) -> Tensor:
    return sliced(x, axis_of(x, dim), start, end, fixed(step, "its step"))


@converts("select.int")
def select(node: Node, x: Tensor, dim: int, index: Dim) -> Tensor:
    axis = axis_of(x, dim)
    return x.slice(axis, from_start(index, x.shape[axis]), 1).squeeze([axis])


@converts("split_with_sizes")
def split(node: Node, x: Tensor, sizes: Sequence[Dim], dim: int) -> list[Tensor]:
    pieces = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return [x.slice(axis_of(x, dim), start, size) for start, size in pieces]


@converts("unfold")
def unfold(node: Node, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    axis = axis_of(x, dim)
    counter = x.positions(axis)
    starts = counter.counting((x.shape[axis] - size) // step + 1).along(0, 2) * step
    return x.gather(axis, starts + counter.counting(size)).move_axis(axis + 1, -1)


@converts("diagonal")
def diagonal(node: Node, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    pair = [axis_of(x, first), axis_of(x, second)]
    x = x.transpose(*(axis for axis in range(x.rank) if axis not in pair), *pair)
    *outer, height, width = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = maximum(minimum(height - row, width - column), 0)
    flat = x.reshape(*outer, height * width)
    return flat.slice(len(outer), row * width + column, count, fixed(width, "its width") + 1)


@converts("slice_scatter")
def replace_slice(
    node: Node, x: Tensor, part: Tensor, dim: int, start: Dim | None, end: Dim | None, step: Dim
) -> Tensor:
    axis, part = axis_of(x, dim), part.cast(x.dtype)
    extent, count = x.shape[axis], part.shape[axis]
    first = minimum(maximum(from_start(start or 0, extent), 0), extent)
    if step == 1 or count == 0:
        tail = x.slice(axis, first + count, extent - first - count)
        return shaping.join([x.slice(axis, 0, first), part, tail], axis)
    offsets = x.positions(axis) - x.positions(axis).size(first)
    steps = offsets / fixed(step, "its step")
    last = steps.size(count - 1)
    is_replaced = (offsets >= 0) & (steps * upper(step)).map("equal", offsets) & (steps <= last)
    return is_replaced.select(part.gather(axis, steps.clip(0, last).reshape(extent)), x)


@converts("constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d")
@converts("replication_pad1d replication_pad2d replication_pad3d")
def pad(node: Node, x: Tensor, widths: Sequence[Dim], value: Operand = 0) -> Tensor:
    """The widths come in pairs, from the last axis back."""
    mode = {"reflection": "reflect", "replication": "edge"}.get(node.kind.split("_")[0], "constant")
    refuse_if(mode != "constant" and min(map(lower, widths)) < 0, "it both crops and extends")
    spare = [0] * (x.rank - len(widths) // 2)
    before, after = spare + list(widths[-2::-2]), spare + list(widths[::-2])
    fill = node.tensor(value, x.dtype)
    return padding.padded(x, before, after, mode, fill if fill.data is None else fill.data.item())
