"""Operators that combine the elements of two tensors."""

from edgekiln.dtypes import DType
from edgekiln.frontends import integers
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import fused_range
from edgekiln.frontends.tflite.converters.arithmetic import COMPARISONS
from edgekiln.frontends.tflite.converters.quantized.coding import Coding, operand, result
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node


def _operands(node: Node) -> tuple[Tensor, Coding, Tensor, Coding]:
    """In steps, each with its coding."""
    x, left = operand(node)
    y, right = operand(node, 1, [x.dtype])
    return left.steps(x), left, right.steps(y), right


def _in_one_unit(node: Node, bits: int) -> tuple[Tensor, Tensor, float]:
    """Both operands in a unit that is `bits` finer than twice the coarser scale, and that unit."""
    x, left, y, right = _operands(node)
    coarse = 2 * max(left.scale, right.scale)
    x, y = _scaled(x, bits, left.scale / coarse), _scaled(y, bits, right.scale / coarse)
    return x, y, coarse / 2**bits


def _scaled(steps: Tensor, bits: int, ratio: float) -> Tensor:
    if ratio == 0.5 and bits:  # Always so for the coarser operand, and nothing is left to round.
        return steps * (1 << bits - 1)
    return integers.requantized(steps * (1 << bits), ratio, "twice")


@converts_quantized("ADD", "SUB")
def add(node: Node) -> Tensor:
    within = fused_range(node.options(options.Activated).activation)
    target = result(node, operand(node)[1])
    x, y, unit = _in_one_unit(node, 15 if target.dtype == DType.i16 else 20)
    return target.requantized(x.map(node.kind.lower(), y), unit / target.scale, within)


@converts_quantized("SQUARED_DIFFERENCE")
def squared_difference(node: Node) -> Tensor:
    target = result(node, operand(node, 0, [DType.i8, DType.i16])[1])
    x, y, unit = _in_one_unit(node, 0 if target.dtype == DType.i16 else 7)
    difference = x - y
    return target.requantized(difference * difference, unit * unit / target.scale)


@converts_quantized("MUL")
def multiply(node: Node) -> Tensor:
    within = fused_range(node.options(options.Activated).activation)
    x, left, y, right = _operands(node)
    target = result(node, left)
    return target.requantized(x * y, left.scale * right.scale / target.scale, within)


@converts_quantized(*COMPARISONS)
def comparison(node: Node) -> Tensor:
    """Of the real numbers, rounded to 256ths. But int16 is ordered as it is stored."""
    x, left, y, right = _operands(node)
    if left.dtype == DType.i16 and node.kind not in ("EQUAL", "NOT_EQUAL"):
        return COMPARISONS[node.kind](x, y)
    return COMPARISONS[node.kind](_scaled(x, 8, left.scale), _scaled(y, 8, right.scale))
