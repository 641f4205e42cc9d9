"""The rule that takes Quantize up across ops that move or pick elements. It is exact."""

from dataclasses import replace

import numpy as np

from edgekiln.ir import Node, Value
from edgekiln.ops import (
    Concat,
    Dequantize,
    Map,
    Pad,
    Pointwise,
    Pool,
    Quantize,
    Reduce,
    Reindex,
)
from edgekiln.passes.qdq.sinking import clamped, picks
from edgekiln.passes.qdq.steps import known, with_known
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_MOST_VISITS = 64
_MAKE_NAN = {Map(name) for name in ("sqrt", "log", "log1p", "asin", "acos", "acosh", "atanh")}
_MAKE_NAN |= {Map("pow"), Map("rem"), Map("div")}


@rule(Quantize)
def quantize_earlier(b: Rewriter, node: Node) -> Replacement:
    """Quantising keeps order, so it can come before a maximum as well as before a move."""
    x, scale, zero = node.inputs[0], *(value.constant for value in node.inputs[1:])
    if scale is None or zero is None or not (scale.size == zero.size == 1 and scale.item() > 0):
        return None

    def quantized(y: Value) -> Value:
        ones = (1,) * y.type.rank
        y = y if (data := known(y)) is None else b.constant(data)
        return b.apply(node.op, y, b.constant(scale.reshape(ones)), b.constant(zero.reshape(ones)))

    op, is_clamp = x.op, clamped(x)
    can_cross = isinstance(op, Reindex | Concat | Pad) or picks(op) or is_clamp
    if not (op and can_cross and b.used_once(x) and _comes_from_integers(x)):
        return None
    if isinstance(op, Pad):
        with np.errstate(all="ignore"):
            fill = Quantize().reference(np.array(op.value, np.float32), scale, zero)
        op = replace(op, value=fill.item())
    operands = (is_clamp[0], b.constant(is_clamp[1])) if is_clamp else x.operands
    return b.apply(op, *map(quantized, operands))


def _comes_from_integers(value: Value) -> bool:
    """Only then can a Quantize gain by rising, and meet no NaN, which has no place in the order."""
    seen = [value]
    for x in seen:
        if isinstance(x.op, Dequantize) or x.constant is not None:
            continue
        is_safe = x.op not in _MAKE_NAN or with_known(x, "div")
        can_cross = isinstance(x.op, Pointwise | Reindex | Concat | Pad | Pool | Reduce)
        if not (is_safe and can_cross) or len(seen) > _MOST_VISITS:
            return False
        seen += [operand for operand in x.operands if operand not in seen]
    return True
