"""Rules for a Quantize that has met the Dequantize before it. They leave no division."""

from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node, Value
from edgekiln.ops import Map, Quantize, Requantize
from edgekiln.ops.bounds import exactly
from edgekiln.passes.algebra import without_repeats
from edgekiln.passes.qdq.steps import Steps, finite, known, recoded, scaled
from edgekiln.passes.qdq.sums import biased, plus
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_BIAS_ERROR = 1 / 64  # Of a step of the result.
_SAME_SCALE = 1 / 1024  # Likewise.


@dataclass(frozen=True)
class _Grid:
    """What a Quantize rounds to."""

    scale: Array
    zero: int
    dtype: DType

    def measured(self, x: Steps | None) -> Steps | None:
        """With its scale in steps of this grid."""
        return x and x.rescaled(np.divide, self.scale)

    def rounded(self, b: Rewriter, x: Value, ratio: Array) -> Value:
        op = Requantize("even", self.dtype, self.zero, *self.dtype.limits)
        return b.apply(op, x, b.constant(ratio))


def _grid(node: Node) -> _Grid | None:
    scale, zero = (value.constant for value in node.inputs[1:])
    if scale is None or zero is None or node.inputs[0].shape != node.result.shape:
        return None
    zero = without_repeats(zero)
    return _Grid(scale, zero.item(), node.result.dtype) if zero.size == 1 else None


@rule(Quantize)
def requantize(b: Rewriter, node: Node) -> Replacement:
    """On one scale, nothing is left but perhaps another zero point."""
    grid = _grid(node)
    if not (grid and (x := grid.measured(scaled(node.inputs[0])))):
        return None
    is_inside = x.bounds.plus(exactly(np.array(grid.zero))).fit(grid.dtype)
    # Scales that differ in their last bits, as those worked out from limits do, move no integer.
    if (
        x.is_uniform
        and is_inside
        and abs(x.scale.item() - 1) <= _SAME_SCALE / max(x.bounds.magnitude, 1)
    ):
        return recoded(b, x.data, grid.dtype, grid.zero - x.zero.item())
    return grid.rounded(b, x.centred(b, DType.i32), x.scale)


@rule(Quantize)
def round_bias(b: Rewriter, node: Node) -> Replacement:
    """A float bias joins the sums, if their steps are so fine that rounding it hardly shows."""
    grid, found = _grid(node), biased(node.inputs[0])
    if not (grid and found and (x := grid.measured(found[0]))):
        return None
    whole = np.rint(found[1])
    is_close = (abs((whole - found[1]) * x.scale) <= _BIAS_ERROR).all()
    sums = plus(b, x.data, whole) if is_close else None
    return sums and grid.rounded(b, sums, x.scale)


@rule(Quantize)
def requantize_sum(b: Rewriter, node: Node) -> Replacement:
    """Each side of a sum or a difference is brought to the result's scale."""
    grid, total = _grid(node), node.inputs[0]
    if not (grid and total.op in (Map("add"), Map("sub")) and any(map(scaled, total.operands))):
        return None

    def side(value: Value) -> Value | None:
        if x := grid.measured(scaled(value)):
            return x.real(b)
        data = known(value)
        steps = None if data is None else finite(np.divide, data, grid.scale)
        return None if steps is None else b.constant(steps)

    left, right = map(side, total.operands)
    if not (left and right):
        return None
    one = np.ones((1,) * total.type.rank, np.float32)
    return grid.rounded(b, b.apply(total.op, left, right), one)


@rule(Quantize)
def requantize_product(b: Rewriter, node: Node) -> Replacement:
    grid, product = _grid(node), node.inputs[0]
    if not (grid and product.op == Map("mul")):
        return None
    left, right = map(scaled, product.operands)
    if not (left and right and left.bounds.times(right.bounds).fit(DType.i32)):
        return None
    if not (x := grid.measured(left.rescaled(np.multiply, right.scale))):
        return None
    steps = b.map("mul", left.centred(b, DType.i32), right.centred(b, DType.i32))
    return grid.rounded(b, steps, x.scale)


RULES = (requantize, round_bias, requantize_sum, requantize_product)
