"""Functions of fixed-point numbers in i32, with the roundings of the gemmlowp library.

"Qn" is a number with n integer bits, and so 31 - n after the point. A product of Qm and Qn is
Q(m + n). On constants these fold, which is how they fill tables.
"""

import math

from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import Operand, Tensor

ONE = 2**31 - 1
"""As near as Q0 gets."""


def fixed(number: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(number, 31 - integer_bits))


def times(x: Tensor, y: Operand) -> Tensor:
    return x.map("mul_high", y)


def shifted_right(x: Tensor, count: Operand) -> Tensor:
    """`x / 2**count`, with ties away from zero. The count is at most 31."""
    mask = ~x.scalar(-1).map("shl", count)
    threshold = mask.map("shr", 1) + (x < 0).cast(x.dtype)
    return x.map("shr", count) + ((x & mask) > threshold).cast(x.dtype)


def shifted_left(x: Tensor, count: Operand) -> Tensor:
    """`x * 2**count`, saturating."""
    most = x.scalar(ONE).map("shr", count)
    return (x > most).select(x.scalar(ONE), x.map("max", ~most).map("shl", count))


def bit_length(x: Tensor) -> Tensor:
    """Of positive integers, as i32."""
    length = x.scalar(1)
    for power in reversed(range((8 * x.dtype.size - 1).bit_length())):
        longer = length + (1 << power)
        length = (x.map("shr", longer - 1) > 0).select(longer, length)
    return length.cast(DType.i32)


def normalized(x: Tensor) -> tuple[Tensor, Tensor]:
    """A positive i32 or i64 as `fraction * 2**length`, with a Q0 fraction of at least a half."""
    length, width = bit_length(x), 8 * x.dtype.size - 1
    flush = x.map("shl", (-length + width).cast(x.dtype))
    return flush if x.dtype == DType.i32 else flush.map("shr", 32).cast(DType.i32), length


def exp_of_negative(x: Tensor, integer_bits: int) -> Tensor:
    """In Q0. A series covers the last quarter, and each higher bit of `-x` is a factor."""
    quarter = fixed(1 / 4, integer_bits)
    last = (x & quarter - 1) - quarter
    t = shifted_left(last, integer_bits) + fixed(1 / 8)  # From the middle of that quarter.
    square = times(t, t)
    higher = shifted_right(times(square, square), 2) + times(square, t)
    series = t + shifted_right(times(higher, fixed(1 / 3)) + square, 1)
    y = times(series, fixed(math.exp(-1 / 8))) + fixed(math.exp(-1 / 8))
    for power in range(-2, integer_bits):
        is_set = ((last - x) & fixed(2.0**power, integer_bits)) > 0
        y = is_set.select(times(y, fixed(math.exp(-(2.0**power)))), y)
    return (x < 0).select(y, ONE)


def two_over_one_plus(x: Tensor) -> Tensor:
    """In Q2, of a Q0 that is not negative, by three of Newton's steps."""
    half = x.map("shr", 1) + fixed(1 / 2)
    y = times(half, fixed(-32 / 17, 2)) + fixed(48 / 17, 2)
    for _ in range(3):
        y += shifted_left(times(y, -times(half, y) + fixed(1, 2)), 2)
    return y


def one_over_one_plus(x: Tensor) -> Tensor:
    """In Q0."""
    return shifted_left(two_over_one_plus(x), 1)


def scaled(x: Tensor, multiplier: Tensor, exponent: Tensor) -> Tensor:
    """As `Requantize` rounds twice, by a Q0 multiplier that the graph computes."""
    return shifted_right(
        times(x.map("shl", exponent.map("max", 0)), multiplier), (-exponent).map("max", 0)
    )


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """A multiplier and an exponent for `1 / sqrt(x)`, by five of Newton's steps. 0 counts as 1."""
    pairs = (-bit_length(x) + 29).map("shr", 1)  # The shift that gives 28 or 29 bits, halved.
    flush = (pairs < 0).select(x.map("shr", pairs * -2), x.map("shl", pairs * 2))
    half, y = shifted_right(flush.map("shr", 1), 1), x.scalar(fixed(1, 3))
    for _ in range(5):
        cube = shifted_left(times(times(y, y), y), 6)
        y = shifted_left(times(y, fixed(3 / 2, 3)) - times(half, cube), 3)
    y, exponent = times(y, fixed(math.sqrt(1 / 2))), pairs - 11
    multiplier = y.map("shl", exponent.map("max", 0))
    return (x > 1).select(multiplier, ONE), (x > 1).select(exponent.map("min", 0), 0)


def logarithm(x: Tensor, integer_bits: int) -> Tensor:
    """In Q5, of an i32 that stands for at least 1.

    With `x = r * 2**n` and `r` near the fourth root of a half, a rational function gives the rest.
    """
    root, fourth_root = fixed(math.sqrt(1 / 2)), 2 ** (1 / 4)
    fraction, length = normalized(x)
    shorter = bit_length(times(x, root))
    r = shifted_left(times(fraction, root), 1).map("min", shifted_left(x, -shorter + 31))
    quarters = (length * 4 - 3).map("max", shorter * 4 - 1) + 4 * (integer_bits - 31)
    middle = fixed(1 / fourth_root)
    p, q = (r - middle + 1).map("shr", 1) + middle, (r - middle) * 2
    square = times(q, q)
    numerator = times(q, r) + times(times(q, square), fixed(11 / 240 * fourth_root))
    inner = q + times(square, fixed(fourth_root / 20)) + fixed(2 / fourth_root - fourth_root)
    excess = times(p, inner) + times(q, fixed(fourth_root / 4))
    rest = times(shifted_right(numerator, 6), one_over_one_plus(excess))
    return shifted_left(times(quarters * fixed(1 / 4, 6), fixed(math.log(2))) + rest, 1)
