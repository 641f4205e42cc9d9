"""The bits of floating-point numbers."""

from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.loops.builder import Value


class Format(NamedTuple):
    dtype: DType
    integer: DType
    """The signed type of the same size."""
    mantissa_bits: int
    bias: int

    @property
    def epsilon(self) -> float:
        return 2.0**-self.mantissa_bits

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this leaves the nearest integer in a float's lowest bits."""
        return 1.5 * 2.0**self.mantissa_bits

    def encode(self, number: float) -> int:
        return int(np.array(number, self.dtype.numpy).view(self.integer.numpy))

    def two_to(self, exponent: Value) -> Value:
        return ((exponent + self.bias) << self.mantissa_bits).reinterpret(self.dtype)


FORMATS = {
    DType.f32: Format(DType.f32, DType.i32, 23, 127),
    DType.f64: Format(DType.f64, DType.i64, 52, 1023),
}


def bits(x: Value) -> Value:
    return x.reinterpret(FORMATS[x.dtype].integer)


def negated_where(condition: Value, x: Value) -> Value:
    return condition.select(-x, x)


def with_sign_of(x: Value, size: Value) -> Value:
    return negated_where(bits(x) < 0, size)
