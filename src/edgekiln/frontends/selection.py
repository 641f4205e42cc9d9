"""Choosing elements by their values: the greatest, those that are marked, and the best boxes.

Where the number chosen depends on the data, the result is built at its largest size and trimmed.
"""

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.addressing import gather_elements, scatter_rows
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, apply, concat
from edgekiln.ir import Shape, require
from edgekiln.symbolic import Dim, lower, minimum, product, upper

_WIDEST_KEY = 64


def sort_order(x: Tensor, axis: int, count: Dim, *, descending: bool = False) -> Tensor:
    """The i32 positions of the `count` first elements along `axis`. Ties keep their order."""
    rows = x.move_axis(axis, -1)
    *outer, extent = rows.shape
    order = apply(ops.Sort(count, descending), rows.reshape(product(outer), extent))
    return order.reshape(*outer, count).move_axis(-1, axis)


def top_k(x: Tensor, axis: int, count: Dim, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `count` most extreme elements along `axis`, in order, and their i32 positions."""
    order = sort_order(x, axis, count, descending=largest)
    return gather_elements(x, axis, order), order


def packed_positions(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The i32 positions at which a vector is true followed by zeros, and how many are true."""
    (extent,) = mask.shape
    ones = mask.cast(DType.i32)
    slots = mask.select(apply(ops.Accumulate("sum", 0), ones) - 1, -1)
    sources = mask.positions(0).reshape(extent, 1)
    packed = apply(ops.Scatter("replace"), ones.full((extent, 1), 0), slots, sources)
    return packed.reshape(extent), ones.reduce("sum", [0])


def true_positions(mask: Tensor) -> Tensor:
    """The i32 positions at which a vector is true."""
    packed, count = packed_positions(mask)
    return packed.trimmed(0, count)


def compress(x: Tensor, axis: int, mask: Tensor) -> Tensor:
    """The slices at which `mask`, a vector no longer than the axis, is true."""
    return x.gather(axis, true_positions(mask))


def coordinates(positions: Tensor, shape: Shape) -> list[Tensor]:
    """For each axis of `shape`, the index along it of some row-major positions."""
    index = []
    for extent in reversed(shape[1:]):
        size = positions.size(extent)
        outer = positions / size
        index.append(positions - outer * size)
        positions = outer
    return [positions, *reversed(index)]


def non_zero(x: Tensor) -> Tensor:
    """The i64 indices of the elements that are not zero, as `[rank, count]`."""
    found = true_positions(x.cast(DType.bool).reshape(x.type.size))
    rows = [index.with_rank(2) for index in coordinates(found, x.shape)]
    return concat(rows, 0).slice(0, 0, x.rank).cast(DType.i64)


def suppress(
    boxes: Tensor, scores: Tensor, eligible: Tensor, overlap: Tensor, most: Tensor
) -> Tensor:
    """Greedy non-maximum suppression, for each class of each image apart.

    `boxes` are `[images, n, 4]`, as two opposite corners. `scores` and `eligible` are
    `[images, classes, n]`. A box is dropped if it shares more than `overlap` with a better one that
    was kept, or once `most` are. For each class the result has the i32 positions of the kept boxes,
    best first, and then -1. A known `most` keeps it short.
    """
    one, other = boxes.slice(2, 0, 2), boxes.slice(2, 2, 2)
    corners = concat([one.map("min", other), one.map("max", other)], 2).cast(DType.f32)
    overlap, most = overlap.cast(DType.f32).reshape(1), most.cast(DType.i64).reshape(1)
    places = scores.shape[2]
    if most.data is not None:
        places = minimum(places, max(upper(most.data.item()), 0))
    return apply(ops.Suppress(places), corners, scores, eligible, overlap, most)


def distinct(x: Tensor, axis: int, *, in_order: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Group the equal slices along `axis`, `in_order` of their values or else as they first appear.

    The i32 results are each group's first position, each position's group, and each group's size.
    """
    extent = x.shape[axis]
    width = fixed(product(ops.with_axis(x.shape, axis, 1)), "the size of a compared slice")
    refuse_if(width > _WIDEST_KEY, f"slices of over {_WIDEST_KEY} elements cannot be sorted")
    rows = x.move_axis(axis, 0).reshape(extent, width)
    rows = rows.cast(DType.u8) if x.dtype == DType.bool else rows
    order = steps = rows.positions(0).reshape(extent)
    for column in reversed(range(width)):  # Stable sorts, the least significant first.
        keys = rows.slice(1, column, 1).reshape(extent).gather(0, order)
        order = order.gather(0, sort_order(keys, 0, extent))
    ranked = rows.gather(0, order)
    differs = ~ranked.map("equal", ranked.gather(0, (steps - 1).map("max", 0)))
    starts = (differs.cast(DType.i32).reduce("sum", [1]).reshape(extent) > 0) | (steps < 1)

    zeros = steps.full((extent,), 0)
    runs = apply(ops.Accumulate("sum", 0), starts.cast(DType.i32)) - 1
    groups = scatter_rows(zeros, 1, order, runs, "replace")
    packed, count = packed_positions(starts)
    first = order.gather(0, packed)
    if not in_order:
        by_age = sort_order((steps < count).select(first, steps.size(extent)), 0, extent)
        first = first.gather(0, by_age)
        groups = scatter_rows(zeros, 1, by_age, steps, "replace").gather(0, groups)
    sizes = scatter_rows(zeros, 1, groups, steps.full((extent,), 1), "sum")
    found = steps.trimmed(0, count)
    return first.gather(0, found), groups, sizes.gather(0, found)


def extreme_position(x: Tensor, kind: str, axis: int, *, last: bool = False) -> Tensor:
    """The first or `last` i32 position of the "max" or "min" of an axis. NaN beats any number."""
    extent = upper(x.shape[axis])
    require(extent > 0, "the searched axis is empty")
    found = x.map("equal", x.reduce(kind, [axis]))
    if x.dtype.is_float:
        found |= ~x.map("equal", x)
    candidates = found.select(x.positions(axis), 0 if last else extent)
    position = candidates.reduce("max" if last else "min", [axis])
    if lower(x.shape[axis]) > 0:
        return position
    return position.checked(position.size(x.shape[axis]) > 0, "the searched axis is empty")


def listed_boxes(chosen: Tensor) -> Tensor:
    """What `suppress` kept, as i64 rows of an image, a class and a box."""
    # Most places are usually empty, and whatever follows need not look at them.
    longest = (chosen >= 0).cast(DType.i32).reduce("sum", [2]).reduce("max", [0, 1])
    chosen = chosen.trimmed(2, longest)
    flat = chosen.reshape(chosen.type.size)
    found = true_positions(flat >= 0)
    image, label, _ = coordinates(found, chosen.shape)
    box = flat.gather(0, found)
    return concat([column.along(0, 2) for column in (image, label, box)], 1).cast(DType.i64)


def one_hot(indices: Tensor, depth: Dim, axis: int) -> Tensor:
    """Along a new `axis`, whether each position is the index."""
    indices = indices.reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    return indices.map("equal", indices.counting(depth).along(axis, indices.rank))
