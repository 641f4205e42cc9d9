"""Functions of one element. For bytes, each formula only fills a table."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends import integers
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import RANGES
from edgekiln.frontends.tflite.converters.quantized import fixed_point
from edgekiln.frontends.tflite.converters.quantized.coding import (
    BYTES,
    Coding,
    operand,
    result,
    single,
)
from edgekiln.frontends.tflite.converters.quantized.tables import Function, in_double, looked_up
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node

_Formula: TypeAlias = Callable[[Tensor, Coding, Coding], Tensor]
"""From the operand's steps and both codings to what is stored."""

_SIGNED = DType.i8, DType.i16


def _applied(formula: _Formula, node: Node) -> Tensor:
    x, source = operand(node)
    target = result(node, source)

    def function(codes: Tensor) -> Tensor:
        return formula(source.steps(codes), source, target)

    return integers.tabulated(function, x) if x.dtype in BYTES else function(x)


@converts_quantized(*RANGES)
def relu(node: Node) -> Tensor:
    (x, source), within = operand(node), RANGES[node.kind]
    is_unscaled = node.kind == "RELU6" and x.dtype in _SIGNED  # As in tflite-micro.
    if is_unscaled or source == result(node, source):
        return x.clip(*source.limits(within))

    def formula(steps: Tensor, source: Coding, target: Coding) -> Tensor:
        return target.requantized(steps, source.scale / target.scale, within)

    return _applied(formula, node)


@converts_quantized("LEAKY_RELU")
def leaky_relu(node: Node) -> Tensor:
    alpha = node.options(options.LeakyRelu).alpha
    refuse_if(alpha < 0, "a negative slope is not supported for quantised data")

    def formula(steps: Tensor, source: Coding, target: Coding) -> Tensor:
        below = target.requantized(steps, source.scale * alpha / target.scale)
        return (steps < 0).select(below, target.requantized(steps, source.scale / target.scale))

    return _applied(formula, node)


@converts_quantized("PRELU")
def parametric_relu(node: Node) -> Tensor:
    (x, source), (alpha, slopes) = operand(node), operand(node, 1)
    target, steps = result(node, source), source.steps(x)
    unit = source.scale * slopes.scale
    below = target.requantized(steps * slopes.steps(alpha), unit / target.scale)
    return (steps < 0).select(below, target.requantized(steps, source.scale / target.scale))


@converts_quantized("ABS")
def absolute(node: Node) -> Tensor:
    def formula(steps: Tensor, source: Coding, target: Coding) -> Tensor:
        return target.requantized(abs(steps), source.scale / target.scale)

    return _applied(formula, node)


@converts_quantized("RSQRT")
def reciprocal_root(node: Node) -> Tensor:
    def formula(steps: Tensor, source: Coding, target: Coding) -> Tensor:
        multiplier, exponent = fixed_point.inverse_root(steps)
        root = fixed_point.scaled(steps.scalar(1), multiplier, exponent + 20)
        y = target.requantized(root, 2**-20 / (math.sqrt(source.scale) * target.scale))
        return (steps > 0).select(y, target.dtype.limits[1])

    x, source = operand(node, 0, _SIGNED)
    return _applied(formula, node).checked(x >= source.zero, "a number is negative")


@converts_quantized("HARD_SWISH")
def hard_swish(node: Node) -> Tensor:
    operand(node, 0, BYTES)
    return _applied(_hard_swish, node)


def _hard_swish(steps: Tensor, source: Coding, target: Coding) -> Tensor:
    """In the reference's 16-bit fixed point, where the gate runs from -1 to 1 at first."""
    fine = steps * 128

    def by_multiplier(x: Tensor, scale: ops.FixedPoint) -> Tensor:
        return fixed_point.times(x, int(scale.multiplier))

    def held(x: Tensor) -> Tensor:
        return x.clip(*DType.i16.limits)

    ratios = np.divide(source.scale / 128, [3 / 32768, target.scale])
    refuse_if(ratios[0] >= 2**30 or ratios[1] >= 1, "the ratio of its scales is out of range")
    ratios = single(ratios) if source.dtype == DType.u8 else ratios
    to_gate, to_result = (ops.FixedPoint.of(ratio).shortened() for ratio in ratios)
    if (exponent := int(to_gate.exponent)) > 0:
        gate = held(by_multiplier(held(fine * (1 << min(exponent - 1, 15))), to_gate) * 2)
    else:
        gate = fixed_point.shifted_right(by_multiplier(fine, to_gate), -exponent)
    product = (gate + 2**15).map("shr", 1) * by_multiplier(fine, to_result) / 2**15
    return target.stored(fixed_point.shifted_right(product, max(-int(to_result.exponent), 0)))


@converts_quantized("ELU", "EXP", "GELU")
def sampled(node: Node) -> Tensor:
    x, source = operand(node, 0, [DType.i8] if node.kind == "ELU" else [*BYTES, DType.i16])
    function: Function = _elu if node.kind == "ELU" else partial(in_double, np.exp)
    if node.kind == "GELU":
        function = _gelu_by_tanh if node.options(options.Gelu).approximate else _gelu
    return looked_up(function, x, source, result(node, source))


def _elu(x: Array) -> Array:
    return np.where(x < 0, in_double(np.exp, x) - 1, x)


def _gelu(x: Array) -> Array:
    return np.asarray(x / 2 * in_double(np.vectorize(math.erfc), x * -math.sqrt(0.5)))


def _gelu_by_tanh(x: Array) -> Array:
    gate = in_double(np.tanh, (x + 0.044715 * x * x * x) * math.sqrt(2 / math.pi))
    return np.asarray(x / 2 * (gate + 1))
