"""Quantising and dequantising, in the form between which the passes find integer layers."""

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.ir import require


def quantized(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """The division is in the type of `x` and `scale`."""
    require(zero.dtype.is_integer, f"cannot quantise to {zero.dtype.value}")
    if x.dtype == DType.f32 and zero.dtype.size <= 2:
        return apply(ops.Quantize(), *aligned([x, scale, zero]))
    whole = (x / scale).widened().map("round")
    return (whole + zero.cast(whole.dtype)).cast(zero.dtype)  # The cast saturates.


def dequantized(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """In at least single precision."""
    require(x.dtype.is_integer, f"cannot dequantise {x.dtype.value}")
    scale, zero = scale.widened(), zero_point(zero, x)
    if scale.dtype == DType.f32 and x.dtype.size <= 4:
        return apply(ops.Dequantize(), *aligned([x, scale, zero]))
    return (x.cast(DType.i32) - zero.cast(DType.i32)).cast(scale.dtype) * scale


def zero_point(zero: Tensor | None, x: Tensor) -> Tensor:
    require(zero is None or zero.dtype == x.dtype, "a zero point differs in type from its data")
    return zero or x.scalar(0)
