"""Rules that take Dequantize down across ops that move or pick elements. All are exact."""

from dataclasses import replace

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Node, Op, Shape, Value
from edgekiln.ops import (
    Broadcast,
    Concat,
    Dequantize,
    Gather,
    Map,
    Pad,
    Pool,
    Quantize,
    Reduce,
    Reindex,
    Repeat,
    Reshape,
    Slice,
    Split,
    Transpose,
    with_axis,
)
from edgekiln.ops.movement import matching_axes
from edgekiln.passes.algebra import without_repeats
from edgekiln.passes.qdq.steps import Steps, dequantized, with_known
from edgekiln.passes.rewrite import Replacement, Rewriter, rule
from edgekiln.symbolic import upper


@rule(Reindex | Gather)
def move_integers(b: Rewriter, node: Node) -> Replacement:
    if not (x := dequantized(node.inputs[0])):
        return None
    scale, zero = (following(node, parameter) for parameter in (x.scale, x.zero))
    if scale is None or zero is None:
        return None
    return Steps(b.apply(node.op, x.data, *node.inputs[1:]), scale, zero).real(b)


def following(node: Node, parameter: Array) -> Array | None:
    """A constant that broadcasts to the node's operand, for its result."""
    shape = node.inputs[0].shape
    match node.op:
        case Reshape(new):
            return _reshaped(parameter, shape, new)
        case Transpose(order):
            return parameter.transpose(order)
        case Broadcast():
            return parameter
        case Slice(axis) | Gather(axis) if parameter.shape[axis] == 1:
            return parameter
        case Slice(_, int(), int()):
            return without_repeats(node.op.reference(parameter))
        case Repeat(factors):
            sizes = zip(factors, parameter.shape, strict=True)
            return Repeat(tuple(n if size > 1 else 1 for n, size in sizes)).reference(parameter)
    return None


def _reshaped(parameter: Array, old: Shape, new: Shape) -> Array | None:
    before, after = [1] * len(old), [1] * len(new)
    for old_axes, new_axes in matching_axes(old, new):
        if max(parameter.shape[old_axes]) > 1:
            if not all(isinstance(dim, int) for dim in old[old_axes] + new[new_axes]):
                return None
            before[old_axes], after[new_axes] = map(upper, old[old_axes]), map(upper, new[new_axes])
    return without_repeats(np.broadcast_to(parameter, before).reshape(after))


@rule(Split)
def split_integers(b: Rewriter, node: Node) -> Replacement:
    assert isinstance(node.op, Split)
    if not dequantized(node.inputs[0]):
        return None
    return tuple(b.apply(piece, *node.inputs) for piece in node.op.slices())


@rule(Pad)
def pad_integers(b: Rewriter, node: Node) -> Replacement:
    op, x = node.op, dequantized(node.inputs[0])
    assert isinstance(op, Pad)
    axes = [axis for axis, sides in enumerate(zip(op.before, op.after, strict=True)) if any(sides)]
    if not (x and x.is_even_along(*axes)):
        return None
    fill = _on_grid(np.array(op.value, np.float32), x)
    if fill is None or fill.size > 1:
        return None
    return replace(x, data=b.apply(replace(op, value=fill.item()), x.data)).real(b)


@rule(Concat)
def join_integers(b: Rewriter, node: Node) -> Replacement:
    """Pieces on different scales are left for a Quantize to unite, unless they are sums or weights.

    Those come from a transposed convolution, and have a scale for each channel anyway.
    """
    op, parts = node.op, list(filter(None, map(dequantized, node.inputs)))
    assert isinstance(op, Concat)
    kinds = {(x.data.dtype, x.data.type.quantization) for x in parts}
    if len(parts) < len(node.inputs) or len(kinds) > 1:
        return None

    def joined(parameters: list[Array]) -> Array | None:
        first, lengths = parameters[0], [x.shape[op.axis] for x in node.inputs]
        if first.shape[op.axis] == 1 and all(np.array_equal(first, p) for p in parameters):
            return first
        may_vary = all(x.is_sums or x.data.constant is not None for x in parts)
        if not may_vary or not all(isinstance(length, int) for length in lengths):
            return None
        common = np.broadcast_shapes(*(_sized(p.shape, op.axis, 1) for p in parameters))
        shapes = (_sized(common, op.axis, upper(length)) for length in lengths)
        return np.concatenate(list(map(np.broadcast_to, parameters, shapes)), op.axis)

    scale, zero = joined([x.scale for x in parts]), joined([x.zero for x in parts])
    if scale is None or zero is None:
        return None
    return Steps(b.apply(op, *(x.data for x in parts)), scale, zero).real(b)


def _sized(shape: tuple[int, ...], axis: int, size: int) -> list[int]:
    return list(map(upper, with_axis(shape, axis, size)))


@rule(Pool | Reduce)
def pick_integers(b: Rewriter, node: Node) -> Replacement:
    """Sums wait for a Quantize to rise instead, which leaves less to store."""
    x, axes = dequantized(node.inputs[0]), node.op.axes if isinstance(node.op, Reduce) else (2, 3)
    if not (x and picks(node.op) and x.is_even_along(*axes)) or x.is_sums or (x.scale <= 0).any():
        return None
    return replace(x, data=b.apply(node.op, x.data)).real(b)


@rule(Map)
def clamp_integers(b: Rewriter, node: Node) -> Replacement:
    """A bound that is a whole number of steps, as that of a ReLU always is."""
    found = clamped(node.result)
    if not (found and (x := dequantized(found[0]))) or x.is_sums or (x.scale <= 0).any():
        return None
    if (bound := _on_grid(found[1], x)) is None:
        return None
    return replace(x, data=b.apply(node.op, x.data, b.constant(bound))).real(b)


def _on_grid(numbers: Array, x: Steps) -> Array | None:
    """The integers that stand for exactly these numbers."""
    with np.errstate(all="ignore"):
        stored = Quantize().reference(numbers, x.scale, x.zero)
        is_exact = (Dequantize().reference(stored, x.scale, x.zero) == numbers).all()
    return without_repeats(stored) if is_exact else None


def picks(op: Op | None) -> bool:
    return isinstance(op, Pool | Reduce) and op.kind in ("max", "min")


def clamped(value: Value) -> tuple[Value, Array] | None:
    found = with_known(value, "max") or with_known(value, "min")
    return found if found and value.dtype.is_float and not np.isnan(found[1]).any() else None


RULES = (
    move_integers,
    split_integers,
    pad_integers,
    join_integers,
    pick_integers,
    clamp_integers,
)
