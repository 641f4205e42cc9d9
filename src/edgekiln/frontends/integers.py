"""The steps of quantised layers, for any format."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.ir import require
from edgekiln.ops.bounds import bounds_of, unwrapped_bounds
from edgekiln.symbolic import Dim, upper


def recoded(x: Tensor, dtype: DType, offset: int = 0) -> Tensor:
    """`x + offset` in a type that is known to hold it."""
    return x if (dtype, offset) == (x.dtype, 0) else apply(ops.Recode(dtype, offset), x)


def exact_sums(
    contract: Callable[[Tensor, Tensor], Tensor], x: Tensor, weights: Tensor, terms: Dim
) -> Tensor:
    """A convolution or product of i16 operands that have had their zero points taken away.

    It is i32, or i64 if its sums of so many `terms` could overflow that.
    """
    size = bounds_of(x.value).magnitude
    if size * upper(terms) * bounds_of(weights.value).magnitude < 2**31:
        return contract(x, weights)
    sums = contract(x, weights)
    if isinstance(sums.value.op, ops.Conv | ops.MatMul):  # Real weights are seldom all extreme.
        found = unwrapped_bounds(sums.value)
        if found and found.fit(DType.i32):
            return sums
    refuse_if(size < 4, f"a sum of {upper(terms)} products could overflow")
    bits = size.bit_length() // 2
    high, low = (
        exact_sums(contract, part, weights, terms).cast(DType.i64)
        for part in (x.map("shr", bits), x & (1 << bits) - 1)
    )
    return high * (1 << bits) + low


def exact_total(x: Tensor, y: Tensor) -> Tensor:
    """`x + y` in i32, or in i64 if it could overflow that."""
    x, y = aligned([x, y])
    fits = bounds_of(x.value).plus(bounds_of(y.value)).fit(DType.i32)
    dtype = DType.i32 if fits else DType.i64
    return x.cast(dtype) + y.cast(dtype)


def requantized(
    x: Tensor,
    scale: npt.ArrayLike,
    rounding: ops.Rounding,
    dtype: DType = DType.i32,
    zero: int = 0,
    limits: tuple[int, int] | None = None,
) -> Tensor:
    """`x * scale + zero`, within `limits` or else the type's. The scale broadcasts."""
    factor: Array = np.asarray(scale, np.float32 if rounding == "even" else np.float64)
    require(((factor >= 0) & (factor < 2**30)).all(), "the ratio of its scales is out of range")
    op = ops.Requantize(rounding, dtype, zero, *(limits or dtype.limits))
    return apply(op, *aligned([x, x.constant(factor)]))


def tabulated(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A function of bytes that gives bytes, worked out now for all 256 and looked up in the run."""
    least = x.dtype.limits[0]
    table = function(x.constant(np.arange(least, least + 256).astype(x.dtype.numpy)))
    assert table.data is not None and x.dtype.size == table.dtype.size == 1
    floor = table.dtype.limits[0]
    op = ops.Lookup(tuple(entry - floor for entry in table.data.tolist()))
    return recoded(apply(op, recoded(x, DType.u8, -least)), table.dtype, floor)
