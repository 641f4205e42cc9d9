"""Softmax. Its exponentials come from tables, and only each row's reciprocal is worked out."""

from functools import partial

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import integers
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.quantized import fixed_point, tables
from edgekiln.frontends.tflite.converters.quantized.coding import (
    BYTES,
    Coding,
    operand,
    require_coding,
    result,
)
from edgekiln.frontends.tflite.converters.quantized.fixed_point import ONE, fixed, times
from edgekiln.frontends.tflite.converters.quantized.pooling import type_of_sum
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node

_EXPONENT_BITS, _SUM_BITS = 5, 12
"""The integer bits of what is exponentiated, and of a row's sum."""

# The tables for int16 take -10 to 0, or 0 to 1, and give 15 bits after the point.
_BELOW_ZERO = Coding(DType.i16, 10 / 65535, 32767)
_BELOW_ONE = Coding(DType.i16, 1 / 65535, -32768)
_FRACTION = Coding(DType.i16, 2 / 65535)


def _gaps(x: Tensor) -> Tensor:
    """How far each element lies below its row's greatest."""
    wide = integers.recoded(x, DType.i32)
    return wide.reduce("max", [resolve_axis(-1, x.rank)]) - wide


def _row_sums(terms: Tensor, largest: int) -> Tensor:
    return terms.cast(type_of_sum(terms.shape[-1], largest)).reduce("sum", [terms.rank - 1])


class _Exponentials:
    """Of rows of bytes, less their greatest."""

    def __init__(self, x: Tensor, scale: float) -> None:
        self.gaps = _gaps(x)
        self.ratio = min(scale * fixed(1, _EXPONENT_BITS), 2**30 - 1)
        exponent = int(ops.FixedPoint.of(np.array(self.ratio)).exponent)
        self.widest_gap = min(int(fixed(2**_EXPONENT_BITS - 1, _EXPONENT_BITS) / 2**exponent), 255)
        every_gap = x.constant(np.arange(256, dtype=np.int32))
        table = fixed_point.exp_of_negative(self.exponents(every_gap), _EXPONENT_BITS)
        self.powers = (every_gap <= self.widest_gap).select(table, 0).gather(0, self.gaps)
        terms = (self.powers.map("shr", _SUM_BITS - 1) + 1).map("shr", 1)
        self.sums = _row_sums(terms, fixed(1, _SUM_BITS))

    def exponents(self, gaps: Tensor) -> Tensor:
        return integers.requantized(-gaps, self.ratio, "twice")


@converts_quantized("SOFTMAX")
def softmax(node: Node) -> Tensor:
    beta, (x, source) = node.options(options.Softmax).beta, operand(node)
    refuse_if(not beta >= 0, "its beta must not be negative")
    if x.dtype == DType.i16:
        require_coding(result(node, source), 2**-15, 0)
        return _softmax_of_int16(x, source.scale * beta)
    target = Coding.of(node.operator.outputs[0], [x.dtype, DType.i16])
    bits = 8 * target.dtype.size
    require_coding(target, 2**-bits, target.dtype.limits[0])
    row = _Exponentials(x, source.scale * beta)
    fraction, length = fixed_point.normalized(row.sums)
    reciprocal = fixed_point.one_over_one_plus((fraction - 2**30) * 2)
    # In halves of a step, so that rounding needs no wider type.
    halves = times(row.powers, reciprocal).map("shr", length + (_SUM_BITS - bits - 2))
    return target.stored((halves + 1).map("shr", 1))


def _softmax_of_int16(x: Tensor, scale: float) -> Tensor:
    exp = tables.samples(partial(tables.in_double, np.exp), _BELOW_ZERO, _FRACTION)
    inverse = tables.samples(lambda x: 1 / (1 + x), _BELOW_ONE, _FRACTION)
    exponents = _BELOW_ZERO.requantized(-_gaps(x), scale / _BELOW_ZERO.scale)
    powers = tables.interpolated(exp, integers.recoded(exponents, DType.i32))
    fraction, length = fixed_point.normalized(_row_sums(powers, 2**15))
    excess = (fraction.map("shr", 13) + 1).map("shr", 1) - (2**16 + 2**15)
    reciprocal = tables.interpolated(inverse, excess.map("min", 32767))
    halves = (powers * reciprocal).map("shr", length - 2)
    return integers.recoded((halves + 1).map("shr", 1).map("min", 32767), DType.i16)


@converts_quantized("LOG_SOFTMAX")
def log_softmax(node: Node) -> Tensor:
    x, source = operand(node, 0, BYTES)
    target, row = result(node, source), _Exponentials(x, source.scale)
    require_coding(target, 1 / 16, x.dtype.limits[1])
    logarithm = fixed_point.logarithm(row.sums.map("min", ONE).cast(DType.i32), _SUM_BITS)
    exponents = row.exponents(row.gaps).map("max", fixed(-16, _EXPONENT_BITS))  # The least result.
    steps = fixed_point.shifted_right(exponents - logarithm, 31 - _EXPONENT_BITS - 4)
    return target.stored((row.gaps <= row.widest_gap).select(steps, -255))
