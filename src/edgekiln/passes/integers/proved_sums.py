"""A quantised sum of two tensors as `(x * a + y * b + c) >> n`, where that gives the same bits.

In fixed point it is specified as three rescalings. But two bytes have only 65,536 pairs of values,
so we work out the result for every one, and look for integers that meet them all.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node, Value
from edgekiln.ops import Map, Recode, Requantize
from edgekiln.ops.bounds import bounds_of
from edgekiln.passes.integers.term import Term
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_SIGNS = {Map("add"): 1, Map("sub"): -1}
_NUDGES = sorted(product(range(-3, 4), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))
_FAR = 2**40


class _Addend(NamedTuple):
    source: Value
    levels: Array
    """Every value that the source can have."""
    scaled: Array
    """What each of those becomes."""
    slope: float


@rule(Requantize)
def add_in_one_step(b: Rewriter, node: Node) -> Replacement:
    op, (total, scale) = node.op, node.inputs
    assert isinstance(op, Requantize)
    if op.rounding != "twice" or total.op not in _SIGNS or total.dtype != DType.i32:
        return None
    (x, y), factor = map(_addend, total.operands), _scalar(scale)
    if x is None or y is None or factor is None or total.shape != node.result.shape:
        return None
    wanted = op.reference(total.op.reference(x.scaled[:, None], y.scaled), factor)
    slopes = x.slope * float(factor), y.slope * float(factor) * _SIGNS[total.op]
    if (found := _solve(x.levels[:, None], y.levels, slopes, wanted.astype(np.int64), op)) is None:
        return None
    first, second, offset, bits = found
    steps = (Term(b, x.source) * first + Term(b, y.source) * second + offset) >> bits
    held = steps.narrowed(op.dtype.unsigned, 0, op.most - op.least)
    return b.apply(Recode(op.dtype, op.least), held.value)


def _scalar(value: Value) -> Array | None:
    data = value.constant
    return data.reshape(()) if data is not None and data.size == 1 else None


def _addend(value: Value) -> _Addend | None:
    """If the value is a byte's worth of levels, times some constants."""
    bounds = bounds_of(value)
    is_scaling = value.op == Map("mul") or isinstance(value.op, Requantize)
    if is_scaling and value.op and (factor := _scalar(value.operands[1])) is not None:
        inner = _addend(value.operands[0])
        if inner is not None and value.dtype == DType.i32:
            scaled = np.asarray(value.op.reference(inner.scaled, factor))
            return inner._replace(scaled=scaled, slope=inner.slope * float(factor))
    if value.dtype != DType.i32 or bounds.most - bounds.least > 255:
        return None
    levels = np.arange(bounds.least, bounds.most + 1)
    return _Addend(value, levels, levels.astype(np.int32), 1)


def _solve(
    x: Array, y: Array, slopes: tuple[float, float], wanted: Array, op: Requantize
) -> tuple[int, int, int, int] | None:
    """The two factors, the offset and the shift. The steps count from the least result."""
    steps, most = wanted - op.least, op.most - op.least
    reach = abs(x).max() * abs(slopes[0]) + abs(y).max() * abs(slopes[1]) + abs(op.zero - op.least)
    bits = 31 - (int(reach) + 2).bit_length()
    if most > 255 or bits < 1:
        return None
    # Each pair allows the sums that shift to its result, and any beyond if that is clamped.
    lo = np.where(steps > 0, steps << bits, -_FAR)
    hi = np.where(steps < most, (steps + 1 << bits) - 1, _FAR)
    for nudges in _NUDGES:
        a, b = (round(slope * 2**bits) + n for slope, n in zip(slopes, nudges, strict=True))
        sums = x * a + y * b
        least, greatest = int((lo - sums).max()), int((hi - sums).min())
        if least <= greatest and int(abs(sums).max()) + abs(least) < 2**31:
            return a, b, least, bits
    return None
