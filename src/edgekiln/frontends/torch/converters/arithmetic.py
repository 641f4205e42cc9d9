"""Elementwise operators. Their operands are first promoted, as PyTorch does."""

import math
from collections.abc import Callable

from edgekiln.dtypes import DType
from edgekiln.frontends import activations, arithmetic
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node, Operand


def _truncated(x: Tensor) -> Tensor:
    return (x < 0).select(x.map("ceil"), x.map("floor"))


_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "bitwise_not": Tensor.__invert__,
    "logical_not": Tensor.__invert__,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.map("sqrt"),
    "expm1": lambda x: (x * 0.5).map("tanh") * (x.map("exp") + 1),
    "exp2": lambda x: x.scalar(2).map("pow", x),
    "log2": lambda x: x.map("log") / math.log(2),
    "log10": lambda x: x.map("log") / math.log(10),
    "sign": lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    "relu": lambda x: x.map("max", 0),
    "silu": activations.swish,
    "mish": activations.mish,
    "hardsigmoid": activations.hard_sigmoid,
    "hardswish": activations.hard_swish,
}
_BINARY = {"maximum": "max", "minimum": "min", "fmod": "rem"}
_ON_TRUTHS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "eq": lambda x, y: x.map("equal", y),
    "ne": lambda x, y: ~x.map("equal", y),
    "lt": Tensor.__lt__,
    "le": Tensor.__le__,
    "gt": Tensor.__gt__,
    "ge": Tensor.__ge__,
}


def _of_either(names: str) -> str:
    return " ".join(f"{name}.Tensor {name}.Scalar" for name in names.split())


def _combined(function: str, x: Tensor, y: Tensor) -> Tensor:
    return x.map(_ON_TRUTHS.get(function, function) if x.dtype == DType.bool else function, y)


@converts("abs neg sqrt exp log log1p erf sigmoid sin cos tan asin acos atan")
@converts("sinh cosh tanh asinh acosh atanh", *_FORMULAS)
def unary(node: Node, x: Tensor) -> Tensor:
    formula = _FORMULAS.get(node.kind, lambda x: x.map(node.kind))
    return formula(node.operand(x))


@converts("floor ceil round trunc")
def rounding(node: Node, x: Tensor) -> Tensor:
    if not x.dtype.is_float:
        return x
    return _truncated(x) if node.kind == "trunc" else x.map(node.kind)


@converts("isnan isinf")
def classify(node: Node, x: Tensor) -> Tensor:
    if not x.dtype.is_float:
        return node.full(x.shape, False)
    return ~x.map("equal", x) if node.kind == "isnan" else arithmetic.is_infinite(x)


@converts(_of_either("add sub"))
def add(node: Node, x: Operand, y: Operand, alpha: Operand) -> Tensor:
    term = node.operand(y) if alpha == 1 else node.operand(y) * node.operand(alpha)
    return _combined(node.kind, node.operand(x), term)


@converts(_of_either("mul fmod bitwise_and bitwise_or bitwise_xor"), "maximum minimum")
@converts("logical_and logical_or logical_xor")
def binary(node: Node, x: Operand, y: Operand) -> Tensor:
    function = _BINARY.get(node.kind, node.kind.rpartition("_")[2])
    return _combined(function, node.operand(x), node.operand(y))


@converts(_of_either("__lshift__ __rshift__"))
@converts("bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar")
@converts("bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar")
def shift(node: Node, x: Operand, count: Operand) -> Tensor:
    function = "shr" if "right" in node.kind or "rshift" in node.kind else "shl"
    return node.operand(x).map(function, node.operand(count))


@converts(_of_either("div true_divide"), "div.Tensor_mode div.Scalar_mode")
def divide(node: Node, left: Operand, right: Operand, mode: str | None = None) -> Tensor:
    x, y = node.operand(left), node.operand(right)
    if not x.dtype.is_float:
        return arithmetic.floor_divide(x, y) if mode == "floor" else x / y
    if mode != "floor":
        return _truncated(x / y) if mode else x / y
    # As in Python, by way of the remainder: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
    whole = ((x - arithmetic.modulo(x, y)) / y).map("round")
    limit = x / y - (x * y < 0).cast(x.dtype)  # The floor of what is just below zero is -1.
    return (y.map("equal", 0) | arithmetic.is_infinite(y)).select(limit, whole)


@converts(_of_either("remainder"), "remainder.Scalar_Tensor")
def remainder(node: Node, x: Operand, y: Operand) -> Tensor:
    return arithmetic.modulo(node.operand(x), node.operand(y))


@converts("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(node: Node, base: Operand, exponent: Operand) -> Tensor:
    x = node.operand(base)
    if exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x
    if exponent in (0.5, -0.5):
        return x.map("sqrt") if exponent == 0.5 else 1 / x.map("sqrt")
    return x.map("pow", node.operand(exponent))


@converts("atan2")
def angle(node: Node, rise: Tensor, run: Tensor) -> Tensor:
    y, x = node.operand(rise), node.operand(run)
    is_diagonal = abs(y).map("equal", abs(x))  # Where the quotient may be 0 / 0 or ∞ / ∞.
    acute = is_diagonal.select(arithmetic.sign(abs(y)), abs(y / x)).map("atan")
    turn = _has_sign_bit(x).select(-acute + math.pi, acute)
    return _has_sign_bit(y).select(-turn, turn)


def _has_sign_bit(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


@converts(_of_either(" ".join(_COMPARISONS)))
def compare(node: Node, x: Operand, y: Operand) -> Tensor:
    dtype = node.common_dtype
    operands = node.tensor(x, dtype), node.tensor(y, dtype)
    if dtype.is_integer and isinstance(y, int):
        refuse_if(not dtype.limits[0] <= y <= dtype.limits[1], f"{y} is no {dtype.value}")
    ordered = (x.cast(DType.u8) if dtype == DType.bool else x for x in operands)
    return _COMPARISONS[node.kind](*ordered)


@converts("where.self")
def where(node: Node, condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    return condition.cast(DType.bool).select(yes.cast(node.dtype), no.cast(node.dtype))


@converts("clamp clamp.Tensor hardtanh")
def clamp(node: Node, x: Tensor, least: Operand | None, most: Operand | None) -> Tensor:
    x = node.operand(x)
    for bound, function in (least, "max"), (most, "min"):
        x = x if bound is None else x.map(function, node.operand(bound))
    return x


@converts("leaky_relu")
def leaky_relu(node: Node, x: Tensor, slope: Operand) -> Tensor:
    x = node.operand(x)
    if isinstance(slope, int | float):
        return activations.leaky_ramp(x, slope)
    return activations.parametric_ramp(x, node.operand(slope))


@converts("elu")
def elu(node: Node, x: Tensor, *factors: Operand) -> Tensor:
    x, alpha, scale, input_scale = map(node.operand, (x, *factors))
    return activations.exponential_unit(x, x * input_scale, alpha) * scale


@converts("gelu")
def gelu(node: Node, x: Tensor, approximate: str) -> Tensor:
    return activations.gaussian_unit(x, approximate=approximate == "tanh")
