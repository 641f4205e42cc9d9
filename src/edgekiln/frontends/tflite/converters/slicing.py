"""Operators that cut a tensor along its axes, or add to its edges."""

from dataclasses import replace

import numpy as np

from edgekiln import ops
from edgekiln.frontends import limits, slicing
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.dimensions import is_less
from edgekiln.frontends.refusal import Unsupported, fixed
from edgekiln.frontends.tensor import Tensor, apply_many
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node, resolve_axes, zero_point
from edgekiln.ir import require


@converts("SLICE", takes_quantized=True)
def plain_slice(node: Node) -> Tensor:
    x, starts, sizes = node.input(), node.indices(1), node.dims(2, "size")
    require(starts.shape == (len(sizes),) == (x.rank,), f"its lists do not fit {x.type}")
    if starts.data is not None or -1 in sizes:
        for axis, (start, size) in enumerate(zip(node.dims(1, "start"), sizes, strict=True)):
            x = x.slice(axis, start, x.shape[axis] - start if size == -1 else size)
        return x
    for axis, size in enumerate(sizes):
        fits = not is_less(size, 0) and not is_less(x.shape[axis], size)
        require(fits, f"a size of {size} does not fit {x.type}")
        positions = starts.slice(0, axis, 1) + starts.counting(size)
        x = x.gather(axis, positions.as_positions(x.shape[axis], from_end=False))
    return x


@converts("STRIDED_SLICE", takes_quantized=True)
def strided_slice(node: Node) -> Tensor:
    masks, x = node.options(options.StridedSlice), node.input()
    starts, ends, steps = node.dims(1, "start"), node.dims(2, "end"), node.integers(3, "strides")
    kinds = masks.ellipsis_mask, masks.new_axis_mask, masks.shrink_axis_mask
    bits = slicing.Masks(masks.begin_mask, masks.end_mask, *kinds)
    return slicing.subscripted(x, starts, ends, steps, bits, ends_are_offsets=masks.offset)


@converts("SPLIT", takes_quantized=True)
def split_evenly(node: Node) -> list[Tensor]:
    count, x = _count_of_results(node, node.options(options.Split).num_splits), node.input(1)
    axis = resolve_axis(node.integer(0, "axis"), x.rank)
    return apply_many(ops.Split(axis, (x.shape[axis] // count,) * count), x)


@converts("SPLIT_V", takes_quantized=True)
def split(node: Node) -> list[Tensor]:
    _count_of_results(node, node.options(options.Split).num_splits)
    x, sizes = node.input(), node.dims(1, "sizes")
    axis = resolve_axis(node.integer(2, "axis"), x.rank)
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[axis] - sum(sizes) - 1
    return apply_many(ops.Split(axis, tuple(sizes)), x)


@converts("UNPACK", takes_quantized=True)
def unpack(node: Node) -> list[Tensor]:
    settings, x = node.options(options.Pack), node.input()
    count, axis = _count_of_results(node, settings.count), resolve_axis(settings.axis, x.rank)
    return [part.squeeze([axis]) for part in apply_many(ops.Split(axis, (1,) * count), x)]


def _count_of_results(node: Node, stated: int) -> int:
    require(stated == len(node.operator.outputs), f"it must have {stated} outputs")
    return stated


@converts("REVERSE_V2", takes_quantized=True)
def reverse(node: Node) -> Tensor:
    x = node.input()
    for axis in resolve_axes(node.integers(1, "axes"), x.rank):
        x = x.flipped(axis)
    return x


def _margins(node: Node, x: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
    widths = tuple(node.integers(1, "padding"))
    before, after = widths[::2], widths[1::2]
    limits.check_tensor(ops.Pad(before, after).infer(replace(x.type, quantization=None)))
    return before, after


@converts("PAD", "PADV2", takes_quantized=True)
def pad(node: Node) -> Tensor:
    x = node.input()
    fill = node.input(2) if node.has_input(2) else x.scalar(zero_point(node.operator.outputs[0]))
    require(fill.type.size == 1 and fill.dtype == x.dtype, "its fill must be one of its elements")
    if fill.data is None or fill.is_symbolic:
        raise Unsupported("its fill value must be known at compile time")
    return x.pad(*_margins(node, x), fill.data.item())


@converts("MIRROR_PAD", takes_quantized=True)
def mirror_pad(node: Node) -> Tensor:
    mode, x = node.options(options.MirrorPad).mode, node.input()
    require(mode in (0, 1), f"there is no mode {mode}")
    repeats_edge = mode == 1
    for axis, widths in enumerate(zip(*_margins(node, x), strict=True)):
        if any(widths):
            extent = fixed(x.shape[axis], "a mirrored axis")
            require(max(widths) < extent + repeats_edge, "its padding is wider than its data")
            positions = np.pad(
                np.arange(extent), widths, "symmetric" if repeats_edge else "reflect"
            )
            x = x.take(axis, positions)
    return x
