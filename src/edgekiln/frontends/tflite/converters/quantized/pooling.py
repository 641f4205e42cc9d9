"""Pooling, sums, means and norms."""

from math import prod

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import integers, windows
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters import sliding
from edgekiln.frontends.tflite.converters.activations import fused_range
from edgekiln.frontends.tflite.converters.quantized.coding import (
    BYTES,
    Coding,
    operand,
    require_coding,
    result,
)
from edgekiln.frontends.tflite.converters.quantized.fixed_point import (
    ONE,
    inverse_root,
    scaled,
    shifted_right,
    times,
)
from edgekiln.frontends.tflite.converters.reductions import reduced_axes
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require
from edgekiln.symbolic import Dim, product, upper


def type_of_sum(terms: Dim, largest: int) -> DType:
    return DType.i32 if upper(terms) * largest < 2**31 else DType.i64


@converts_quantized("MAX_POOL_2D", "AVERAGE_POOL_2D")
def pool(node: Node) -> Tensor:
    """Of the stored integers."""
    settings, (x, source) = node.options(options.Pool), operand(node, rank=4)
    limits = result(node, source).limits(fused_range(settings.activation))
    x = sliding.channels_first(x)
    both = sliding.pool_windows(x, settings)
    y = windows.pool(x, "max", both) if node.kind == "MAX_POOL_2D" else _average(x, both)
    return sliding.channels_last(y if limits == x.dtype.limits else y.clip(*limits))


def _average(x: Tensor, both: list[ops.Window]) -> Tensor:
    """Padding does not count, and ties go away from zero."""
    size = prod(window.size for window in both)
    wide = integers.recoded(x, type_of_sum(size, 1 << 8 * x.dtype.size))
    if any(window.before or window.after for window in both):
        total = windows.pool(wide, "sum", both)
        count = windows.pool(wide.full((1, 1, *x.shape[2:]), 1), "sum", both)
    else:
        is_global = x.shape[2:] == tuple(window.size for window in both)
        total = wide.reduce("sum", [2, 3]) if is_global else windows.pool(wide, "sum", both)
        count = wide.scalar(size)
    half = count / 2
    nudge = (total < 0).select(-half, half) if x.dtype.is_signed else half
    return integers.recoded((total + nudge) / count, x.dtype)


@converts_quantized("SUM", "MEAN")
def reduction(node: Node) -> Tensor:
    keep_dims, (x, source) = node.options(options.Reducer).keep_dims, operand(node)
    axes, target = reduced_axes(node), result(node, source)
    count = product(x.shape[axis] for axis in axes)
    total = source.steps(x, type_of_sum(count, 1 << 8 * x.dtype.size)).reduce("sum", axes)
    ratio = source.scale / target.scale
    if node.kind == "SUM":
        y = target.requantized(total, ratio)
    else:
        y = _mean(total, fixed(count, "the number of terms of a quantised mean"), ratio, target)
    return y if keep_dims else y.squeeze(axes)


def _mean(total: Tensor, count: int, ratio: float, target: Coding) -> Tensor:
    """The count divides the multiplier, which is not normalised again as `Requantize` would."""
    require(count and ratio < 2**30, "it has no terms, or the ratio of its scales is out of range")
    multiplier, exponent = map(int, ops.FixedPoint.of(np.array(ratio)))
    shift = min(count.bit_length() - 1, 32, 31 + exponent)
    multiplier, exponent = (multiplier << shift) // count, exponent - shift
    if exponent >= 0:
        return target.requantized(total, multiplier * 2.0 ** (exponent - 31), rounding="once")
    if total.dtype == DType.i32:
        high = times(total, multiplier)
    else:
        low = times((total & ONE).cast(DType.i32), multiplier)
        high = total.map("shr", 31) * multiplier + low.cast(DType.i64)
    return target.stored(shifted_right(high, -exponent))


@converts_quantized("L2_NORMALIZATION")
def l2_normalization(node: Node) -> Tensor:
    activation = node.options(options.Activated).activation
    refuse_if(activation, "a fused activation is not supported for quantised data")
    x, source = operand(node, 0, BYTES)
    target, steps, last = result(node, source), source.steps(x), resolve_axis(-1, x.rank)
    require_coding(target, 1 / 128, x.dtype.limits[0] + 128)
    refuse_if(type_of_sum(x.shape[last], 255**2) != DType.i32, "its sum of squares could overflow")
    multiplier, exponent = inverse_root((steps * steps).reduce("sum", [last]))
    if x.dtype == DType.u8:
        return target.stored(scaled(steps * 128, multiplier, exponent))
    return target.stored(scaled(steps, multiplier, exponent + 7))
