"""Rules that shorten the runs of integer clamps that activations leave behind."""

from dataclasses import replace

from edgekiln.ir import Node, Value
from edgekiln.ops import Map, Requantize
from edgekiln.ops.bounds import bounds_of
from edgekiln.passes.rewrite import Replacement, Rewriter, rule


def _clamped(node: Node) -> Value | None:
    """The operand of an integer maximum or minimum with a constant."""
    if node.op not in (Map("max"), Map("min")) or not node.result.dtype.is_integer:
        return None
    x, bound = node.inputs
    is_narrow = x.dtype.size <= 2
    return x if is_narrow and bound.constant is not None and x.shape == node.result.shape else None


@rule(Map)
def idle_clamp(b: Rewriter, node: Node) -> Replacement:
    if not (x := _clamped(node)):
        return None
    values, bound = bounds_of(x), bounds_of(node.inputs[1])
    is_idle = values.lo >= bound.hi if node.op == Map("max") else values.hi <= bound.lo
    return x if is_idle.all() else None


@rule(Map)
def clamp_into_limits(b: Rewriter, node: Node) -> Replacement:
    x = _clamped(node)
    if not (x and isinstance(op := x.op, Requantize) and b.used_once(x)):
        return None
    if (bound := bounds_of(node.inputs[1])).least != bound.most:
        return None
    choose = max if node.op == Map("max") else min
    least, most = choose(op.least, bound.most), choose(op.most, bound.most)
    return b.apply(replace(op, least=least, most=most), *x.operands)


RULES = (idle_clamp, clamp_into_limits)
