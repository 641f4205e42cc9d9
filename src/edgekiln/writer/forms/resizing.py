"""Repeat and Resample: a Resize where the tables are those of one, and otherwise gathers."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import resizing
from edgekiln.frontends.resizing import Grid
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import Builder, Node, Value
from edgekiln.ops import Repeat, Resample
from edgekiln.symbolic import lower
from edgekiln.writer.draft import Wire
from edgekiln.writer.scope import Scope, writes

_FILTERS: list[tuple[resizing.Filter, dict[str, Any]]] = [
    (resizing.LINEAR, {"mode": "linear"}),
    *((resizing.cubic(a), {"mode": "cubic", "cubic_coeff_a": a}) for a in (-0.75, -0.5)),
]


@writes(Repeat)
def repeat(s: Scope, op: Repeat, node: Node) -> Wire:
    (x,) = node.inputs
    if x.dtype in (DType.f32, DType.i8, DType.u8) and x.shape and lower(x.type.size):
        inputs = s[x], None, s.draft.constant(op.factors, DType.f32)
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return s.draft.add("Resize", inputs, [x.dtype], 13, mode="nearest", **modes)[0]
    y = s[x]
    for axis, factor in enumerate(op.factors):
        if factor > 1:
            y = y.op("Gather", s.counting(node.result.shape[axis]) / factor, axis=axis)
    return y


@writes(Resample)
def resize(s: Scope, op: Resample, node: Node) -> Wire | None:
    """Runtimes interpolate only the rows and columns of a map."""
    x, *tables = node.inputs
    is_map = x.type.rank == 4 and x.dtype == DType.f32 and set(op.axes) <= {2, 3}
    if not is_map or any(table.constant is None for table in tables):
        return None
    stretches = {axis: (x.shape[axis], node.result.shape[axis]) for axis in op.axes}
    fixed = {
        a: (m, n) for a, (m, n) in stretches.items() if isinstance(m, int) and isinstance(n, int)
    }
    if len(fixed) < len(stretches) or not all(m and n and m != n for m, n in fixed.values()):
        return None
    for (coordinates, grids), (filter, attributes) in product(_grids(fixed), _FILTERS):
        b = Builder()
        trial = resizing.interpolate(Tensor(b, b.input("", x.type), x.dtype), grids, filter).value
        if trial.op == op and all(map(_is_close, trial.operands[1:], tables)):
            inputs = s[x], None, None, s.sizes(node.result.shape)
            attributes = attributes | {"coordinate_transformation_mode": coordinates}
            return s.draft.add("Resize", inputs, [x.dtype], 13, **attributes)[0]
    return None


def _grids(stretches: dict[int, tuple[int, int]]) -> Iterator[tuple[str, dict[int, Grid]]]:
    zero, pairs = Fraction(0), stretches.items()
    yield "half_pixel", {a: Grid(n, Fraction(m - n, 2 * n), Fraction(m, n)) for a, (m, n) in pairs}
    yield "align_corners", {a: Grid(n, zero, Fraction(m - 1, n - 1 or 1)) for a, (m, n) in pairs}
    yield "asymmetric", {a: Grid(n, zero, Fraction(m, n)) for a, (m, n) in pairs}


def _is_close(ours: Value, theirs: Value) -> bool:
    assert ours.constant is not None and theirs.constant is not None
    return ours.shape == theirs.shape and np.allclose(ours.constant, theirs.constant, 0, 1e-6)


@writes(Resample)
def weighted_gathers(s: Scope, op: Resample, node: Node) -> Wire:
    x, *tables = node.inputs
    y = s[x]
    for axis, positions, weights in zip(op.axes, tables[::2], tables[1::2], strict=True):
        lined_up = s.reshaped(weights, weights.shape + (1,) * (x.type.rank - axis - 1))
        terms = y.op("Gather", s[positions], axis=axis) * lined_up
        y = terms.op("ReduceSum", s.draft.integers(axis + 1), keepdims=0)
    return y
