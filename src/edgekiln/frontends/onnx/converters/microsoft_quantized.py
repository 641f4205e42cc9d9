"""The ops that onnxruntime's quantiser and optimiser put in a quantised model."""

from collections.abc import Sequence

from edgekiln.dtypes import DType
from edgekiln.frontends import products
from edgekiln.frontends.closure import Closure, seen_from
from edgekiln.frontends.integers import exact_total
from edgekiln.frontends.onnx.converters import recurrent
from edgekiln.frontends.onnx.converters.integer_products import (
    as_real,
    by_rows,
    integer_product,
    requantized,
)
from edgekiln.frontends.onnx.converters.microsoft import converts, plus
from edgekiln.frontends.onnx.converters.microsoft_attention import self_attention
from edgekiln.frontends.onnx.converters.quantization import quantized_dynamically
from edgekiln.frontends.onnx.converters.registry import CONVERTERS
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.quantizing import dequantized, quantized
from edgekiln.frontends.recurrent import Product
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_OPSET = 13


def _parameters(node: Node, position: int) -> tuple[Tensor, Tensor | None]:
    """The scale at `position`, and the zero point after it."""
    zero = node.optional(position + 1)
    return node.input(position).reshape(), zero and zero.reshape()


def _real(node: Node, position: int) -> Tensor:
    return dequantized(node.input(position), *_parameters(node, position + 1))


def _in_floats(node: Node, operands: Sequence[Tensor], opset: int = _OPSET) -> Tensor:
    """The standard's op of the same name, with the node's attributes."""
    op_type = node.op_type.removeprefix("QLinear")
    y = CONVERTERS["", op_type](node.restated(op_type, operands, opset))
    assert isinstance(y, Tensor)
    return y


def _stored(node: Node, y: Tensor, position: int, like: int = 0) -> Tensor:
    """By the parameters at `position`. Without a zero point, in the type of the input `like`."""
    scale, zero = _parameters(node, position)
    return quantized(y, scale, zero or node.input(like).scalar(0))


@converts("QLinearAdd", "QLinearMul")
def binary(node: Node) -> Tensor:
    return _stored(node, _in_floats(node, [_real(node, 0), _real(node, 3)]), 6)


@converts("QLinearSigmoid", "QLinearLeakyRelu")
def activation(node: Node) -> Tensor:
    return _stored(node, _in_floats(node, [_real(node, 0)]), 3)


@converts("QLinearSoftmax")
def softmax(node: Node) -> Tensor:
    opset = node.integer("opset")
    return _stored(node, _in_floats(node, [_real(node, 0)], opset), 3)


@converts("QLinearAveragePool", "QLinearGlobalAveragePool")
def average_pool(node: Node) -> Tensor:
    channels = -1 if node.flag("channels_last") else 1
    y = _in_floats(node, [_real(node, 0).move_axis(channels, 1)])
    return _stored(node, y, 3).move_axis(1, channels)


@converts("QLinearConcat")
def concat(node: Node) -> Tensor:
    count = len(node.inputs())
    require(count >= 5 and count % 3 == 2, f"it cannot have {count} inputs")
    return _stored(node, _in_floats(node, [_real(node, i) for i in range(2, count, 3)]), 0)


@converts("QLinearWhere")
def where(node: Node) -> Tensor:
    yes, no = (_stored(node, _real(node, position), 7, position) for position in (1, 4))
    return node.input().select(yes, no)


@converts("QGemm")
def general_product(node: Node) -> Tensor:
    alpha, flips = node.real("alpha", 1.0), (node.flag("transA"), node.flag("transB"))
    pairs = zip(map(node.input, (0, 3)), flips, strict=True)
    left, right = (products.transposed(x) if flip else x for x, flip in pairs)
    require(left.rank == right.rank == 2, f"it takes matrices, not {left.type} and {right.type}")
    sums = total = integer_product(left, node.optional(2), right, node.optional(5))
    if bias := node.optional(6):
        total = exact_total(sums, bias)
        fits = bias.dtype == DType.i32 and total.shape == sums.shape
        require(fits, f"the bias {bias.type} does not fit {sums.type}")
    scale = node.input(1).reshape() * alpha * node.input(4)
    if not node.has_input(7):
        return as_real(total, scale)
    return requantized(total, scale / node.input(7).reshape(), node.input(8))


@converts("MatMulIntegerToFloat")
def product_to_floats(node: Node) -> Tensor:
    sums = integer_product(node.input(0), node.optional(4), node.input(1), node.optional(5))
    y = as_real(sums, by_rows(node.input(2)) * node.input(3))
    return plus(y.cast(node.input(2).dtype), node.optional(6))


def _dynamic_product(x: Tensor, weights: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    x, x_scale, x_zero = quantized_dynamically(x)
    return as_real(integer_product(x, x_zero, weights, zero), x_scale * scale)


@converts("DynamicQuantizeMatMul")
def dynamic_product(node: Node) -> Tensor:
    x, weights, scale = node.inputs(3)
    return plus(_dynamic_product(x, weights, scale, node.optional(3)), node.optional(4))


@converts("DynamicQuantizeLSTM")
def dynamic_lstm(node: Node) -> list[Tensor]:
    """The whole input is quantised once, and the hidden state at every step."""

    def product(position: int, way: int) -> Product:
        parameters = [node.input(6 + 2 * position + i) for i in range(2)]

        def multiply(body: Closure | None, x: Tensor, weights: Tensor) -> Tensor:
            scale, zero = (seen_from(body, p.slice(0, way, 1).squeeze([0])) for p in parameters)
            return _dynamic_product(x, weights, scale, zero)

        return multiply

    operands = [node.optional(position) for position in range(8)]
    operands[1:3] = (products.transposed(node.input(position)) for position in (1, 2))
    return recurrent.long_short_term(node.restated("LSTM", operands, _OPSET), product)


@converts("QAttention")
def attention(node: Node) -> list[Tensor]:
    x, weights, bias, scale, weights_scale = node.inputs(5)
    sums = integer_product(x, node.optional(6), weights, node.optional(7))
    projected = as_real(sums, scale.reshape() * weights_scale).cast(bias.dtype)
    return self_attention(node, plus(projected, bias), node.optional(5), node.optional(8), None)
