"""Quantised ops as the plain arithmetic that defines them. Sums of products are exact."""

from collections.abc import Callable
from functools import partial

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.onnx.converters import sliding
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, resolve_axis
from edgekiln.frontends.products import matmul
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ir import require
from edgekiln.symbolic import Dim, ceil_div, product, upper


def _along(parameter: Tensor, axis: int, x: Tensor) -> Tensor:
    """A scale or zero point for all of `x`, or for each position of one axis."""
    if parameter.type.size == 1:
        return parameter.reshape()
    axis = resolve_axis(axis, x.rank)
    require(parameter.shape == (x.shape[axis],), f"{parameter.type} does not fit {x.type}")
    return parameter.along(axis, x.rank)


def _parameters(node: Node) -> tuple[Tensor, Tensor, Tensor | None]:
    """The data, and the scale and zero point lined up with it."""
    axis, block = node.integer("axis", 1), node.integer("block_size", 0)
    require(block >= 0, f"block_size is {block}")
    x = node.input()

    def lined_up(parameter: Tensor) -> Tensor:
        if not block:
            return _along(parameter, axis, x)
        blocked = resolve_axis(axis, x.rank)
        shape = ops.with_axis(x.shape, blocked, ceil_div(x.shape[blocked], block))
        require(parameter.shape == shape, f"{parameter.type} does not fit {x.type} in blocks")
        factors = tuple(block if other == blocked else 1 for other in range(x.rank))
        return apply(ops.Repeat(factors), parameter).slice(blocked, 0, x.shape[blocked])

    zero = node.optional(2)
    return x, lined_up(node.input(1)), zero and lined_up(zero)


def _quantized(steps: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """Rounded to even. The cast saturates."""
    require(dtype.is_integer, f"cannot quantise to {dtype.value}")
    whole = steps.widened().map("round")
    return (whole + zero.cast(whole.dtype) if zero else whole).cast(dtype)


@converts("QuantizeLinear")
def quantize(node: Node) -> Tensor:
    node.ignore("saturate")  # It concerns 8-bit floats, which are refused.
    stated, precision = node.dtype("output_dtype"), node.dtype("precision")
    x, scale, zero = _parameters(node)
    dtype = zero.dtype if zero else stated or DType.u8
    require(stated in (None, dtype), "output_dtype is not the zero point's type")
    precision = precision or (scale.dtype if scale.dtype.is_float else DType.f64)
    return _quantized(x.cast(precision) / scale.cast(precision), zero, dtype)


@converts("DequantizeLinear")
def dequantize(node: Node) -> Tensor:
    stated = node.dtype("output_dtype")
    x, scale, zero = _parameters(node)
    require(x.dtype.is_integer, f"cannot dequantise {x.dtype.value}")
    wide = scale.widened()
    return (_centred(x, zero).cast(wide.dtype) * wide).cast(stated or scale.dtype)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    require(zero is None or zero.dtype == x.dtype, "a zero point differs in type from its data")
    return x.cast(DType.i32) - zero.cast(DType.i32) if zero else x.cast(DType.i32)


def _exactly(
    contract: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor, terms: Dim
) -> Tensor:
    """A contraction of centred bytes, in floats that are wide enough never to round."""
    dtype = DType.f32 if upper(terms) * 255**2 <= 2**24 else DType.f64
    return contract(left.cast(dtype), right.cast(dtype)).cast(DType.i64).cast(DType.i32)


def _bytes(node: Node, position: int) -> Tensor:
    x = node.input(position)
    require(x.dtype in (DType.i8, DType.u8) and x.rank, f"it takes arrays of bytes, not {x.type}")
    return x


def _by_rows(parameter: Tensor) -> Tensor:
    """A parameter of a left operand. A vector has one element for each row."""
    return parameter.reshape() if parameter.type.size == 1 else parameter.along(0, 2)


def _integer_product(node: Node, positions: tuple[int, int], zeros: tuple[int, int]) -> Tensor:
    left, right = (_bytes(node, position) for position in positions)
    left_zero, right_zero = map(node.optional, zeros)
    left, right = _centred(left, left_zero and _by_rows(left_zero)), _centred(right, right_zero)
    return _exactly(matmul, left, right, left.shape[-1])


def _integer_convolution(node: Node, positions: tuple[int, int], zeros: tuple[int, int]) -> Tensor:
    """Centring comes first, so that padding stands for the zero point."""
    x, weights = (_bytes(node, position) for position in positions)
    x_zero, weights_zero = map(node.optional, zeros)
    x = _centred(x, x_zero and x_zero.reshape())
    weights = _centred(weights, weights_zero and _along(weights_zero, 0, weights))
    return _exactly(partial(sliding.convolved, node), x, weights, product(weights.shape[1:]))


def _requantized(node: Node, sums: Tensor, scale: Tensor) -> Tensor:
    factor, zero = (scale / node.input(6)).widened(), node.input(7)
    return _quantized(sums.cast(factor.dtype) * factor, zero, zero.dtype)


@converts("MatMulInteger")
def integer_matmul(node: Node) -> Tensor:
    return _integer_product(node, (0, 1), (2, 3))


@converts("ConvInteger")
def integer_convolution(node: Node) -> Tensor:
    return _integer_convolution(node, (0, 1), (2, 3))


@converts("QLinearMatMul")
def quantized_matmul(node: Node) -> Tensor:
    sums = _integer_product(node, (0, 3), (2, 5))
    return _requantized(node, sums, _by_rows(node.input(1)) * node.input(4))


@converts("QLinearConv")
def quantized_convolution(node: Node) -> Tensor:
    sums = sliding.biased(_integer_convolution(node, (0, 3), (2, 5)), node.optional(8))
    return _requantized(node, sums, node.input(1).reshape() * _along(node.input(4), 1, sums))


@converts("DynamicQuantizeLinear")
def quantize_dynamically(node: Node) -> list[Tensor]:
    """Data that is all zeros gets a scale of 1, where the standard's formula would divide by 0."""
    x, most = node.input(), np.iinfo(np.uint8).max
    low = x.reduce("min", range(x.rank)).reshape().map("min", 0)
    span = x.reduce("max", range(x.rank)).reshape().map("max", 0) - low
    scale = (span > 0).select(span / most, 1)
    zero = _quantized(-low / scale, None, DType.u8)
    return [_quantized(x / scale, zero, DType.u8), scale, zero]
