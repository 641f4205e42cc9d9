"""Finds space-to-depth where an exporter has spelt it as a concatenation of strided slices."""

from itertools import product
from typing import NamedTuple

from edgekiln.ir import Node, Value
from edgekiln.ops import Concat, Reshape, Slice, Transpose
from edgekiln.passes.rewrite import Replacement, Rewriter, rule


class _Phase(NamedTuple):
    """`source[:, :, y::height, x::width]`, for a `corner` (y, x) and a `block` (height, width)."""

    source: Value
    corner: tuple[int, int]
    block: tuple[int, int]


@rule(Concat)
def space_to_depth(b: Rewriter, node: Node) -> Replacement:
    """It becomes a view, which takes one pass to store, where each slice would take its own."""
    if node.op != Concat(1) or node.result.type.rank != 4 or not (first := _phase(node.inputs[0])):
        return None
    source, _, (tall, wide) = first
    images, channels, height, width = node.inputs[0].shape
    if len(node.inputs) != tall * wide or source.shape[2:] != (height * tall, width * wide):
        return None
    by_rows = [(y, x) for y, x in product(range(tall), range(wide))]
    by_columns = [(y, x) for x, y in product(range(wide), range(tall))]
    for corners, axes in ((by_rows, (3, 5)), (by_columns, (5, 3))):
        if list(map(_phase, node.inputs)) == [first._replace(corner=at) for at in corners]:
            blocks = b.apply(Reshape((images, channels, height, tall, width, wide)), source)
            stacked = b.apply(Transpose((0, *axes, 1, 2, 4)), blocks)
            return b.apply(Reshape(node.result.shape), stacked)
    return None


def _phase(value: Value) -> _Phase | None:
    slices: dict[int, tuple[int, int]] = {}
    while len(slices) < 2:
        match value.op:
            case Slice(axis=2 | 3 as axis, start=int(start), step=step) if axis not in slices:
                slices[axis], (value,) = (start, step), value.operands
            case _:
                return None
    (y, tall), (x, wide) = slices[2], slices[3]
    return _Phase(value, (y, x), (tall, wide)) if min(tall, wide) > 0 else None
