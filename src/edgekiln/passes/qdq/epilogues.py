"""The rule for a Quantize at the end of a float activation of exact sums."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Node, Value
from edgekiln.ops import Dequantize, Map, Quantize, Requantize
from edgekiln.passes.qdq.steps import finite, with_known
from edgekiln.passes.rewrite import Replacement, Rewriter, pointwise_steps, rule


@rule(Quantize)
def requantize_activation(b: Rewriter, node: Node) -> Replacement:
    """The division by the scale becomes a product, which any constant factor before it joins."""
    x, scale, zero = node.inputs[0], *(value.constant for value in node.inputs[1:])
    if (
        scale is None
        or zero is None
        or zero.size != 1
        or not any(map(_is_sums, pointwise_steps(x)))
    ):
        return None
    x, factor = with_known(x, "mul") or (x, np.ones_like(scale))
    if (ratio := finite(np.divide, factor, scale)) is None:
        return None
    dtype = node.result.dtype
    x = _roughened(b, x) if dtype.size == 1 else x
    return b.apply(Requantize("even", dtype, zero.item(), *dtype.limits), x, b.constant(ratio))


def _roughened(b: Rewriter, x: Value) -> Value:
    """A factor that is off by 1e-4 of itself moves a byte by a fortieth of a step at most."""
    if x.op == Map("sigmoid"):
        return b.map("rough_sigmoid", *x.operands)
    for factor, gate in (x.operands, x.operands[::-1]) if x.op == Map("mul") else ():
        if gate.op == Map("sigmoid") and b.used_once(gate) and b.used_once(x):
            return b.map("mul", factor, _roughened(b, gate))
    return x


def _is_sums(x: Value) -> bool:
    data = x.operands[0] if isinstance(x.op, Dequantize) else None
    return data is not None and data.dtype == DType.i32 and data.constant is None
