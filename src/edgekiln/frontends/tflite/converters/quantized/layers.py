"""Convolutions and matrix products: exact sums, a bias, and one requantisation."""

from dataclasses import dataclass
from functools import partial

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends import integers
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters import products, sliding
from edgekiln.frontends.tflite.converters.activations import fused_range
from edgekiln.frontends.tflite.converters.quantized.coding import (
    Coding,
    operand,
    result,
    scales_of,
)
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node, zero_point
from edgekiln.ir import require
from edgekiln.ops.bounds import bounds_of
from edgekiln.symbolic import Dim, product, upper


@dataclass(frozen=True)
class Weights:
    steps: Tensor
    scales: Array
    """One, or one for each output channel."""

    @staticmethod
    def of(node: Node, index: int, data: Coding, *, rank: int, axis: int = 0) -> "Weights":
        stored, info = node.input(index), node.info(index)
        require(stored.rank == rank, f"its input {stored.type} must have {rank} axes")
        fits = stored.dtype == (DType.u8 if data.dtype == DType.u8 else DType.i8)
        refuse_if(not fits, f"{stored.dtype.value} weights do not go with {data.dtype.value} data")
        scales = scales_of(info)
        assert info.quantization
        zeros, own_axis = info.quantization.zero_points, info.quantization.axis
        require(own_axis in (None, axis), "its weights' scales must be along their outputs")
        # Other kernels of the references ignore a zero point.
        may_shift = own_axis is None and (data.dtype == DType.u8 or node.kind == "FULLY_CONNECTED")
        refuse_if(any(zeros) and not may_shift, "its weights' zero point must be 0")
        return Weights(
            integers.recoded(stored, DType.i16, -zero_point(info) if may_shift else 0), scales
        )

    def ratios(self, source: Coding, target: Coding) -> Array:
        """From a sum to the result's steps."""
        return source.scale * self.scales / target.scale


def bias_of(node: Node, index: int, channels: Dim) -> Tensor:
    bias = node.input(index)
    require(bias.dtype in (DType.i32, DType.i64), f"its bias cannot be {bias.dtype.value}")
    require(bias.type.size == channels, f"the bias {bias.type} does not fit {channels} channels")
    refuse_if(bounds_of(bias.value).magnitude >= 2**62, "its int64 bias could overflow")
    return bias.reshape(channels)


def _with_bias(node: Node, index: int, sums: Tensor, axis: int) -> Tensor:
    if not node.has_input(index):
        return sums
    return integers.exact_total(sums, bias_of(node, index, sums.shape[axis]).along(axis, sums.rank))


def _rounding(node: Node, data: Coding, bias: int) -> ops.Rounding:
    """Kernels that sum in 64 bits keep only 16 bits of their multiplier."""
    is_narrow = node.has_input(bias) and node.input(bias).dtype == DType.i32
    return "short" if data.dtype == DType.i16 and not is_narrow else "twice"


@converts_quantized("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(node: Node) -> Tensor:
    x, source = operand(node, rank=4)
    target = result(node, source)
    weights = Weights.of(node, 1, source, rank=4, axis=0 if node.kind == "CONV_2D" else 3)
    settings, kernels = sliding.settings_and_kernels(node, weights.steps)
    steps = source.steps(sliding.channels_first(x), DType.i16)
    convolve = partial(sliding.convolve, settings=settings)
    sums = integers.exact_sums(convolve, steps, kernels, product(kernels.shape[1:]))
    ratios = weights.ratios(source, target).reshape(-1, 1, 1)
    within, rounding = fused_range(settings.activation), _rounding(node, source, 2)
    y = target.requantized(_with_bias(node, 2, sums, axis=1), ratios, within, rounding)
    return sliding.channels_last(y)


@converts_quantized("TRANSPOSE_CONV")
def transposed_convolution(node: Node) -> Tensor:
    settings, (x, source) = node.options(options.TransposeConv), operand(node, 2, rank=4)
    target, weights = result(node, source), Weights.of(node, 1, source, rank=4)
    spread = partial(sliding.spread_to, node.dims(0, "output shape"), settings=settings)
    terms = product(weights.steps.shape[1:])
    steps = source.steps(x, DType.i16)
    sums = integers.exact_sums(spread, steps, weights.steps, terms)
    # Bounds are lost where the phases interleave, and without any the bias would need i64.
    most = (
        upper(terms) * bounds_of(steps.value).magnitude * bounds_of(weights.steps.value).magnitude
    )
    sums = sums.clip(-most, most) if most < 2**31 else sums
    ratios = weights.ratios(source, target)
    total, rounding = _with_bias(node, 3, sums, axis=3), _rounding(node, source, 3)
    return target.requantized(total, ratios, fused_range(settings.activation), rounding)


def dense_sums(rows: Tensor, weights: Tensor) -> Tensor:
    return integers.exact_sums(products.dense, rows, weights, weights.shape[1])


@converts_quantized("FULLY_CONNECTED")
def fully_connected(node: Node) -> Tensor:
    settings, (x, source) = node.options(options.FullyConnected), operand(node)
    target, weights = result(node, source), Weights.of(node, 1, source, rank=2)
    rows = source.steps(products.as_rows(x, weights.steps, settings), DType.i16)
    total = _with_bias(node, 2, dense_sums(rows, weights.steps), axis=1)
    ratios, within = weights.ratios(source, target), fused_range(settings.activation)
    if x.dtype == DType.u8:  # This one of LiteRT's kernels rounds a product in f64.
        y = target.nearest(total.cast(DType.f64) * x.constant(ratios), within)
    else:
        y = target.requantized(total, ratios, within, _rounding(node, source, 2))
    return y.reshape(*x.shape[:-1], y.shape[1]) if settings.keep_num_dims else y


@converts_quantized("BATCH_MATMUL")
def batch_matmul(node: Node) -> Tensor:
    x, left = operand(node, 0, [DType.i8, DType.i16])
    (y, right), target = operand(node, 1, [x.dtype]), result(node, left)
    x, y = products.as_factors(node, x, y)
    x, y = left.steps(x, DType.i16), right.steps(y, DType.i16)
    sums = integers.exact_sums(partial(apply, ops.MatMul()), x, y, x.shape[-1])
    ratio = left.scale * right.scale / target.scale
    return target.requantized(sums, ratio, rounding="short" if left.dtype == DType.i16 else "twice")
