"""Rules that remove ops which change nothing."""

from edgekiln.ir import Node
from edgekiln.ops import (
    Broadcast,
    Cast,
    Concat,
    Map,
    Pad,
    Pool,
    Reduce,
    Reindex,
    Repeat,
    Reshape,
    Slice,
    Transpose,
)
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_NEUTRAL = {
    "add": 0,
    "sub": 0,
    "mul": 1,
    "div": 1,
    "pow": 1,
    "shr": 0,
    "max": -float("inf"),
    "min": float("inf"),
}


def _keeps_type(node: Node) -> bool:
    (x, *_), result = node.inputs, node.result
    return x.type.with_layout(None) == result.type.with_layout(None)


@rule(Reindex)
def idle_reindex(b: Rewriter, node: Node) -> Replacement:
    match node.op:
        case Transpose(order) if list(order) == sorted(order):
            return node.inputs[0]
        case Reshape() | Broadcast() | Repeat() | Slice(step=1) if _keeps_type(node):
            return node.inputs[0]
    return None


@rule(Cast)
def idle_cast(b: Rewriter, node: Node) -> Replacement:
    return node.inputs[0] if _keeps_type(node) else None


@rule(Pad)
def idle_pad(b: Rewriter, node: Node) -> Replacement:
    return node.inputs[0] if _keeps_type(node) else None


@rule(Reduce)
def idle_reduction(b: Rewriter, node: Node) -> Replacement:
    return node.inputs[0] if _keeps_type(node) else None


@rule(Pool)
def idle_pool(b: Rewriter, node: Node) -> Replacement:
    assert isinstance(node.op, Pool)
    return node.inputs[0] if node.op == Pool(size=(1, 1), kind=node.op.kind) else None


@rule(Concat)
def idle_concat(b: Rewriter, node: Node) -> Replacement:
    """Empty operands add nothing, and one operand alone is the result."""
    assert isinstance(node.op, Concat)
    parts = [x for x in node.inputs if x.shape[node.op.axis] != 0] or node.inputs[:1]
    if len(parts) == 1:
        return parts[0]
    return b.apply(node.op, *parts) if len(parts) < len(node.inputs) else None


@rule(Map)
def neutral_operand(b: Rewriter, node: Node) -> Replacement:
    """x + 0, x * 1 and the like are x. Exact, but for the sign of a zero."""
    assert isinstance(node.op, Map)
    if node.op.function == "copy":
        return node.inputs[0]
    neutral, operand = _NEUTRAL.get(node.op.function), node.inputs[-1].constant
    if neutral is None or operand is None or not _keeps_type(node):
        return None
    return node.inputs[0] if (operand == neutral).all() else None


RULES = (idle_reindex, idle_cast, idle_pad, idle_reduction, idle_pool, idle_concat, neutral_operand)
