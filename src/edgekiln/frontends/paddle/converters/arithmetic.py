"""Elementwise arithmetic, comparisons and logic."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import arithmetic
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_CORE = (
    *("abs", "ceil", "erf", "exp", "floor", "log", "log1p", "sigmoid", "sqrt"),
    *(
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
    ),
)
_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    **{function: operator.methodcaller("map", function) for function in _CORE},
    "log2": lambda x: x.map("log") / math.log(2),
    "log10": lambda x: x.map("log") / math.log(10),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.map("sqrt"),
    "square": lambda x: x * x,
    "sign": arithmetic.sign,
    "isnan": lambda x: ~x.map("equal", x),
    "isinf": arithmetic.is_infinite,
    "isfinite": lambda x: abs(x) < np.inf,
    "bitwise_not": operator.invert,
    "logical_not": lambda x: ~x.cast(DType.bool),
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": arithmetic.floor_divide,
    "remainder": arithmetic.modulo,
    "elementwise_pow": arithmetic.power,
    "maximum": lambda x, y: x.map("max", y),
    "minimum": lambda x, y: x.map("min", y),
    "equal": lambda x, y: x.map("equal", y),
    "not_equal": lambda x, y: ~x.map("equal", y),
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}


@converts(*_UNARY)
def unary(node: Node) -> Tensor:
    return _UNARY[node.kind](node.input())


@converts(*_BINARY, inputs="X Y")
def binary(node: Node) -> Tensor:
    return _BINARY[node.kind](*_operands(node))


@converts(
    *(f"{kind}_{x}" for kind in ("logical", "bitwise") for x in ("and", "or", "xor")), inputs="X Y"
)
def logic(node: Node) -> Tensor:
    kind, _, function = node.kind.partition("_")
    x, y = (z.cast(DType.bool) if kind == "logical" else z for z in _operands(node))
    return x.map(function, y)


def _operands(node: Node) -> tuple[Tensor, Tensor]:
    """With an `axis`, the operand of lower rank starts there instead of ending at the end."""
    x, y, axis = node.input(), node.input("Y"), node.integer("axis", default=-1)
    if x.dtype != y.dtype:  # Such as a shape's int32, and an int64.
        dtype = max(x.dtype, y.dtype, key=lambda dtype: (dtype.is_float, dtype.size))
        x, y = x.cast(dtype), y.cast(dtype)
    if axis == -1 or x.rank == y.rank:
        return x, y
    rank = max(x.rank, y.rank)
    require(0 <= axis <= abs(x.rank - y.rank), f"{y.type} does not fit {x.type} at axis {axis}")
    return (x, y.along(axis, rank)) if y.rank < rank else (x.along(axis, rank), y)


@converts("add_n")
def total(node: Node) -> Tensor:
    return reduce(Tensor.__add__, node.inputs())


@converts("round")
def rounded(node: Node) -> Tensor:
    """Paddle 3 rounds a tie to even, and Paddle 2 away from zero."""
    refuse_if(node.integer("decimals", default=0), "rounding to decimals is not supported")
    x = node.floats()
    nearest = x.map("round")
    if node.is_pir:
        return nearest
    return abs(x - nearest).map("equal", 0.5).select(x + arithmetic.sign(x) * 0.5, nearest)


@converts("pow")
def power(node: Node) -> Tensor:
    x = node.input()
    return x.map("pow", node.operand(x.dtype, "FactorTensor", "factor", "y"))


@converts("scale", inputs="X ScaleTensor")
def scale(node: Node) -> Tensor:
    x = node.input()
    factor = node.operand(x.dtype, "ScaleTensor", "scale")
    bias = node.operand(x.dtype, "BiasTensor", "bias", default=0)
    steps = [("mul", factor, 1), ("add", bias, 0)]
    for function, operand, neutral in steps[
        :: 1 if node.flag("bias_after_scale", default=True) else -1
    ]:
        x = x if operand == neutral else x.map(function, operand)
    return x


@converts("increment")
def increment(node: Node) -> Tensor:
    x = node.input()
    return x + node.operand(x.dtype, "step", "value")


@converts("clip", inputs="X Min Max")
def clip(node: Node) -> Tensor:
    x = node.input()
    return x.clip(node.operand(x.dtype, "Min", "min"), node.operand(x.dtype, "Max", "max"))


@converts("where", inputs="Condition X Y")
def where(node: Node) -> Tensor:
    return node.input("Condition").select(node.input(), node.input("Y"))


@converts("cast")
def cast(node: Node) -> Tensor:
    dtype = node.dtype("out_dtype", "dtype")
    return node.input().cast(dtype)
