"""Elementwise arithmetic, comparison, logic and conversion."""

from functools import reduce

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.onnx.storage import element_type
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import lower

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
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    if positive != negative:
        return x.map("equal", np.inf if positive else -np.inf)
    return abs(x).map("equal", np.inf) if positive else x.full(x.shape, 0).cast(DType.bool)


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
    x = node.input()
    if not x.dtype.is_float:
        return x.clip(-1 if x.dtype.is_signed else 0, 1)
    return (x > 0).select(x.scalar(1), (x < 0).select(x.scalar(-1), x))  # NaN stays NaN.


@converts("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node.inputs(2)
    if base.dtype.is_float:
        return base.map("pow", exponent.cast(base.dtype))
    whole = base.cast(DType.i64).map("pow", exponent.cast(DType.i64)).cast(base.dtype)
    if exponent.dtype.is_integer:
        return whole
    # The nudge keeps an exact root, computed a last bit short, from being cut to the integer below.
    real = base.cast(DType.f64).map("pow", exponent.cast(DType.f64)) * (1 + 2**-48)
    return exponent.map("equal", exponent.map("floor")).select(whole, real.cast(base.dtype))


@converts("Mod")
def modulo(node: Node) -> Tensor:
    truncates, (x, y) = node.flag("fmod"), node.inputs(2)
    rest = x.map("rem", y)
    if truncates or (_is_natural(x) and _is_natural(y)):
        return rest
    return (((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))).select(rest + y, rest)


def _is_natural(x: Tensor) -> bool:
    """Whether nothing in `x` can be negative."""
    if x.data is None or x.dtype.is_float:
        return x.dtype.is_integer and not x.dtype.is_signed
    return all(lower(dim) >= 0 for dim in x.data.reshape(-1).tolist())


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
