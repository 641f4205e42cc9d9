"""Rules that spell out quantising, dequantising and requantising as plain arithmetic.

Each gives the very bits of the op's reference, by the shortest route that the bounds allow.
"""

import math
from collections.abc import Callable

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node, Op, Value
from edgekiln.ops import Cast, Dequantize, FixedPoint, Map, Nearest, Quantize, Requantize
from edgekiln.ops.bounds import bounds_of
from edgekiln.passes.integers.term import Operand, Term
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_MOST_DEPTH = 12
_BOUNDED: dict[Op | None, Callable[[list[float]], float]] = {
    **dict.fromkeys(map(Map, ("add", "sub")), sum),
    **dict.fromkeys((Map("max"), Map("min"), Cast(DType.f32)), max),
    **dict.fromkeys(map(Map, ("sigmoid", "rough_sigmoid", "tanh", "erf")), lambda sizes: 1),
    Map("mul"): math.prod,
}


@rule(Dequantize)
def dequantize(b: Rewriter, node: Node) -> Replacement:
    x, scale, zero = (Term(b, value) for value in node.inputs)
    return ((x.cast(DType.i32) - zero.cast(DType.i32)).cast(DType.f32) * scale).value


@rule(Dequantize)
def fold_float_weights(b: Rewriter, node: Node) -> Replacement:
    """No integer kernel has claimed these weights, so they become floats."""
    is_constant = all(value.constant is not None for value in node.inputs)
    return dequantize.function(b, node) if is_constant else None


@rule(Quantize)
def quantize(b: Rewriter, node: Node) -> Replacement:
    x, scale, zero = (Term(b, value) for value in node.inputs)
    least, most = (x.like(end) - zero.cast(DType.f32) for end in node.result.dtype.limits)
    steps = _nearest(_held(x.map("div", scale), least, most))
    return (steps + zero.cast(DType.i32)).cast(node.result.dtype).value


@rule(Requantize)
def requantize(b: Rewriter, node: Node) -> Replacement:
    op, (x, scale) = node.op, (Term(b, value) for value in node.inputs)
    assert isinstance(op, Requantize)
    if op.rounding == "even":
        return _by_floats(x, scale, op).value
    assert scale.value.constant is not None
    fixed = FixedPoint.of(scale.value.constant)
    size = bounds_of(x.value).magnitude << int(fixed.exponent.max(initial=0))
    is_roomy = size + abs(op.zero) + 2 ** -int(fixed.exponent.min(initial=0)) // 2 < 2**31
    if op.rounding == "twice" and is_roomy:
        steps = _in_32_bits(x.cast(DType.i32), fixed, op) + op.zero
        is_held = op.least <= op.zero - size and op.zero + size <= op.most
        return (steps.cast(op.dtype) if is_held else _narrowed(steps, op)).value
    fixed = fixed.shortened() if op.rounding == "short" else fixed
    steps = _in_64_bits(x.cast(DType.i64), fixed, op, size) + op.zero
    return _narrowed(steps, op).value


def _by_floats(x: Term, scale: Term, op: Requantize) -> Term:
    product = x.cast(DType.f32) * scale
    # Clamping integers is cheaper, since it merges with making them narrow.
    if not _largest(product.value) < 2**30:
        product = _held(product, op.least - op.zero, op.most - op.zero)
        return (_nearest(product) + op.zero).cast(op.dtype)
    return _narrowed(_nearest(product) + op.zero, op)


def _largest(x: Value, depth: int = _MOST_DEPTH) -> float:
    """A bound on the size of floats, but for rounding. It is finite only if they are numbers."""
    if x.dtype.is_integer:
        return bounds_of(x).magnitude
    if x.constant is not None:
        return float(np.abs(x.constant).max(initial=0))
    sizes = [_largest(y, depth - 1) for y in x.operands] if depth and x.op in _BOUNDED else []
    is_finite = sizes and all(size < 2**60 for size in sizes)
    return _BOUNDED[x.op](sizes) if is_finite else math.inf


def _narrowed(x: Term, op: Requantize) -> Term:
    return x.narrowed(op.dtype, op.least, op.most)


def _held(x: Term, least: Operand, most: Operand) -> Term:
    """NaN becomes the least."""
    return (x.like(least) < x).select(x, least).map("min", most)


def _nearest(x: Term) -> Term:
    return Term(x.b, x.b.apply(Nearest(), x.value))


def _in_32_bits(x: Term, scale: FixedPoint, op: Requantize) -> Term:
    left, right = scale.shifts
    return _shifted((x * 2**left).map("mul_high", scale.multiplier), right, op)


def _in_64_bits(x: Term, scale: FixedPoint, op: Requantize, size: int) -> Term:
    """`size` bounds `x` after its left shift."""
    left, right = scale.shifts
    if left.any():
        saturating = np.where(left > 0, 2**33 >> left, 2**63 - 1)
        x = x.clip(-saturating, saturating) * 2**left
    half = 2**30 if op.rounding == "twice" else 2 ** (30 + right)
    if size <= 2**31:
        high = (x * scale.multiplier + half) >> 31
    else:
        low = ((x & 2**31 - 1) * scale.multiplier + half) >> 31
        high = (x >> 31) * scale.multiplier + low
    return _shifted(high, right, op) if op.rounding == "twice" else high >> right


def _shifted(x: Term, bits: Array, op: Requantize) -> Term:
    """Ties go away from zero. That takes a step more, unless negative results are clamped."""
    if op.least < op.zero and bits.any():
        sign = x >> 8 * x.value.dtype.size - 1
        x += sign if bits.all() else sign & np.where(bits > 0, -1, 0)
    return x.map("add", 2**bits // 2) >> bits


RULES = (dequantize, quantize, requantize)
