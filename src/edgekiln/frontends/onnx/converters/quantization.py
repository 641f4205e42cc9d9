"""Quantising and dequantising. The passes find the integer layers between such nodes."""

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.quantizing import dequantized, quantized
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ir import require
from edgekiln.symbolic import ceil_div


def along(parameter: Tensor, axis: int, x: Tensor) -> Tensor:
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
            return along(parameter, axis, x)
        blocked = resolve_axis(axis, x.rank)
        shape = ops.with_axis(x.shape, blocked, ceil_div(x.shape[blocked], block))
        require(parameter.shape == shape, f"{parameter.type} does not fit {x.type} in blocks")
        factors = tuple(block if other == blocked else 1 for other in range(x.rank))
        return apply(ops.Repeat(factors), parameter).slice(blocked, 0, x.shape[blocked])

    zero = node.optional(2)
    return x, lined_up(node.input(1)), zero and lined_up(zero)


def quantized_dynamically(x: Tensor) -> list[Tensor]:
    """Bytes that span the data and 0, their scale, and their zero point.

    Data that is all zeros gets a scale of 1, where the standard's formula would divide by 0.
    """
    low = x.reduce("min", range(x.rank)).reshape().map("min", 0)
    span = x.reduce("max", range(x.rank)).reshape().map("max", 0) - low
    scale = (span > 0).select(span / DType.u8.limits[1], 1)
    zero = quantized(-low, scale, x.constant(np.zeros((), np.uint8)))
    return [quantized(x, scale, zero), scale, zero]


@converts("QuantizeLinear")
@converts("QuantizeLinear", domain="com.microsoft")
def quantize(node: Node) -> Tensor:
    node.ignore("saturate")  # It concerns 8-bit floats, which are refused.
    stated, precision = node.dtype("output_dtype"), node.dtype("precision")
    x, scale, zero = _parameters(node)
    zero = zero or node.constant(np.zeros((), (stated or DType.u8).numpy))
    require(stated in (None, zero.dtype), "output_dtype is not the zero point's type")
    precision = precision or (scale.dtype if scale.dtype.is_float else DType.f64)
    return quantized(x.cast(precision), scale.cast(precision), zero)


@converts("DequantizeLinear")
@converts("DequantizeLinear", domain="com.microsoft")
def dequantize(node: Node) -> Tensor:
    stated = node.dtype("output_dtype")
    x, scale, zero = _parameters(node)
    return dequantized(x, scale, zero).cast(stated or scale.dtype)


@converts("DynamicQuantizeLinear")
def quantize_dynamically(node: Node) -> list[Tensor]:
    return quantized_dynamically(node.input())
