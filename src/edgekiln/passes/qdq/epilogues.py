"""The rule for a Quantize at the end of a float activation of exact sums."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Node, Value
from edgekiln.ops import Dequantize, Pointwise, Quantize, Requantize
from edgekiln.passes.qdq.steps import finite, with_known
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_MOST_VISITS = 32


@rule(Quantize)
def requantize_activation(b: Rewriter, node: Node) -> Replacement:
    """The division by the scale becomes a product, which any constant factor before it joins."""
    x, scale, zero = node.inputs[0], *(value.constant for value in node.inputs[1:])
    if scale is None or zero is None or zero.size != 1 or not _follows_sums(x):
        return None
    x, factor = with_known(x, "mul") or (x, np.ones_like(scale))
    if (ratio := finite(np.divide, factor, scale)) is None:
        return None
    dtype = node.result.dtype
    return b.apply(Requantize("even", dtype, zero.item(), *dtype.limits), x, b.constant(ratio))


def _follows_sums(value: Value) -> bool:
    seen = [value]
    for x in seen:
        if isinstance(x.op, Dequantize):
            if x.operands[0].dtype == DType.i32 and x.operands[0].constant is None:
                return True
        elif isinstance(x.op, Pointwise) and len(seen) < _MOST_VISITS:
            seen += [operand for operand in x.operands if operand not in seen]
    return False
