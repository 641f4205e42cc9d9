"""Rules that give convolutions and pools less to read and to multiply."""

from dataclasses import replace

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Node, Value
from edgekiln.ops import Broadcast, Concat, Conv, Pool, Repeat, Transpose
from edgekiln.passes.algebra import combined, with_constant
from edgekiln.passes.rewrite import Replacement, Rewriter, rule
from edgekiln.symbolic import typical, upper

_POINTWISE = Conv(size=(1, 1))
_TAPS_PER_STORE = 8  # What a map between two pools costs, for each of its elements.


def _pointwise_weights(node: Node) -> Array | None:
    """[outputs, inputs], if the node is a float 1×1 convolution with stored weights."""
    weights = node.inputs[1].constant
    is_plain = node.op == _POINTWISE and node.result.dtype.is_float
    return weights[:, :, 0, 0] if is_plain and weights is not None else None


def _convolve(b: Rewriter, x: Value, weights: Array) -> Value:
    return b.apply(_POINTWISE, x, b.constant(weights[:, :, None, None]))


@rule(Transpose)
def join_untransposed(b: Rewriter, node: Node) -> Replacement:
    """Cancels the transposes around a channel-last concatenation, to show its parts."""
    assert isinstance(node.op, Transpose)
    (x,) = node.inputs
    undo = node.op.inverse(x.shape)
    if isinstance(x.op, Concat) and b.used_once(x) and all(p.op == undo for p in x.operands):
        parts = (part.operands[0] for part in x.operands)
        return b.apply(Concat(node.op.order.index(x.op.axis)), *parts)
    return None


@rule(Conv, rounds=True)
def convolve_before_upsampling(b: Rewriter, node: Node) -> Replacement:
    """conv(concat(up(x), y)) = conv(y) + up(conv(x)), for a 1×1 window.

    The upsampled map is never stored, and its multiplies are done once for all repeats of a pixel.
    """
    x, weights = node.inputs[0], _pointwise_weights(node)
    if weights is None or x.op != Concat(1) or x.shape[1] != weights.shape[1]:
        return None
    parts = x.operands
    pieces = np.split(weights, np.cumsum([upper(part.shape[1]) for part in parts[:-1]]), axis=1)
    whole = [i for i, part in enumerate(parts) if not _repeats_pixels(part)]
    if not 0 < len(whole) < len(parts):
        return None
    rest = b.apply(Concat(1), *(parts[i] for i in whole))
    total = _convolve(b, rest, np.hstack([pieces[i] for i in whole]))
    for part, piece in zip(parts, pieces, strict=True):
        if _repeats_pixels(part):
            small = _convolve(b, part.operands[0], piece)
            total = b.map(
                "add", total, b.apply(part.op, small) if isinstance(part.op, Repeat) else small
            )
    return total


def _repeats_pixels(value: Value) -> bool:
    is_stretched = isinstance(value.op, Repeat | Broadcast)
    return is_stretched and value.operands[0].shape[:2] == value.shape[:2]


@rule(Conv, rounds=True)
def compose_convolutions(b: Rewriter, node: Node) -> Replacement:
    """conv(conv(x, v) + c, w) = conv(x, w v) + w c, for a 1×1 `w`, if that is less work."""
    middle, outer = node.inputs[0], _pointwise_weights(node)
    first, bias = with_constant(middle, "add") or (middle, None)
    is_dense = isinstance(first.op, Conv) and first.op.groups == 1 and first.shape == middle.shape
    if outer is None or not (is_dense and b.used_once(middle) and b.used_once(first)):
        return None
    x, inner = first.operands[0], first.operands[1].constant
    if inner is None or not inner.size or len(outer) * inner[0].size >= inner.size + outer.size:
        return None
    if bias is not None and bias.shape != (1, len(inner), 1, 1):
        return None
    if (weights := combined(np.matmul, outer, inner.reshape(len(inner), -1))) is None:
        return None
    shift = None if bias is None else combined(np.matmul, outer, bias.ravel())
    if shift is None and bias is not None:
        return None
    assert first.op is not None
    result = b.apply(first.op, x, b.constant(weights.reshape(-1, *inner.shape[1:])))
    return result if shift is None else b.map("add", result, b.constant(shift.reshape(1, -1, 1, 1)))


@rule(Pool)
def separate_maximum(b: Rewriter, node: Node) -> Replacement:
    """The greatest in a large window is the greatest of its rows' greatest. Exact."""
    op, (x,) = node.op, node.inputs
    assert isinstance(op, Pool)
    (tall, wide), rows, positions = op.size, typical(x.shape[2]), typical(node.result.shape[2])
    apart = rows * (wide + _TAPS_PER_STORE) + positions * tall
    if op.kind != "max" or apart >= positions * tall * wide:
        return None
    return b.apply(_along(op, 0), b.apply(_along(op, 1), x))


def _along(op: Pool, axis: int) -> Pool:
    """The pool's window along one axis only."""

    def only(pair: tuple[int, int], idle: int) -> tuple[int, int]:
        return (idle, pair[1]) if axis else (pair[0], idle)

    return replace(
        op,
        size=only(op.size, 1),
        strides=only(op.strides, 1),
        dilations=only(op.dilations, 1),
        before=only(op.before, 0),
        after=only(op.after, 0),
    )


RULES = (join_untransposed, convolve_before_upsampling, compose_convolutions, separate_maximum)
