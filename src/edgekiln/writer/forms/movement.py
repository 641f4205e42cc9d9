"""Constants, and the ops that move elements."""

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.ir import Constant, Node, Shape, Value
from edgekiln.ops.bounds import bounds_of
from edgekiln.symbolic import Dim, lower, upper
from edgekiln.writer.draft import Wire
from edgekiln.writer.forms.operands import size_in, widened
from edgekiln.writer.scope import Scope, writes

_BEYOND = np.iinfo(np.int64).max


@writes(Constant)
def constant(s: Scope, op: Constant, node: Node) -> Wire:
    if op.data.dtype != object:
        return s.draft.constant(op.data)
    return s.sizes(list(op.data.flat)).reshape(*op.data.shape)


@writes(ops.Reshape)
def reshape(s: Scope, op: ops.Reshape, node: Node) -> Wire:
    return s.reshaped(node.inputs[0], op.shape)


@writes(ops.Transpose)
def transpose(s: Scope, op: ops.Transpose, node: Node) -> Wire:
    (x,) = s.operands(node)
    return x.op("Transpose", perm=op.order) if op.order else x


@writes(ops.Slice)
def strided_slice(s: Scope, op: ops.Slice, node: Node) -> Wire:
    (x,) = node.inputs
    is_head = x.constant is not None and x.type.rank == 1 and (op.start, op.step) == (0, 1)
    if is_head and np.array_equal(np.asarray(x.constant), np.arange(upper(x.shape[0]))):
        return s.counting(op.count).cast(x.dtype)  # A Range holds beyond the symbol's bounds too.
    y, start, step, extent = s[x], op.start, abs(op.step), x.shape[op.axis]
    if op.step < 0:  # Going forwards, no position is negative, which would count from the end.
        y, start = y.slice(op.axis, -1, -_BEYOND, -1), extent - 1 - start
    if (start, op.count) == (0, extent):
        return y
    stop = start + op.count * step
    end = _BEYOND if lower(stop - extent) >= 0 else stop
    return y.slice(op.axis, s.size(start), s.size(end), step)


@writes(ops.Broadcast)
def broadcast(s: Scope, op: ops.Broadcast, node: Node) -> Wire:
    (x,) = node.inputs
    stretch = [1 if old == new else new for old, new in zip(x.shape, op.shape, strict=True)]
    return s[x].op("Expand", s.sizes(stretch))


@writes(ops.Concat)
def concat(s: Scope, op: ops.Concat, node: Node) -> Wire:
    first, *others = s.operands(node)
    return first.op("Concat", *others, axis=op.axis)


@writes(ops.Split)
def split(s: Scope, op: ops.Split, node: Node) -> list[Wire]:
    inputs = s[node.inputs[0]], s.sizes(op.sizes)
    return s.draft.add("Split", inputs, [y.dtype for y in node.results], axis=op.axis)


@writes(ops.Pad)
def pad(s: Scope, op: ops.Pad, node: Node) -> Wire:
    return padded(s[node.inputs[0]], op.before, op.after, op.value)


def padded(x: Wire, before: Shape, after: Shape, value: float) -> Wire:
    if not any(before + after):
        return x
    wide = widened(x) if x.dtype in (DType.i16, DType.u16) else x
    widths = x.draft.integers(*map(upper, before + after))
    return wide.op("Pad", widths, *[value] * (value != 0)).cast(x.dtype)


@writes(ops.Gather)
def checked_gather(s: Scope, op: ops.Gather, node: Node) -> Wire | None:
    """Indices that count from the end if negative, and must then be inside, are ONNX's own."""
    x, source = node.inputs
    while isinstance(source.op, ops.Reshape) or source.op == ops.Cast(DType.i32):
        (source,) = source.operands
    if not (isinstance(source.op, ops.Checked) and source.dtype == DType.i64):
        return None
    at, is_inside = source.operands
    if at.op != ops.Select() or is_inside.op != ops.Map("and"):
        return None
    is_negative, from_end, index = at.operands

    def applies(value: Value, function: str, *operands: Value | Dim) -> bool:
        pairs = zip(value.operands, operands, strict=True)
        return value.op == ops.Map(function) and all(y in (x, size_in(x)) for x, y in pairs)

    extent, (above, below) = x.shape[op.axis], is_inside.operands
    wraps = applies(is_negative, "less", index, 0) and applies(from_end, "add", index, extent)
    if wraps and applies(above, "less_equal", 0, at) and applies(below, "less", at, extent):
        return s[x].op("Gather", s.reshaped(index, node.inputs[1].shape), axis=op.axis)
    return None


@writes(ops.Gather)
def gather(s: Scope, op: ops.Gather, node: Node) -> Wire:
    x, positions = node.inputs
    known, extent, at = bounds_of(positions), x.shape[op.axis], s[positions]
    if known.least < 0:
        at = at.op("Max", 0)
    if known.most >= lower(extent):
        at = at.op("Min", s.size(extent - 1).cast(DType.i32))
    return s[x].op("Gather", at, axis=op.axis)
