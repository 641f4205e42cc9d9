"""Running sums, scatters, sorting and the suppression of boxes."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Node
from edgekiln.ops import REDUCERS, Accumulate, Scatter, Sort, Suppress
from edgekiln.symbolic import upper
from edgekiln.writer.draft import Wire
from edgekiln.writer.forms.movement import padded
from edgekiln.writer.forms.operands import widened
from edgekiln.writer.scope import Scope, writes

_LEAST_SCORE = float(np.finfo(np.float32).min)


def _working(x: Wire) -> Wire:
    """f16 is rounded once, at the end."""
    return x.cast(DType.f32) if x.dtype == DType.f16 else widened(x)


@writes(Accumulate)
def accumulate(s: Scope, op: Accumulate, node: Node) -> Wire:
    (x,), axis = s.operands(node), s.draft.constant(op.axis, DType.i64)
    y = x.cast(DType.i64) if x.dtype == DType.u64 else _working(x)
    return (y.op("CumSum", axis) if op.kind == "sum" else y.op("CumProd", axis, since=26)).cast(
        x.dtype
    )


@writes(Scatter)
def scatter(s: Scope, op: Scatter, node: Node) -> Wire:
    """Updates that fall outside go to a row in front, which is then cut off."""
    data, positions, updates = s.operands(node)
    rows, (count, width) = node.result.shape[0], node.inputs[2].shape
    at = positions.cast(DType.i64)
    at = at.test("Less", s.size(rows)).where((at + 1).op("Max", 0), 0)
    if op.kind == "replace":  # ONNX does not say which of several updates wins.
        numbers = s.counting(count) + s.size(rows)
        own = s.counting(rows + 1) - 1
        last = own.op("ScatterElements", at, numbers, since=18, reduction="max")
        return data.op("Concat", updates, axis=0).op("Gather", last.slice(0, 1, s.size(rows + 1)))
    at = at.op("Unsqueeze", s.draft.integers(1)).op("Expand", s.sizes((1, width)))
    since = 18 if op.kind in ("max", "min") else 16
    longer = padded(_working(data), (1, 0), (0, 0), 0)
    y = longer.op(
        "ScatterElements", at, _working(updates), since=since, reduction=REDUCERS[op.kind]
    )
    return y.slice(0, 1, s.size(rows + 1)).cast(data.dtype)


@writes(Sort)
def sort(s: Scope, op: Sort, node: Node) -> Wire:
    return _order(s[node.inputs[0]], s.size(op.count), op.descending).cast(DType.i32)


def _order(x: Wire, count: Wire, descending: bool) -> Wire:
    """Where NaN goes is left to the runtime."""
    keys = x.cast(DType.i64) + -(2**63) if x.dtype == DType.u64 else _working(x)
    return x.draft.add("TopK", (keys, count), (keys.dtype, DType.i64), largest=int(descending))[1]


@writes(Suppress)
def suppress(s: Scope, op: Suppress, node: Node) -> Wire:
    boxes, scores, eligible, overlap, most = s.operands(node)
    images, classes, length = node.inputs[1].shape
    if upper(node.result.type.size) == 0:
        return s.full(node.result.shape, -1, DType.i32)
    if scores.dtype.size > 2 and scores.dtype != DType.f32:  # Their ranks are exact in f32.
        scores = _order(_order(scores, s.size(length), True), s.size(length), False) * -1
    scores = eligible.where(scores.cast(DType.f32).op("Max", _LEAST_SCORE), -np.inf)
    low = boxes.slice(2, 0, 2)
    boxes = low.op("Concat", low.op("Max", boxes.slice(2, 2, 4)), axis=2)  # Or they would flip.
    limits = most.op("Min", s.size(op.count)), overlap.op("Clip", 0, 1), scores.like(-np.inf)
    (chosen,) = s.draft.add("NonMaxSuppression", (boxes, scores, *limits), [DType.i64])

    # Its one list runs through the classes in order, and is dealt out into their places.
    image, label, box = (chosen.op("Gather", column, axis=1) for column in range(3))
    rows, zeros = image * s.size(classes) + label, s.full((images * classes,), 0, DType.i64)
    counts = zeros.op("ScatterElements", rows, rows * 0 + 1, since=16, reduction="add")
    starts, places = counts.op("CumSum", 0, exclusive=1), s.counting(op.count)
    counts, starts = (x.op("Unsqueeze", s.draft.integers(1)) for x in (counts, starts))
    at = places.test("Less", counts).where(starts + places, -1)
    kept = box.op("Concat", s.draft.integers(-1), axis=0).op("Gather", at).cast(DType.i32)
    return kept.op("Reshape", s.sizes(node.result.shape), since=14, allowzero=1)
