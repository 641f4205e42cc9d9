"""Elementary functions of f32 vectors, from polynomials alone: compiled code has no libm.

Each states its error for normal results. Denormals count as zero, and NaN passes through.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.loops import ir
from edgekiln.loops.builder import Value

_LN2_HIGH = 0.693359375  # Nine significant bits, so that its product with an exponent is exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # Adding this leaves the nearest integer in a float's lowest bits.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


def maximum(x: Value, y: Value | float) -> Value:
    y = x.like(y)
    return _keeping_nan(y, (y > x).select(y, x))


def minimum(x: Value, y: Value | float) -> Value:
    y = x.like(y)
    return _keeping_nan(y, (y < x).select(y, x))


def _keeping_nan(y: Value, choice: Value) -> Value:
    """The comparison has passed a NaN in x on already, so a constant bound needs nothing more."""
    is_number = isinstance(y.operand, ir.Literal) and not math.isnan(y.operand.number)
    return choice if is_number or not y.dtype.is_float else y.equals(y).select(choice, y)


def absolute(x: Value) -> Value:
    if x.dtype.is_float:
        return x.apply("abs")
    return (x < 0).select(-x, x) if x.dtype.is_signed else x


def exp(x: Value) -> Value:
    """Relative error under 2e-7."""
    x = minimum(maximum(x, -104.0), 89.0)
    rounded = x.fma(math.log2(math.e), _ROUNDER)
    whole = rounded - _ROUNDER
    rest = whole.fma(-_LN2_LOW, whole.fma(-_LN2_HIGH, x))
    power = rest.fma(_polynomial(rest, _fit(_exp_slope, -0.35, 0.35, 5)), 1.0)
    # Scale in two halves, since 2**128 is not a float and exp(88.7) is.
    exponent = rounded.reinterpret(DType.i32) - _bits(_ROUNDER)
    half = exponent >> 1
    return power * _two_to(half) * _two_to(exponent - half)


def sigmoid(x: Value) -> Value:
    """Absolute error under 2e-7, and relative error under 1e-5.

    It is most of the cost of a SiLU layer, so it has a shorter exponential of its own.
    """
    t = minimum(maximum(x * -math.log2(math.e), -127.0), 128.0)
    rounded = t + (_ROUNDER + _EXPONENT_BIAS)
    rest = t - (rounded - (_ROUNDER + _EXPONENT_BIAS))
    power = rest.fma(_polynomial(rest, _fit(_exp2_slope, -0.5, 0.5, 4)), 1.0)
    scale = (rounded.reinterpret(DType.i32) << _MANTISSA_BITS).reinterpret(DType.f32)
    return 1 / power.fma(scale, 1.0)


def log(x: Value) -> Value:
    """Relative error under 3e-7."""
    # x = 2**exponent * m, with m between √½ and √2.
    bits = x.reinterpret(DType.i32)
    exponent = (bits - _bits(math.sqrt(0.5))) >> _MANTISSA_BITS
    m = (bits - (exponent << _MANTISSA_BITS)).reinterpret(DType.f32)
    s = (m - 1) / (m + 1)
    whole = exponent.convert(DType.f32)
    log_m = s * _polynomial(s * s, _fit(_log_series, 0.0, 0.03, 3))
    result = whole.fma(_LN2_HIGH, whole.fma(_LN2_LOW, log_m))
    special = x.equals(0).select(x.like(-math.inf), (x < 0).select(x.like(math.nan), x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Value) -> Value:
    """`log(1 + x)`, with relative error under 5e-7."""
    # `kept` is what the addition left of x, so the quotient makes up for its rounding.
    kept = (x + 1) - 1
    logarithm = log(x + 1)
    return kept.equals(x).select(logarithm, kept.equals(0).select(x, logarithm * (x / kept)))


def tanh(x: Value) -> Value:
    """Relative error under 3e-7."""
    size = absolute(x)
    near = x * _polynomial(x * x, _fit(_tanh_series, 0.0, 0.4, 5))
    far = 1 - 2 / (exp(size * 2) + 1)
    return (size < 0.625).select(near, (x < 0).select(-far, far))


def erf(x: Value) -> Value:
    """Relative error under 3e-7."""
    size = minimum(absolute(x), 4.0)
    near = x * _polynomial(x * x, _fit(_erf_series, 0.0, 1.0, 6))
    far = 1 - exp(_polynomial(size - 1, _fit(_log_erfc_past_one, 0.0, 3.0, 8)))
    return (size < 1).select(near, (x < 0).select(-far, far))


def power(x: Value, y: Value) -> Value:
    """C's `powf`, with relative error under 3e-7 × (1 + |y log x|)."""
    size = absolute(x)
    result = size.equals(1).select(x.like(1), exp(y * log(size)))
    is_whole = y.apply("floor").equals(y)
    is_odd = is_whole & ~(y * 0.5).apply("floor").equals(y * 0.5)
    result = (is_odd & (x.reinterpret(DType.i32) < 0)).select(-result, result)
    result = ((x < 0) & (x > -math.inf) & ~is_whole).select(x.like(math.nan), result)
    return y.equals(0).select(x.like(1), result)


def _two_to(exponent: Value) -> Value:
    return ((exponent + _EXPONENT_BIAS) << _MANTISSA_BITS).reinterpret(DType.f32)


def _bits(number: float) -> int:
    return int(np.float32(number).view(np.int32))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


@cache
def _fit(function: Callable[[float], float], lo: float, hi: float, degree: int) -> list[float]:
    """The coefficients of a Chebyshev interpolant, which is close to the best polynomial."""
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, (lo, hi))
    return [float(c) for c in series.convert(kind=np.polynomial.Polynomial).coef]


def _exp_slope(r: float) -> float:
    return math.expm1(r) / r if r else 1.0


def _exp2_slope(r: float) -> float:
    return _exp_slope(r * math.log(2)) * math.log(2)


def _log_series(square: float) -> float:
    return 2 * math.atanh(math.sqrt(square)) / math.sqrt(square)


def _tanh_series(square: float) -> float:
    return math.tanh(math.sqrt(square)) / math.sqrt(square)


def _erf_series(square: float) -> float:
    return math.erf(math.sqrt(square)) / math.sqrt(square)


def _log_erfc_past_one(distance: float) -> float:
    return math.log(math.erfc(1 + distance))
