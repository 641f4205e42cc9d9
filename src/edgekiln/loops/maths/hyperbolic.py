"""The hyperbolic functions and their inverses."""

import math

from edgekiln.dtypes import DType
from edgekiln.loops.builder import Value
from edgekiln.loops.maths.exact import absolute
from edgekiln.loops.maths.exponential import exp, log1p
from edgekiln.loops.maths.floats import negated_where, with_sign_of
from edgekiln.loops.maths.polynomials import fitted, series

_HUGE = 2.0**60  # Beside this 1 is lost in any format, and its square still fits every one.


def sinh(x: Value) -> Value:
    """Error under 4 ε."""
    rising = _half_exp(absolute(x))
    return (absolute(x) < 1).select(_small_sinh(x), with_sign_of(x, rising - 0.25 / rising))


def cosh(x: Value) -> Value:
    """Error under 4 ε."""
    rising = _half_exp(absolute(x))
    return rising + 0.25 / rising


def tanh(x: Value) -> Value:
    """Error under 2.5 ε."""
    size = absolute(x)
    if x.dtype == DType.f32:
        near = x * fitted(x * x, _tanh_slope, 0.0, 0.4, 5)
    else:
        sine = _small_sinh(x)
        near = sine / sine.fma(sine, 1.0).apply("sqrt")
    far = 1 - 2 / (exp(size * 2) + 1)
    return (size < 0.625).select(near, negated_where(x < 0, far))


def asinh(x: Value) -> Value:
    """Error under 4 ε."""
    size, square = absolute(x), x * x
    return with_sign_of(x, _area(size, square / ((square + 1).apply("sqrt") + 1)))


def acosh(x: Value) -> Value:
    """Error under 4 ε."""
    return _area(x - 1, (x - 1).apply("sqrt") * (x + 1).apply("sqrt"))


def atanh(x: Value) -> Value:
    """Error under 4 ε."""
    size = absolute(x)
    return with_sign_of(x, log1p(size * 2 / (1 - size)) * 0.5)


def _half_exp(x: Value) -> Value:
    """`exp(x) / 2`, which is finite for a little longer than `exp(x)`."""
    root = exp(x * 0.5)
    return root * 0.5 * root


def _small_sinh(x: Value) -> Value:
    return x * series(x * x, lambda n: 1 / math.factorial(2 * n + 1), 1.0)


def _area(x: Value, twin: Value) -> Value:
    """`log(1 + x + twin)` without overflow, for a twin that tends to x as that grows."""
    is_huge = x > _HUGE
    return log1p(is_huge.select(x, x + twin)) + is_huge.select(x.like(math.log(2)), 0)


def _tanh_slope(square: float) -> float:
    return math.tanh(math.sqrt(square)) / math.sqrt(square)
