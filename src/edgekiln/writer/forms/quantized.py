"""QuantizeLinear and DequantizeLinear, and the weights that pass through them."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Node, Shape, Value
from edgekiln.ops import Dequantize, Lookup, Quantize, Recode, Reshape
from edgekiln.writer.draft import LEAST_OPSET, Wire
from edgekiln.writer.forms.operands import widened
from edgekiln.writer.scope import Scope, writes


@writes(Quantize, Dequantize)
def linear(s: Scope, op: Quantize | Dequantize, node: Node) -> Wire | None:
    return _linear(s, node, node.result.shape)


def _linear(s: Scope, node: Node, shape: Shape) -> Wire | None:
    """The node's result in `shape`, which adds or drops leading and trailing axes of size 1."""
    x, scale, zero = node.inputs
    axes = {axis for y in (scale, zero) for axis, dim in enumerate(y.shape) if dim != 1}
    is_shifted = zero.constant is None or zero.constant.any()
    if len(axes) > 1 or x.shape != node.result.shape or zero.dtype == DType.u32:
        return None
    if zero.dtype == DType.i32 and is_shifted:
        return None
    length = tuple(x.shape[axis] for axis in axes)

    def listed(y: Value) -> Wire:
        if not length or y.type.size != 1:
            return s.reshaped(y, length)
        if y.constant is not None and isinstance(length[0], int):
            return s.draft.constant(np.full(length[0], y.constant.item(), y.dtype.numpy))
        return s.reshaped(y, ()).op("Expand", s.sizes(length))

    kind = "QuantizeLinear" if isinstance(node.op, Quantize) else "DequantizeLinear"
    inputs = s.reshaped(x, shape), listed(scale), listed(zero)
    since = 21 if zero.dtype.size == 2 else LEAST_OPSET
    where = {"axis": _moved_axis(min(axes), x.shape, shape)} if axes else {}
    s.draft.origin, origin = node.origins[0] if node.origins else "", s.draft.origin
    (result,) = s.draft.add(kind, inputs, [node.result.dtype], since, **where)
    s.draft.origin = origin
    return result


def _moved_axis(axis: int, old: Shape, new: Shape) -> int:
    rank_among_long_axes = sum(dim != 1 for dim in old[:axis])
    return [axis for axis, dim in enumerate(new) if dim != 1][rank_among_long_axes]


def parameter(s: Scope, value: Value, shape: Shape) -> Wire:
    """`value` with other axes of size 1. Stored integers take the new shape themselves, as
    runtimes fuse a layer only if DequantizeLinear feeds it directly."""
    source = value
    while isinstance(source.op, Reshape):
        (source,) = source.operands
    is_stored = isinstance(source.op, Dequantize) and source.operands[0].constant is not None
    long_axes = [[dim for dim in dims if dim != 1] for dims in (source.shape, shape)]
    if is_stored and source.producer and source.shape != shape and long_axes[0] == long_axes[1]:
        return _linear(s, source.producer, shape) or s.reshaped(value, shape)
    return s.reshaped(value, shape)


def is_stored(value: Value) -> bool:
    """Whether this is a constant, or constant integers dequantised."""
    while isinstance(value.op, Reshape | Dequantize):
        value = value.operands[0]
    return value.constant is not None


def held(steps: Wire, least: int, most: int) -> Wire:
    """Floats within limits. NaN becomes the least."""
    return steps.test("Greater", least).where(steps.op("Min", most), least)


@writes(Quantize)
def quantize(s: Scope, op: Quantize, node: Node) -> Wire:
    x, scale, zero = s.operands(node)
    steps = (x / scale).op("Round") + zero.cast(DType.f32)
    return held(steps, *zero.dtype.limits).cast(zero.dtype)


@writes(Dequantize)
def dequantize(s: Scope, op: Dequantize, node: Node) -> Wire:
    x, scale, zero = s.operands(node)
    return (x.cast(DType.i32) - zero.cast(DType.i32)).cast(DType.f32) * scale


@writes(Recode)
def recode(s: Scope, op: Recode, node: Node) -> Wire:
    (x,) = s.operands(node)
    if not op.offset:
        return x.cast(op.dtype)
    is_narrow = x.dtype.size < 4 and widened(x.draft.constant(0, op.dtype)).dtype == DType.i32
    wide = x.cast(DType.i32 if is_narrow else DType.i64) + op.offset
    result = wide.cast(op.dtype)
    result.equals = None if result is wide else wide
    return result


@writes(Lookup)
def look_up(s: Scope, op: Lookup, node: Node) -> Wire:
    return s.draft.constant(op.table, DType.u8).op("Gather", s[node.inputs[0]].cast(DType.i32))
