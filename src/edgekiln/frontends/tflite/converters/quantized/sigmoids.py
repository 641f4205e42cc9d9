"""The logistic function and tanh, which each element type computes in a way of its own."""

import math
from functools import cache, partial

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends import integers
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite.converters.quantized import fixed_point, tables
from edgekiln.frontends.tflite.converters.quantized.coding import (
    Coding,
    operand,
    require_coding,
    result,
)
from edgekiln.frontends.tflite.converters.quantized.fixed_point import (
    ONE,
    fixed,
    shifted_left,
    shifted_right,
)
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node

UNITS = 3 * 4096
"""How many steps of the int16 functions' argument make 1."""


@converts_quantized("LOGISTIC", "TANH")
def sigmoid(node: Node) -> Tensor:
    (x, source), is_tanh = operand(node), node.kind == "TANH"
    target = result(node, source)
    if x.dtype == DType.u8:
        return tables.looked_up(
            partial(tables.in_double, np.tanh) if is_tanh else _logistic, x, source, target
        )
    if x.dtype == DType.i16:
        require_coding(target, 2**-15, 0)
        arguments = _in_table_units(source.steps(x), source.scale, is_tanh)
        return integers.recoded((tanh if is_tanh else logistic)(arguments), x.dtype)
    require_coding(target, *((2**-7, 0) if is_tanh else (2**-8, -128)))
    return integers.tabulated(lambda codes: _of_int8(codes, source, target, is_tanh), x)


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + tables.in_double(np.exp, -x)))


def _of_int8(codes: Tensor, source: Coding, target: Coding, is_tanh: bool) -> Tensor:
    """From Q4 to Q0, by way of exp(-|x|), or for tanh of exp(-2|x|)."""
    steps, ratio = source.steps(codes), source.scale * fixed(1, 4)
    radius = min(int(fixed(15, 4) / 2 ** math.frexp(ratio)[1]), 256)
    exponents = -abs(integers.requantized(steps, min(ratio, 2**29), "twice"))
    powers = fixed_point.exp_of_negative(exponents, 4 + is_tanh)
    if is_tanh:
        positive = shifted_left(fixed_point.two_over_one_plus(powers) - fixed(1, 2), 2)
        y = (steps < 0).select(-positive, positive)
    else:
        positive = fixed_point.one_over_one_plus(powers)
        y = (steps < 0).select(-positive + ONE, positive)
    y = (steps <= -radius).select(y.scalar(-ONE), (steps < radius).select(y, ONE))
    return target.stored(shifted_right(y, 23 + is_tanh))


def _in_table_units(steps: Tensor, scale: float, is_tanh: bool) -> Tensor:
    """By a multiplier of 15 bits. A scale that is close to a usual power of two counts as it."""
    for usual in (-12, -11) if is_tanh else (-12,):
        if abs(math.log2(scale) - usual) < 1e-3:
            scale = 2.0**usual
    multiplier, shift = scale * UNITS, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    # From 2**17 both functions are flat, so a larger product need not be exact.
    steps = steps.clip(-4, 4) if multiplier > 2**15 else steps
    return (steps * int(min(multiplier, 2**17)) + (1 << shift >> 1)).map("shr", shift)


def logistic(x: Tensor) -> Tensor:
    """With 15 bits after the point, of i32 arguments in `UNITS`."""
    y = _interpolated(abs(x), 9, beyond=0x7FFF << 10)
    return ((x < 0).select(-y + (2**25 - 1), y) + 2**9).map("shr", 10)


def tanh(x: Tensor) -> Tensor:
    """Likewise, as `2 * logistic(2 * x) - 1`."""
    y = _interpolated(abs(x), 8, beyond=0xFFFF << 8) - 2**23
    return ((x < 0).select(~y, y) + 2**7).map("shr", 8)


def _interpolated(x: Tensor, bits: int, beyond: int) -> Tensor:
    """Between `_samples`, which lie `2**bits` apart. The result is as many bits finer."""
    starts, rises = np.append(_samples()[:-1] << bits, beyond), np.append(np.diff(_samples()), 0)
    index = x.map("shr", bits).map("min", 255)
    start, rise = (x.constant(part.astype(np.int32)).gather(0, index) for part in (starts, rises))
    return start + rise * (x & (1 << bits) - 1)


@cache
def _samples() -> Array:
    """Of the logistic function at each 24th, in 16 bits, raised by half of their chord's sag."""
    start, middle, end = (2**16 / (1 + np.exp(-(np.arange(255) + t) / 24)) for t in (0, 0.5, 1))
    return np.append(np.rint(start + (middle - (start + end) / 2) / 2).astype(int), 0xFFFF)
