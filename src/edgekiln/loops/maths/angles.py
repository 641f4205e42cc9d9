"""Reduction of an angle of any size to whole quarter turns and a small rest.

It works in f64, with π cut into pieces so short that their products are exact.
"""

import math
from fractions import Fraction
from functools import cache

from edgekiln.dtypes import DType
from edgekiln.loops.builder import Value
from edgekiln.loops.maths.exact import absolute
from edgekiln.loops.maths.floats import FORMATS, Format, bits

_PI_BITS = 1400
_MODERATE = 2.0**20  # Up to here, a count of quarter turns times 33 bits of π is exact.
_PIECE_BITS = 26
_HEADROOM = 2**256  # Moved from the angle to 2/π, whose last pieces would otherwise underflow.


def quarter_turns(x: Value) -> tuple[Value, Value]:
    """An integer n, right in its two lowest bits, and `x - n π/2`, which is within about ±π/4."""
    b, form, wide = x.builder, FORMATS[x.dtype], x.convert(DType.f64)
    turns, rest = map(b.variable, _reduce_moderate(wide))
    is_large = absolute(wide) > _MODERATE
    with b.when(~(~is_large).all()):
        for variable, value in zip((turns, rest), _reduce_large(wide, form), strict=True):
            variable.set(is_large.select(value, variable))
    return bits(turns + FORMATS[DType.f64].rounder).convert(form.integer), rest.convert(x.dtype)


def _reduce_moderate(x: Value) -> tuple[Value, Value]:
    """Cody and Waite's method."""
    turns = (x * (2 / math.pi)).apply("round")
    for piece in _pieces(_pi() / 2, 33, 4):
        x = turns.fma(-piece, x)
    return turns, x


def _reduce_large(x: Value, form: Format) -> tuple[Value, Value]:
    """Payne and Hanek's method: sum the pieces of x × 2/π, dropping whole turns from each."""
    x = x * (1 / _HEADROOM)
    head = (bits(x) & -(1 << _PIECE_BITS)).reinterpret(DType.f64)
    parts = [x] if form.mantissa_bits < _PIECE_BITS else [head, x - head]
    # Cancellation can take a little more than one mantissa, and another must be left.
    count = (form.bias + 2 * form.mantissa_bits + 16) // _PIECE_BITS + 1
    turns = high = low = x.like(0)
    for piece in _pieces(_HEADROOM * 2 / _pi(), _PIECE_BITS, count):
        for product in (part * piece for part in parts):
            high, lost = _exact_sum(high, (product * 0.25).apply("round").fma(-4, product))
            whole = high.apply("round")
            turns, high, low = turns + whole, high - whole, low + lost
    return turns, (high + low) * (math.pi / 2)


def _exact_sum(x: Value, y: Value) -> tuple[Value, Value]:
    """The rounded sum, and what the rounding lost."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


@cache
def _pieces(number: Fraction, width: int, count: int) -> list[float]:
    """The number's leading bits, `width` at a time."""
    pieces, unit = [], Fraction(2) ** math.frexp(number)[1]
    for _ in range(count):
        unit /= 2**width
        digits, number = divmod(number, unit)
        pieces.append(float(digits * unit))
    return pieces


@cache
def _pi() -> Fraction:
    """Machin's formula, in fixed point."""

    def arccot(x: int) -> int:
        terms = [(1 << _PI_BITS) // (n * x**n) for n in range(1, _PI_BITS // 2, 2)]
        return sum(terms[::2]) - sum(terms[1::2])

    return Fraction(16 * arccot(5) - 4 * arccot(239), 1 << _PI_BITS)
