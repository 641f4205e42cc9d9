"""Requantize, exactly, in 64-bit integers."""

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node
from edgekiln.ops import FixedPoint, Requantize
from edgekiln.writer.draft import Wire
from edgekiln.writer.forms.quantized import held
from edgekiln.writer.scope import Scope, writes

_SATURATING_BITS = 35  # A product this large is outside every range, whatever the zero point.


@writes(Requantize)
def requantize(s: Scope, op: Requantize, node: Node) -> Wire:
    x, scale = s.operands(node)
    if op.rounding == "even":
        steps = (x.cast(DType.f32) * scale).op("Round") + op.zero
        return held(steps, op.least, op.most).cast(op.dtype)

    assert scale.data is not None
    fixed = FixedPoint.of(scale.data)
    multiplier, exponent = fixed.shortened() if op.rounding == "short" else fixed
    left, right = (np.maximum(e, 0).astype(np.int64) for e in (exponent, -exponent))
    is_narrow, x = x.dtype == DType.i32 and not left.any(), x.cast(DType.i64)
    if left.any():
        most = np.where(left > 0, 1 << (_SATURATING_BITS - left), np.iinfo(np.int64).max)
        x = _within(x, -most, most) * (1 << left)
    if op.rounding == "twice":
        high = _high_product(x, multiplier, np.array(2**30), is_narrow)
        sign = high.test("Less", 0).cast(DType.i64) * -2 + 1
        steps = (high + sign * ((1 << right) // 2)) / (1 << right)
    else:
        steps = _high_product(x, multiplier, 2**30 << right, is_narrow) // (1 << right)
    return _within(steps + op.zero, op.least, op.most).cast(op.dtype)


def _within(x: Wire, least: Array | int, most: Array | int) -> Wire:
    return x.op("Max", least).op("Min", most)


def _high_product(x: Wire, multiplier: Array, nudge: Array, is_narrow: bool) -> Wire:
    """`(x * multiplier + nudge) >> 31`. An `x` of over 32 bits is multiplied in two parts."""
    if is_narrow:
        return (x * x.like(multiplier) + nudge) // 2**31
    low = x.op("Mod", 2**31)
    return (x - low) / 2**31 * x.like(multiplier) + (low * multiplier + nudge) / 2**31
