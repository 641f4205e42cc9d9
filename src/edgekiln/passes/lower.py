"""Rules that restate ops as views and concatenations, which the memory plan makes free."""

import numpy as np

from edgekiln.ir import Node, Value
from edgekiln.ops import Broadcast, Concat, Pad, Split, with_axis
from edgekiln.passes.rewrite import Replacement, Rewriter, rule


@rule(Split)
def split_into_slices(b: Rewriter, node: Node) -> Replacement:
    assert isinstance(node.op, Split)
    return tuple(b.apply(piece, *node.inputs) for piece in node.op.slices())


@rule(Pad)
def pad_by_concatenating(b: Rewriter, node: Node) -> Replacement:
    """The producer then writes straight into the padded buffer, and only borders are filled."""
    pad, (x,) = node.op, node.inputs
    assert isinstance(pad, Pad)
    fill = b.constant(np.full((1,) * x.type.rank, pad.value, x.dtype.numpy))

    def border(axis: int, width: int) -> list[Value]:
        return [b.apply(Broadcast(with_axis(x.shape, axis, width)), fill)] if width else []

    for axis, (before, after) in enumerate(zip(pad.before, pad.after, strict=True)):
        if before or after:
            x = b.apply(Concat(axis), *border(axis, before), x, *border(axis, after))
    return x


RULES = (split_into_slices, pad_by_concatenating)
