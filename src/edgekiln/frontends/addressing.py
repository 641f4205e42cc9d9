"""Gathers and scatters of every kind, as row numbers into a flattened tensor.

`positions` are i32 and known to lie inside their axis. `indices` are as the model gave them.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.dimensions import is_less
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ir import Shape, require
from edgekiln.symbolic import lower, product, upper


def row_numbers(index: Sequence[Tensor], shape: Shape) -> Tensor:
    """The row-major position in `shape` of an index, whose parts broadcast together."""
    refuse_if(upper(product(shape)) >= 2**31, f"{list(shape)} is too large to index")
    strides = (product(shape[axis + 1 :]) for axis in range(len(shape)))
    terms = (i if n == 1 else i * i.size(n) for i, n in zip(index, strides, strict=True))
    return reduce(operator.add, terms)


def gather(x: Tensor, axis: int, indices: Tensor, *, from_end: bool = True) -> Tensor:
    """The slices of `x` at `indices`, whose axes take the place of `axis`."""
    extent = x.shape[axis]
    if indices.data is not None:
        listed = indices.data.reshape(-1).tolist()
        positions = [i + extent if from_end and is_less(i, 0) else i for i in listed]
        # An index that fits only some sizes is left to the check at run time.
        if all(lower(position) >= 0 < lower(extent - position) for position in positions):
            taken = x.take(axis, np.array(positions, object))
            return taken.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return x.gather(axis, indices.as_positions(extent, from_end=from_end))


def gather_in_batches(
    x: Tensor, axis: int, indices: Tensor, batch_axes: int, *, from_end: bool = True
) -> Tensor:
    """Like `gather`, where `indices` share their first axes with `x`."""
    shared = batch_axes + indices.rank * (batch_axes < 0)
    if shared == 0:
        return gather(x, axis, indices, from_end=from_end)
    fits = 0 < shared <= min(axis, indices.rank) and x.shape[:shared] == indices.shape[:shared]
    require(fits, f"{x.type} and {indices.type} do not share {shared} batch axes")
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    batch, picked = product(before[:shared]), indices.shape[shared:]
    rows = x.reshape(batch, product(before[shared:]), extent, product(after))
    positions = indices.as_positions(extent, from_end=from_end).reshape(
        batch, 1, product(picked), 1
    )
    positions = positions.broadcast((*rows.shape[:2], product(picked), rows.shape[3]))
    return gather_elements(rows, 2, positions).reshape(*before, *picked, *after)


def gather_elements(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """For each of `positions`, the element of `x` with its index, but for that along `axis`."""
    return x.reshape(x.type.size).gather(0, _element_numbers(x, axis, positions))


def scatter_elements(x: Tensor, axis: int, positions: Tensor, updates: Tensor, kind: str) -> Tensor:
    """The inverse of `gather_elements`. `kind` is "mean", or one of `ops.Scatter`'s."""
    require(updates.shape == positions.shape, f"the updates {updates.type} do not fit the indices")
    return scatter_rows(x, x.rank, _element_numbers(x, axis, positions), updates, kind)


def gather_nd(x: Tensor, indices: Tensor, batch_axes: int = 0, *, from_end: bool = True) -> Tensor:
    """The last axis of `indices` holds indices into those axes of `x` that follow the batch's."""
    rows, depth = _slice_numbers(x, indices, batch_axes, from_end)
    return x.reshape(product(x.shape[:depth]), *x.shape[depth:]).gather(0, rows)


def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, kind: str, *, from_end: bool = True
) -> Tensor:
    """The inverse of `gather_nd`. `kind` is "mean", or one of `ops.Scatter`'s."""
    rows, depth = _slice_numbers(x, indices, 0, from_end)
    fits = updates.shape == (*rows.shape, *x.shape[depth:])
    require(fits, f"the updates {updates.type} do not fit the indices {indices.type}")
    return scatter_rows(x, depth, rows, updates, kind)


def scatter_rows(x: Tensor, depth: int, rows: Tensor, updates: Tensor, kind: str) -> Tensor:
    """`x` with `updates` at `rows`, which number its first `depth` axes taken together."""
    if kind == "mean":
        return _scatter_mean(x, depth, rows, updates)
    if x.dtype == DType.bool and kind != "replace":
        logical = "max" if kind in ("sum", "max") else "min"
        merged = scatter_rows(x.cast(DType.u8), depth, rows, updates.cast(DType.u8), logical)
        return merged.cast(DType.bool)
    count, width = rows.type.size, product(x.shape[depth:])
    table = x.reshape(product(x.shape[:depth]), width)
    result = apply(ops.Scatter(kind), table, rows.reshape(count), updates.reshape(count, width))
    return result.reshape(*x.shape)


def _scatter_mean(x: Tensor, depth: int, rows: Tensor, updates: Tensor) -> Tensor:
    """The element itself counts as one term. Integers round down."""
    require(x.dtype != DType.bool, "bool has no mean")
    wide = DType.f64 if x.dtype.is_float else DType.i64 if x.dtype.is_signed else DType.u64
    x_wide = x.cast(wide)
    sums = scatter_rows(x_wide, depth, rows, updates.cast(wide), "sum")
    ones = x_wide.full(x.shape[:depth], 1), x_wide.full(rows.shape, 1)
    counts = scatter_rows(ones[0], depth, rows, ones[1], "sum").along(0, x.rank)
    mean = sums / counts
    return (mean - (sums.map("rem", counts) < 0).cast(wide) if wide.is_signed else mean).cast(
        x.dtype
    )


def _element_numbers(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    misfit = f"the indices {list(positions.shape)} do not fit {x.type}"
    require(positions.rank == x.rank, misfit)
    others = [other for other in range(x.rank) if other != axis]
    require(not any(is_less(x.shape[i], positions.shape[i]) for i in others), misfit)
    index = [positions.positions(i) if i in others else positions for i in range(x.rank)]
    return row_numbers(index, x.shape)


def _slice_numbers(
    x: Tensor, indices: Tensor, batch_axes: int, from_end: bool
) -> tuple[Tensor, int]:
    """The row numbers that `indices` stand for, and how many axes of `x` they span."""
    misfit = f"the indices {indices.type} do not fit {x.type}"
    require(0 <= batch_axes < indices.rank, misfit)
    require(indices.shape[:batch_axes] == x.shape[:batch_axes], misfit)
    *outer, length = indices.shape
    depth = batch_axes + upper(length)
    require(isinstance(length, int) and depth <= x.rank, misfit)
    zeros = x.constant(np.zeros((), np.int32)).broadcast(tuple(outer))
    index = [zeros.positions(axis) for axis in range(batch_axes)]
    for part, extent in enumerate(x.shape[batch_axes:depth]):
        column = indices.slice(len(outer), part, 1).reshape(*outer)
        index.append(column.as_positions(extent, from_end=from_end))
    rows = row_numbers(index, x.shape[:depth]) if index else zeros
    return rows.broadcast(tuple(outer)), depth


def reverse_sequences(x: Tensor, lengths: Tensor, batch: int, time: int) -> Tensor:
    """With each item's first steps, as many as its length, in reverse order."""
    require(x.rank >= 2 and lengths.shape == (x.shape[batch],), "its lengths do not fit the batch")
    lengths = lengths.as_positions(x.shape[time] + 1, from_end=False).along(batch, x.rank)
    steps = x.positions(time)
    sources = (steps < lengths).select(lengths - 1 - steps, steps)
    return gather_elements(x, time, sources.broadcast(x.shape))
