"""Constant folding and common subexpressions."""

from collections.abc import Hashable

from edgekiln.ir import Builder, Constant, Graph, Node, Op, Value, fold
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_COMPARED_BY_CONTENT = 4096  # Elements. Larger constants are weights, which are seldom equal.


@rule(Op)
def fold_constants(b: Rewriter, node: Node) -> Replacement:
    """An op on constants is a constant. This covers arithmetic on shapes too."""
    return fold(b, node.op, node.inputs)


def merge_duplicates(graph: Graph) -> Graph:
    """Equal ops on the same operands are computed once."""
    b = Builder()
    values = {value: b.input(value.name, value.type) for value in graph.inputs}
    seen: dict[Hashable, tuple[Value, ...]] = {}
    for node in graph.nodes:
        inputs = tuple(values[value] for value in node.inputs)
        key = _identity(node.op), inputs, tuple(result.type for result in node.results)
        if key not in seen:
            seen[key] = b.copy(node, inputs)
        values.update(zip(node.results, seen[key], strict=True))
    return b.finish({name: values[value] for name, value in graph.outputs.items()})


def _identity(op: Op) -> Hashable:
    if isinstance(op, Constant) and op.data.size <= _COMPARED_BY_CONTENT:
        return tuple(op.data.flat) if op.data.dtype == object else op.data.tobytes()
    return op
