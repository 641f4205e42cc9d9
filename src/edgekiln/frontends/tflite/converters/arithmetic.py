"""Elementwise arithmetic, logic and conversion."""

import operator
from collections.abc import Callable
from functools import reduce

from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import activated
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node, dequantized
from edgekiln.ir import require

_UNARY = {
    **{name.upper(): name for name in ("abs", "neg", "floor", "ceil", "round", "sqrt")},
    **{name.upper(): name for name in ("exp", "log", "sin", "cos", "tanh")},
    "LOGISTIC": "sigmoid",
    "LOGICAL_NOT": "not",
}
_BINARY = {
    "POW": "pow",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
    "BITWISE_XOR": "xor",
    "RIGHT_SHIFT": "shr",
}
COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EQUAL": lambda x, y: x.map("equal", y),
    "NOT_EQUAL": lambda x, y: ~x.map("equal", y),
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}


@converts(*_UNARY)
def unary(node: Node) -> Tensor:
    return node.input().map(_UNARY[node.kind])


@converts(*_BINARY)
def binary(node: Node) -> Tensor:
    return node.input().map(_BINARY[node.kind], node.input(1))


@converts("MAXIMUM", "MINIMUM", takes_quantized=True)
def extreme(node: Node) -> Tensor:
    return node.input().map("max" if node.kind == "MAXIMUM" else "min", node.input(1))


@converts(*COMPARISONS)
def comparison(node: Node) -> Tensor:
    return COMPARISONS[node.kind](node.input(), node.input(1))


@converts("ADD", "SUB", "MUL", "DIV")
def activated_binary(node: Node) -> Tensor:
    activation = node.options(options.Activated).activation
    x, y = node.input(), _divisor(node) if node.kind == "DIV" else node.input(1)
    return activated(x.map(node.kind.lower(), y), activation)


def _divisor(node: Node) -> Tensor:
    y = node.input(1)
    if y.dtype.is_float or y.is_symbolic:
        return y
    return y.checked(~y.map("equal", 0), "an integer is divided by zero")


@converts("FLOOR_DIV", "FLOOR_MOD")
def floor_division(node: Node) -> Tensor:
    x, y = node.input(), _divisor(node)
    if x.dtype.is_float and node.kind == "FLOOR_DIV":
        return (x / y).map("floor")
    remainder = x.map("rem", y) if x.dtype.is_float else x - x / y * y
    was_rounded_up = (y < 0).select(-remainder, remainder) < 0
    if node.kind == "FLOOR_DIV":
        return was_rounded_up.select(x / y - 1, x / y)
    return was_rounded_up.select(remainder + y, remainder)


@converts("ADD_N")
def add_all(node: Node) -> Tensor:
    return reduce(operator.add, node.inputs()[1:], node.input())


@converts("SQUARE")
def square(node: Node) -> Tensor:
    return node.input() * node.input()


@converts("SQUARED_DIFFERENCE")
def squared_difference(node: Node) -> Tensor:
    difference = node.input() - node.input(1)
    return difference * difference


@converts("RSQRT")
def reciprocal_root(node: Node) -> Tensor:
    return 1 / node.floats().map("sqrt")


@converts("SIGN")
def sign(node: Node) -> Tensor:
    x = node.input()
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


@converts("SELECT", "SELECT_V2", takes_quantized=True)
def select(node: Node) -> Tensor:
    condition, yes, no = node.input(), node.input(1), node.input(2)
    if node.kind == "SELECT" and condition.rank == 1:  # It chooses whole rows.
        condition = condition.along(0, yes.rank)
    return condition.select(yes, no)


@converts("CAST", takes_quantized=True)
def cast(node: Node) -> Tensor:
    node.options(options.Typed)
    return node.input().cast(node.result_dtype)


@converts("DEQUANTIZE", weights=[0])
def dequantize(node: Node) -> Tensor:
    x, info = node.input(), node.info(0)
    require(x.dtype.is_float or info.quantization, f"{info.name!r} has no scale")
    require(node.result_dtype.is_float, "its result must be a float")
    return dequantized(x, info).cast(node.result_dtype)
