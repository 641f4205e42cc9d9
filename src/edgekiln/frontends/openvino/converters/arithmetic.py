"""Elementwise arithmetic, comparison, logic and conversion."""

import math
from collections.abc import Callable

from edgekiln.frontends import arithmetic
from edgekiln.frontends.openvino.converters import quantization
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_FUNCTIONS = {
    "negative": "neg",
    "ceiling": "ceil",
    "subtract": "sub",
    "maximum": "max",
    "minimum": "min",
    "mod": "rem",
    "lessequal": "less_equal",
    "leftshift": "shl",
    "rightshift": "shr",
}
_FORMULAS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "floormod": arithmetic.modulo,
    "power": arithmetic.power,
    "greater": Tensor.__gt__,
    "greaterequal": Tensor.__ge__,
    "notequal": lambda x, y: ~x.map("equal", y),
}


def _function(node: Node) -> str:
    name = node.kind.removeprefix("logical").removeprefix("bitwise")
    return _FUNCTIONS.get(name, name)


def _operands(node: Node, count: int = 2) -> list[Tensor]:
    rule = node.attributes.choice("auto_broadcast", ["numpy", "none", "explicit", "pdpd"], "numpy")
    operands = node.inputs(count)
    if len({x.shape for x in operands}) > 1:
        refuse_if(rule == "pdpd", "PaddlePaddle's way of broadcasting is not supported")
        require(rule == "numpy", "its inputs differ in shape, and may not broadcast")
    return operands


@converts("Abs", "Negative", "LogicalNot", "BitwiseNot")
def unary(node: Node) -> Tensor:
    return node.input().map(_function(node))


@converts("Sqrt", "Exp", "Log", "Erf", "Sigmoid")
@converts("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")
@converts("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh")
def elementary(node: Node) -> Tensor:
    return node.floats().map(node.kind)


@converts("Floor", "Ceiling", "Round")
def rounding(node: Node) -> Tensor:
    x = node.input()
    if not x.dtype.is_float:
        return x
    y = x.map(_function(node))
    ties = ["half_to_even", "half_away_from_zero"]
    if node.kind == "round" and node.attributes.choice("mode", ties) != "half_to_even":
        return abs(x - y).map("equal", 0.5).select(x + arithmetic.sign(x) * 0.5, y)
    return y


@converts("Sign")
def sign(node: Node) -> Tensor:
    return arithmetic.sign(node.input())


@converts("IsNaN")
def is_nan(node: Node) -> Tensor:
    return ~node.floats().map("equal", node.floats())


@converts("IsFinite")
def is_finite(node: Node) -> Tensor:
    return abs(node.floats()) < math.inf


@converts("IsInf")
def is_infinite(node: Node) -> Tensor:
    positive, negative = (
        node.attributes.flag(f"detect_{x}", True) for x in ("positive", "negative")
    )
    return arithmetic.is_infinite(node.floats(), positive=positive, negative=negative)


@converts("Add", "Subtract", "Maximum", "Minimum", "Mod", "Equal", "Less", "LessEqual")
@converts("LogicalAnd", "LogicalOr", "LogicalXor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
@converts("BitwiseLeftShift", "BitwiseRightShift")
def binary(node: Node) -> Tensor:
    x, y = _operands(node)
    return x.map(_function(node), y)


@converts("FloorMod", "Power", "Greater", "GreaterEqual", "NotEqual")
def formula(node: Node) -> Tensor:
    return _FORMULAS[node.kind](*_operands(node))


@converts("Multiply")
def multiply(node: Node) -> Tensor:
    x, y = _operands(node)
    scaled = quantization.scaled_integers
    return scaled(node.producer(0), y) or scaled(node.producer(1), x) or x * y


@converts("Divide")
def divide(node: Node) -> Tensor:
    x, y = _operands(node)
    rounds_down = x.dtype.is_integer and node.attributes.flag("m_pythondiv", True)
    return arithmetic.floor_divide(x, y) if rounds_down else x / y


@converts("SquaredDifference")
def squared_difference(node: Node) -> Tensor:
    x, y = _operands(node)
    difference = x - y
    return difference * difference


@converts("Select")
def select(node: Node) -> Tensor:
    condition, yes, no = _operands(node, 3)
    return condition.select(yes, no)


@converts("Convert", "ConvertLike")
def convert(node: Node) -> Tensor:
    dtype = node.dtype("destination_type") if node.kind == "convert" else node.input(1).dtype
    return quantization.converted(node.input(), dtype)


@converts("Identity")
def identity(node: Node) -> Tensor:
    return node.input()
