"""Elementwise arithmetic, comparison, logic and conversion."""

from functools import reduce

import numpy as np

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


@converts("Neg", "Abs", "Sqrt", "Exp", "Log", "Tanh", "Sigmoid", "Floor", "Ceil", "Round", "Not")
def unary(node: Node) -> Tensor:
    return node.input().map(node.op_type.lower())


@converts("Add", "Sub", "Mul", "Div", "And", "Or")
def binary(node: Node) -> Tensor:
    x, y = node.inputs(2)
    return x.map(node.op_type.lower(), y)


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
    bases, exponents = node.numbers(0, "integer base"), node.numbers(1, "exponent")
    refuse_if((exponents < 0).any(), "negative powers of integers are not supported")
    with np.errstate(all="ignore"):
        return node.constant(np.asarray(bases**exponents)).cast(base.dtype)


@converts("Mod")
def modulo(node: Node) -> Tensor:
    remainder = np.fmod if node.flag("fmod") else np.mod
    dividends, divisors = node.known(0, "dividend"), node.known(1, "divisor")
    x, y = node.inputs(2)
    require(x.dtype == y.dtype, "the operands differ in element type")
    if x.is_symbolic or y.is_symbolic:
        is_negative = any(lower(dim) < 0 for dim in (*dividends.flat, *divisors.flat))
        refuse_if(is_negative, "a dimension that varies is divided with negative numbers")
        return x - x / y * y
    with np.errstate(all="ignore"):
        return node.constant(np.asarray(remainder(dividends, divisors)))


@converts(*_COMPARISONS, *_MIRRORED)
def comparison(node: Node) -> Tensor:
    x, y = node.inputs(2)
    if node.op_type in _MIRRORED:
        return y.map(_MIRRORED[node.op_type], x)
    return x.map(_COMPARISONS[node.op_type], y)


@converts("Xor")
def exclusive_or(node: Node) -> Tensor:
    x, y = node.inputs(2)
    return ~x.map("equal", y)


@converts("Where")
def where(node: Node) -> Tensor:
    condition, yes, no = node.inputs(3)
    return condition.select(yes, no)


@converts("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # They concern 8-bit floats, which are refused.
    dtype = element_type(node.integer("to")) if node.op_type == "Cast" else node.input(1).dtype
    return node.input().cast(dtype)
