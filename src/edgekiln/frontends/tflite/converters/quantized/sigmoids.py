"""The logistic function and tanh, which each element type computes in a way of its own."""

import math
from functools import partial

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


@converts_quantized("LOGISTIC", "TANH")
def sigmoid(node: Node) -> Tensor:
    (x, source), is_tanh = operand(node), node.kind == "TANH"
    target = result(node, source)
    if x.dtype == DType.u8:
        return tables.looked_up(
            partial(tables.in_double, np.tanh) if is_tanh else _logistic, x, source, target
        )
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
