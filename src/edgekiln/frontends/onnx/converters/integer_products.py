"""Convolutions and matrix products of bytes. Their sums are exact."""

from functools import partial

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import products
from edgekiln.frontends.integers import exact_sums, exact_total, recoded
from edgekiln.frontends.onnx.converters import sliding
from edgekiln.frontends.onnx.converters.quantization import along
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.quantizing import quantized, zero_point
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.ir import require
from edgekiln.symbolic import product


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    require(x.dtype in (DType.i8, DType.u8) and x.rank, f"it takes arrays of bytes, not {x.type}")
    zero = zero_point(zero, x)
    if zero.data is not None and zero.type.size == 1:
        return recoded(x, DType.i16, -zero.data.item())
    centred = recoded(x, DType.i16) - recoded(zero, DType.i16)
    require(centred.shape == x.shape, f"the zero point {zero.type} does not fit {x.type}")
    return centred


def by_rows(parameter: Tensor) -> Tensor:
    """A parameter of a left operand. A vector has one element for each row."""
    return parameter.reshape() if parameter.type.size == 1 else parameter.along(0, 2)


def integer_product(
    left: Tensor, left_zero: Tensor | None, right: Tensor, right_zero: Tensor | None
) -> Tensor:
    """A zero point that only the run knows is taken from the sums, so that bytes are multiplied."""
    zero, right = by_rows(zero_point(left_zero, left)), _centred(right, right_zero)

    def contract(rows: Tensor, columns: Tensor) -> Tensor:
        return exact_sums(partial(apply, ops.MatMul()), rows, columns, rows.shape[-1])

    def contract_and_centre(rows: Tensor, columns: Tensor) -> Tensor:
        sums = contract(rows, columns)
        totals = recoded(columns, sums.dtype).reduce("sum", [columns.rank - 2])
        return exact_total(sums, recoded(zero, sums.dtype) * (totals * -1))

    if zero.data is not None or zero.rank:
        return products.matmul(_centred(left, zero), right, contract=contract)
    return products.matmul(_centred(left, None), right, contract=contract_and_centre)


def _convolution(node: Node, positions: tuple[int, int], zeros: tuple[int, int]) -> Tensor:
    """Centring comes first, so that padding stands for the zero point."""
    (x, weights), (x_zero, weights_zero) = map(node.input, positions), map(node.optional, zeros)
    x = _centred(x, x_zero and x_zero.reshape())
    weights = _centred(weights, weights_zero and along(weights_zero, 0, weights))
    return exact_sums(partial(sliding.convolved, node), x, weights, product(weights.shape[1:]))


def as_real(sums: Tensor, scale: Tensor) -> Tensor:
    scale = scale.widened()
    return sums.cast(scale.dtype) * scale


def requantized(sums: Tensor, ratio: Tensor, zero: Tensor) -> Tensor:
    """`ratio` is that of the scales. Whichever ops say it, the arithmetic is the same."""
    ratio = ratio.widened()
    require(zero.dtype in (DType.i8, DType.u8), f"it gives bytes, not {zero.dtype.value}")
    if zero.data is None or zero.type.size != 1:
        return quantized(as_real(sums, ratio), ratio.scalar(1), zero)
    op = ops.Requantize("even", zero.dtype, zero.data.item(), *zero.dtype.limits)
    return apply(op, *aligned([sums if sums.dtype == DType.i32 else sums.cast(DType.f32), ratio]))


@converts("MatMulInteger")
def integer_matmul(node: Node) -> Tensor:
    left, right = node.inputs(2)
    return integer_product(left, node.optional(2), right, node.optional(3)).cast(DType.i32)


@converts("ConvInteger")
def integer_convolution(node: Node) -> Tensor:
    return _convolution(node, (0, 1), (2, 3)).cast(DType.i32)


@converts("QLinearMatMul")
def quantized_matmul(node: Node) -> Tensor:
    sums = integer_product(node.input(0), node.optional(2), node.input(3), node.optional(5))
    ratio = by_rows(node.input(1)) * node.input(4) / node.input(6)
    return requantized(sums, ratio, node.input(7))


@converts("QLinearConv")
def quantized_convolution(node: Node) -> Tensor:
    sums = _convolution(node, (0, 3), (2, 5))
    if bias := node.optional(8):
        fits = (bias.dtype, bias.shape) == (DType.i32, sums.shape[1:2])
        require(fits, f"the bias {bias.type} does not fit {sums.type}")
        sums = exact_total(sums, bias.along(1, sums.rank))
    ratio = node.input(1).reshape() * along(node.input(4), 1, sums) / node.input(6)
    return requantized(sums, ratio, node.input(7))
