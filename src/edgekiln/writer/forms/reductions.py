"""Reductions, softmax and pooling. A sum that is then divided by its count is a mean again."""

from functools import reduce

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node
from edgekiln.ops import REDUCERS, Map, Pool, Reduce, Softmax, identity
from edgekiln.symbolic import Dim, product
from edgekiln.writer.draft import Wire
from edgekiln.writer.forms.movement import padded
from edgekiln.writer.forms.operands import size_in, widened
from edgekiln.writer.forms.products import geometry
from edgekiln.writer.scope import Scope, writes


@writes(Softmax)
def softmax(s: Scope, op: Softmax, node: Node) -> Wire:
    return s[node.inputs[0]].op("Softmax", axis=op.axis)


@writes(Reduce)
def reduction(s: Scope, op: Reduce, node: Node) -> Wire:
    (x,) = s.operands(node)
    if not op.axes:
        return x
    shift = -(2**63) if x.dtype == DType.u64 and op.kind in ("max", "min") else 0
    wide = x.cast(DType.i64) + shift if x.dtype == DType.u64 else widened(x)
    if op.kind == "sum":
        return wide.op("ReduceSum", s.draft.integers(*op.axes)).cast(x.dtype)
    return (wide.op(f"Reduce{op.kind.capitalize()}", axes=op.axes) + shift).cast(x.dtype)


def _has_operator(op: Pool, dtype: DType) -> bool:
    """Runtimes pool few types, and want each window to begin and end on the data."""
    is_on_data = all(max(w.before, w.after) < w.size for w in op.windows)
    if op.kind == "max":
        return is_on_data and (dtype.is_float or dtype.size == 1)
    return is_on_data and dtype in (DType.f16, DType.f32) and op.dilations == (1, 1)


@writes(Pool)
def pool(s: Scope, op: Pool, node: Node) -> Wire:
    (x,) = s.operands(node)
    if _has_operator(op, x.dtype):
        if op.kind == "max":
            return x.op("MaxPool", **geometry(op))
        return x.op("AveragePool", count_include_pad=1, **geometry(op)) * (op.size[0] * op.size[1])
    y = padded(widened(x), (0, 0, *op.before), (0, 0, *op.after), identity(op.kind, x.dtype))
    for axis, window in enumerate(op.windows, 2):
        span = (node.result.shape[axis] - 1) * window.stride + 1
        starts = range(0, window.reach, window.dilation)
        taps = [y.slice(axis, start, s.size(start + span), window.stride) for start in starts]
        y = reduce(lambda a, b: a.op(REDUCERS[op.kind].capitalize(), b), taps)
    return y.cast(x.dtype)


@writes(Map, first=True)
def mean(s: Scope, op: Map, node: Node) -> Wire | None:
    if op not in (Map("div"), Map("mul")) or not node.result.dtype.is_float:
        return None
    sums, by = node.inputs
    if not (sums.operands and sums.shape == node.result.shape and s.used_once(sums)):
        return None

    def divides_by(count: Array | Dim) -> bool:
        if by.constant is None or not by.constant.all() or not isinstance(count, int | np.ndarray):
            return op == Map("div") and not isinstance(count, np.ndarray) and size_in(by) == count
        divisor = by.constant.astype(np.float64)
        ratio = count / divisor if op == Map("div") else count * divisor
        return bool((abs(ratio - 1) <= np.finfo(by.constant.dtype).eps).all())

    x = sums.operands[0]
    match sums.op:
        case Reduce("sum", axes) if axes and divides_by(product(x.shape[axis] for axis in axes)):
            if axes == (2, 3) and x.type.rank == 4 and x.dtype != DType.f64:
                return s[x].op("GlobalAveragePool")
            return s[x].op("ReduceMean", axes=axes)
        case Pool(kind="sum") as window if _has_operator(window, x.dtype):
            if divides_by(product(window.size)):
                return s[x].op("AveragePool", count_include_pad=1, **geometry(window))
            extents = [dim for dim in x.shape[2:] if isinstance(dim, int)]
            if len(extents) == 2 and divides_by(window.reference(np.ones((1, 1, *extents)))):
                return s[x].op("AveragePool", **geometry(window))
    return None
