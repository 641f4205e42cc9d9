"""The circular functions and their inverses. The errors hold for angles of any size."""

import math

from edgekiln.loops.builder import Value
from edgekiln.loops.maths.angles import quarter_turns
from edgekiln.loops.maths.exact import absolute
from edgekiln.loops.maths.floats import negated_where, with_sign_of
from edgekiln.loops.maths.polynomials import series

_TAN_OF_A_SIXTEENTH = math.tan(math.pi / 8)


def sin(x: Value) -> Value:
    """Error under 2.5 ε."""
    return _sine(*quarter_turns(x))


def cos(x: Value) -> Value:
    """Error under 2.5 ε."""
    turns, rest = quarter_turns(x)
    return _sine(turns + 1, rest)


def tan(x: Value) -> Value:
    """Error under 4 ε."""
    turns, rest = quarter_turns(x)
    sine, cosine = _small_sine_and_cosine(rest)
    is_even = (turns & 1).equals(0)
    return is_even.select(sine, -cosine) / is_even.select(cosine, sine)


def atan(x: Value) -> Value:
    """Error under 2.5 ε."""
    # Measure from the nearest of 0, π/4 and π/2.
    size = absolute(x)
    is_low, is_high = size < _TAN_OF_A_SIXTEENTH, size > 1 / _TAN_OF_A_SIXTEENTH

    def by_range(low: Value | float, middle: Value | float, high: Value | float) -> Value:
        return is_low.select(x.like(low), is_high.select(x.like(high), middle))

    t = by_range(size, size - 1, -1) / by_range(1, size + 1, size)
    slope = series(t * t, lambda n: (-1.0) ** n / (2 * n + 1), _TAN_OF_A_SIXTEENTH**2)
    return with_sign_of(x, t.fma(slope, by_range(0, math.pi / 4, math.pi / 2)))


def asin(x: Value) -> Value:
    """Error under 4 ε."""
    return atan(x / ((1 - x) * (x + 1)).apply("sqrt"))


def acos(x: Value) -> Value:
    """Error under 4 ε."""
    return atan(((1 - x) / (x + 1)).apply("sqrt")) * 2


def _sine(turns: Value, rest: Value) -> Value:
    size = (turns & 1).equals(0).select(*_small_sine_and_cosine(rest))
    return negated_where((turns & 2).equals(2), size)


def _small_sine_and_cosine(x: Value) -> tuple[Value, Value]:
    square, radius = x * -x, (math.pi / 4) ** 2
    sine = x * series(square, lambda n: 1 / math.factorial(2 * n + 1), radius)
    return sine, series(square, lambda n: 1 / math.factorial(2 * n), radius)
