"""Elementwise functions, choices and casts."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Node
from edgekiln.ops import Cast, Map, Select
from edgekiln.writer.draft import Wire
from edgekiln.writer.forms.operands import widened, with_number
from edgekiln.writer.forms.quantized import is_stored, parameter
from edgekiln.writer.scope import Scope, writes

_TESTS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"}


def _operands(s: Scope, node: Node) -> list[Wire]:
    """Stored operands shed their leading axes of size 1, which ONNX's broadcasting puts back."""
    if all(map(is_stored, node.inputs)):
        return s.operands(node)
    wires = []
    for x in node.inputs:
        shape = x.shape
        while is_stored(x) and shape[:1] == (1,):
            shape = shape[1:]
        wires.append(parameter(s, x, shape) if shape != x.shape else s[x])
    return wires


@writes(Map)
def function(s: Scope, op: Map, node: Node) -> Wire:
    name, (x, *others) = op.function, _operands(s, node)
    if name == "copy":
        return x
    if name in _TESTS:
        return x.test(_TESTS[name], *others)
    if x.dtype.is_integer:
        return _of_integers(name, *map(widened, (x, *others))).cast(x.dtype)
    match name:
        case "fma":
            return x * others[0] + others[1]
        case "rem":
            return x.op("Mod", *others, fmod=1)
        case "log1p":
            return _log1p(x)
        case "rough_sigmoid":
            return x.op("Sigmoid")
    return x.op(name.capitalize(), *others)


def _log1p(x: Wire) -> Wire:
    """Kahan's way: the rounding of `1 + x` cancels in `log(1 + x) * x / ((1 + x) - 1)`."""
    total = x + 1
    kept = total - 1
    corrected = total.op("Log") * x.test("Equal", kept).where(x.like(1), x / kept)
    return total.test("Equal", 1).where(x, corrected)


def _of_integers(name: str, x: Wire, *others: Wire) -> Wire:
    match name, *others:
        case "not" | "and" | "or" | "xor", *_:
            return x.op(f"Bitwise{name.capitalize()}", *others, since=18)
        case "div" | "rem", Wire() as y:
            divisor, sign = _safe_divisor(y)
            return x / divisor * sign if name == "div" else x - x / divisor * divisor
        case "shl" | "shr", Wire() as count:
            return _shifted(x, count, "LEFT" if name == "shl" else "RIGHT")
        case "mul_high", Wire() as y:
            product = x.cast(DType.i64) * y.cast(DType.i64)
            return (product + 2**30) // 2**31
        case "pow", Wire() as y:
            return x.cast(DType.i64).op("Pow", y.cast(DType.i64))
    return x.op(name.capitalize(), *others)


def _safe_divisor(y: Wire) -> tuple[Wire, Wire | int]:
    """A divisor that is never 0 or -1, on which CPUs trap, and a factor that makes up for it."""
    if y.data is not None and (y.data > 0).all():
        return y, 1
    excess = y.test("Equal", 0).cast(y.dtype)
    if y.dtype.is_signed:
        excess += y.test("Equal", -1).cast(y.dtype) * 2
    return y + excess, y.like(1) - excess


def _shifted(x: Wire, count: Wire, direction: str) -> Wire:
    if count.data is not None and ((count.data >= 0) & (count.data < 31)).all():
        power = x.like(1 << count.data)
        return x * power if direction == "LEFT" else x // power
    # BitShift takes only unsigned data, and counts below its width, so it goes in two halves.
    bits = count.cast(DType.u64).op("Min", 64)
    half = bits / 2
    fill = x.test("Less", 0).cast(x.dtype) * -1 if x.dtype.is_signed else None

    def flipped(y: Wire) -> Wire:
        return y.op("BitwiseXor", fill, since=18) if fill and direction == "RIGHT" else y

    y = flipped(x).cast(DType.u64).op("BitShift", half, direction=direction)
    return flipped(y.op("BitShift", bits - half, direction=direction).cast(x.dtype))


@writes(Map, first=True)
def activation(s: Scope, op: Map, node: Node) -> Wire | None:
    """Relu, Clip, HardSigmoid and LeakyRelu."""
    if (upper := with_number(node.result, "min")) and (lower := with_number(upper[0], "max")):
        (x, least), most = lower, upper[1]
        shifted = with_number(x, "add") if (least, most) == (0, 1) else None
        if shifted and (scaled := with_number(shifted[0], "mul")) and x.dtype == DType.f32:
            return s[scaled[0]].op("HardSigmoid", alpha=scaled[1], beta=shifted[1])
        return s[x].op("Clip", least, most) if least <= most else None
    if (lower := with_number(node.result, "max")) and lower[1] == 0:
        return s[lower[0]].op("Relu")
    if op == Map("max") and node.result.dtype == DType.f32:
        scaled = with_number(node.inputs[1], "mul")
        if scaled and scaled[0] is node.inputs[0] and 0 < scaled[1] <= 1:
            return s[scaled[0]].op("LeakyRelu", alpha=scaled[1])
    return None


@writes(Select)
def select(s: Scope, op: Select, node: Node) -> Wire:
    condition, yes, no = _operands(s, node)
    yes, no = (y.cast(DType.i64) if y.dtype == DType.u64 else widened(y) for y in (yes, no))
    return condition.where(yes, no).cast(node.result.dtype)


@writes(Cast)
def cast(s: Scope, op: Cast, node: Node) -> Wire:
    (x,) = s.operands(node)
    if op.fits or not (x.dtype.is_float and op.dtype.is_integer):
        return x.cast(op.dtype)
    # ONNX leaves a float that is out of range undefined.
    x = x.cast(DType.f32) if x.dtype == DType.f16 else x
    least, most = op.dtype.limits
    greatest = int(np.nextafter(x.dtype.numpy.type(most + 1), 0))
    result = x.test("IsNaN").where(x.like(0), x).op("Clip", least, greatest).cast(op.dtype)
    if greatest == most:
        return result
    return result + x.test("Greater", greatest).cast(op.dtype) * (most - greatest)
