"""Rules that simplify arithmetic and broadcasts.

Together they turn any run of scales and shifts by constants into one `x * a + b`.
"""

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Constant, Node, Value
from edgekiln.ops import Broadcast, Conv, Map, MatMul, Pointwise, broadcast_shapes
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_ROUNDING_SHIFT = 2.0**15  # Adding a number this large and taking it away again is a way to round.
_COMMUTATIVE = {Map(function) for function in ("add", "mul", "max", "min", "and", "or", "equal")}


def with_constant(value: Value, function: str) -> tuple[Value, Array] | None:
    """`x` and `c`, if the value is `function(x, c)` for a float constant `c`."""
    if value.op == Map(function) and value.dtype.is_float:
        x, y = value.operands
        if y.constant is not None:
            return x, y.constant
    return None


def combined(ufunc: np.ufunc, left: Array, right: Array) -> Array | None:
    """Constants folded together, unless that leaves the range in which floats are accurate."""
    try:
        with np.errstate(all="raise"):
            result = np.asarray(ufunc(left, right))
    except FloatingPointError:
        return None
    return result if np.isfinite(result).all() else None


@rule(Map)
def constant_goes_last(b: Rewriter, node: Node) -> Replacement:
    """c + x = x + c, so that other rules look in one place."""
    if node.op in _COMMUTATIVE:
        x, y = node.inputs
        if x.constant is not None and y.constant is None:
            return b.apply(node.op, y, x)
    return None


@rule(Map)
def subtract_by_adding(b: Rewriter, node: Node) -> Replacement:
    """x - c = x + -c. Exact."""
    if found := with_constant(node.result, "sub"):
        x, c = found
        return b.map("add", x, b.constant(-c))
    return None


@rule(Map, rounds=True)
def divide_by_multiplying(b: Rewriter, node: Node) -> Replacement:
    """x / c = x * (1 / c). Rounding changes."""
    if found := with_constant(node.result, "div"):
        x, c = found
        if (inverse := combined(np.divide, np.ones_like(c), c)) is not None:
            return b.map("mul", x, b.constant(inverse))
    return None


@rule(Map, rounds=True)
def merge_constants(b: Rewriter, node: Node) -> Replacement:
    """(x + a) + b = x + (a + b), and likewise for products. Rounding changes."""
    for function, ufunc in (("add", np.add), ("mul", np.multiply)):
        outer = with_constant(node.result, function)
        inner = with_constant(outer[0], function) if outer and b.used_once(outer[0]) else None
        if not (outer and inner) or (
            function == "add" and (abs(inner[1]) >= _ROUNDING_SHIFT).any()
        ):
            continue
        if (merged := combined(ufunc, inner[1], outer[1])) is not None:
            return b.map(function, inner[0], b.constant(merged))
    return None


@rule(Map, rounds=True)
def scale_before_shifting(b: Rewriter, node: Node) -> Replacement:
    """(x + a) * b = x * b + a * b, where x will absorb the scale. Rounding changes."""
    outer = with_constant(node.result, "mul")
    if not (outer and b.used_once(outer[0]) and (inner := with_constant(outer[0], "add"))):
        return None
    (x, shift), scale = inner, outer[1]
    absorbs = isinstance(x.op, Conv | MatMul) or with_constant(x, "mul")
    if absorbs and b.used_once(x) and (scaled := combined(np.multiply, shift, scale)) is not None:
        return b.map("add", b.map("mul", x, b.constant(scale)), b.constant(scaled))
    return None


@rule(Map)
def small_power(b: Rewriter, node: Node) -> Replacement:
    """x ** 2, 3 and 4 are products."""
    found = with_constant(node.result, "pow")
    if not found or found[1].size != 1 or (exponent := found[1].item()) not in (2, 3, 4):
        return None
    x = found[0]
    square = b.map("mul", x, x)
    return square if exponent == 2 else b.map("mul", square, x if exponent == 3 else square)


@rule(Pointwise)
def implicit_broadcast(b: Rewriter, node: Node) -> Replacement:
    """Pointwise ops broadcast by themselves, so their operands can be the smallest that will do."""
    operands = [_unbroadcast(b, operand) for operand in node.inputs]
    if operands == list(node.inputs):
        return None
    result = b.apply(node.op, *operands)
    if broadcast_shapes([operand.shape for operand in operands]) == node.result.shape:
        return result
    return b.apply(Broadcast(node.result.shape), result)


def _unbroadcast(b: Rewriter, value: Value) -> Value:
    match value.op:
        case Broadcast():
            return value.operands[0]
        case Constant(data) if (smallest := without_repeats(data)).size < data.size:
            return b.constant(smallest)
    return value


def without_repeats(data: Array) -> Array:
    """The array cut to size 1 along each axis where it never changes, bit for bit."""
    if data.dtype == object or data.size <= 1:
        return data
    for axis in range(data.ndim):
        first, bits = data.take([0], axis), f"u{data.itemsize}"
        if data.strides[axis] == 0 or (data.view(bits) == first.view(bits)).all():
            data = first
    return data


RULES = (
    implicit_broadcast,
    constant_goes_last,
    subtract_by_adding,
    divide_by_multiplying,
    merge_constants,
    scale_before_shifting,
    small_power,
)
