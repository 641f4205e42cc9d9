"""Elementwise arithmetic, comparison, logic and conversion."""

from functools import reduce

from edgekiln.frontends import arithmetic
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.onnx.storage import element_type
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_COMPARISONS = {"Equal": "equal", "Less": "less", "LessOrEqual": "less_equal"}
_MIRRORED = {"Greater": "less", "GreaterOrEqual": "less_equal"}
_VARIADIC = {"Min": "min", "Max": "max", "Sum": "add"}


def _function(node: Node) -> str:
    return node.op_type.removeprefix("Bitwise").lower()


@converts("Neg", "Abs", "Floor", "Ceil", "Round", "Not", "BitwiseNot")
@converts("Sqrt", "Exp", "Log1p", "Sigmoid")
@converts("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")
@converts("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh")
def unary(node: Node) -> Tensor:
    return node.input().map(_function(node))


@converts("Add", "Sub", "Mul", "Div", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def binary(node: Node) -> Tensor:
    x, y = node.inputs(2)
    return x.map(_function(node), y)


@converts("BitShift")
def shift(node: Node) -> Tensor:
    require(node.has("direction"), "attribute 'direction' is missing")
    is_left = node.choice("direction", ["LEFT", "RIGHT"]) == "LEFT"
    return node.input().map("shl" if is_left else "shr", node.input(1))


@converts("Expm1")
def exponential_minus_one(node: Node) -> Tensor:
    """As `tanh(x / 2) * (exp(x) + 1)`, in which nothing cancels."""
    x = node.input().widened()
    return ((x * 0.5).map("tanh") * (x.map("exp") + 1)).cast(node.input().dtype)


@converts("IsNaN")
def is_nan(node: Node) -> Tensor:
    x = node.input()
    return ~x.map("equal", x)


@converts("IsInf")
def is_infinite(node: Node) -> Tensor:
    positive, negative = node.flag("detect_positive", True), node.flag("detect_negative", True)
    x = node.input()
    return arithmetic.is_infinite(x, positive=positive, negative=negative)


@converts(*_VARIADIC)
def variadic(node: Node) -> Tensor:
    return reduce(lambda x, y: x.map(_VARIADIC[node.op_type], y), node.inputs())


@converts("Mean")
def mean(node: Node) -> Tensor:
    terms = node.inputs()
    return reduce(Tensor.__add__, terms) / len(terms)


@converts("Erf")
def erf(node: Node) -> Tensor:
    x = node.input()
    refuse_if(x.dtype.is_integer, "Erf of integers is not supported")
    return x.map("erf")


@converts("Reciprocal")
def reciprocal(node: Node) -> Tensor:
    return 1 / node.input()


@converts("Sign")
def sign(node: Node) -> Tensor:
    return arithmetic.sign(node.input())


@converts("Pow")
def power(node: Node) -> Tensor:
    return arithmetic.power(*node.inputs(2))


@converts("Mod")
def modulo(node: Node) -> Tensor:
    truncates, (x, y) = node.flag("fmod"), node.inputs(2)
    return x.map("rem", y) if truncates else arithmetic.modulo(x, y)


@converts(*_COMPARISONS, *_MIRRORED)
def comparison(node: Node) -> Tensor:
    x, y = node.inputs(2)
    if node.op_type in _MIRRORED:
        return y.map(_MIRRORED[node.op_type], x)
    return x.map(_COMPARISONS[node.op_type], y)


@converts("Where")
def where(node: Node) -> Tensor:
    condition, yes, no = node.inputs(3)
    return condition.select(yes, no)


@converts("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # They concern 8-bit floats, which are refused.
    dtype = element_type(node.integer("to")) if node.op_type == "Cast" else node.input(1).dtype
    return node.input().cast(dtype)


@converts("BitCast")
def reinterpret(node: Node) -> Tensor:
    dtype, x = element_type(node.integer("to")), node.input()
    require(dtype.size == x.dtype.size, f"{x.dtype.value} and {dtype.value} differ in width")
    if x.data is not None and not x.is_symbolic:
        return node.constant(x.data.view(dtype.numpy))
    is_float = dtype != x.dtype and (dtype.is_float or x.dtype.is_float)
    refuse_if(is_float, "only the bits of constants can pass between floats and integers")
    return x.cast(dtype)
