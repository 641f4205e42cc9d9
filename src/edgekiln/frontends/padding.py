"""Adding to a tensor's edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgekiln import ops
from edgekiln.frontends.dimensions import is_equal
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim, maximum, minimum, symbols_of, upper


def padded(
    x: Tensor,
    before: Sequence[Dim],
    after: Sequence[Dim],
    mode: str = "constant",
    value: Tensor | float = 0.0,
) -> Tensor:
    """Negative widths crop. The modes are NumPy's constant, edge, reflect, symmetric and wrap."""
    added = [maximum(width, 0) for width in before], [maximum(width, 0) for width in after]
    if mode == "constant":  # A crop may eat into the padding at the other end.
        return _crop(_surround(x, added[0], added[1], value), before, after)
    x = _crop(x, before, after)
    for axis, widths in enumerate(zip(*added, strict=True)):
        if any(widths):
            x = _extend(x, axis, widths, mode)
    return x


def _crop(x: Tensor, before: Sequence[Dim], after: Sequence[Dim]) -> Tensor:
    """Apply the pads that are negative."""
    for axis, (first, last) in enumerate(zip(before, after, strict=True)):
        x = x.slice(axis, maximum(-first, 0), x.shape[axis] + minimum(first, 0) + minimum(last, 0))
    return x


def _surround(x: Tensor, before: list[Dim], after: list[Dim], value: Tensor | float) -> Tensor:
    if not symbols_of(before + after):
        return _surround_by_fixed(x, [*map(upper, before)], [*map(upper, after)], value)
    fill = value if isinstance(value, Tensor) else x.scalar(value)
    for axis, widths in enumerate(zip(before, after, strict=True)):
        head, tail = (fill.broadcast(ops.with_axis(x.shape, axis, width)) for width in widths)
        x = _between(head, x, tail, axis)
    return x


def _surround_by_fixed(
    x: Tensor, before: list[int], after: list[int], value: Tensor | float
) -> Tensor:
    if not isinstance(value, Tensor):
        return x.pad(before, after, value)
    is_data = x.constant(np.array(True)).broadcast(x.shape).pad(before, after)
    return is_data.select(x.pad(before, after), value)


def _extend(x: Tensor, axis: int, widths: tuple[Dim, Dim], mode: Any) -> Tensor:
    """Pad with the tensor's own elements."""
    extent, (before, after) = x.shape[axis], widths
    require(not is_equal(extent, 0), f"cannot {mode}-pad an empty axis")
    if isinstance(extent, int) and isinstance(before, int) and isinstance(after, int):
        return x.take(axis, np.pad(np.arange(extent), (before, after), mode))
    if mode == "reflect":
        head, tail = x.slice(axis, before, before, -1), x.slice(axis, extent - 2, after, -1)
    elif mode == "symmetric":
        head, tail = x.slice(axis, before - 1, before, -1), x.slice(axis, extent - 1, after, -1)
    elif mode == "wrap":
        head, tail = x.slice(axis, extent - before, before), x.slice(axis, 0, after)
    else:
        head = x.slice(axis, 0, 1).broadcast(ops.with_axis(x.shape, axis, before))
        tail = x.slice(axis, extent - 1, 1).broadcast(ops.with_axis(x.shape, axis, after))
    return _between(head, x, tail, axis)


def _between(head: Tensor, x: Tensor, tail: Tensor, axis: int) -> Tensor:
    return concat([piece for piece in (head, x, tail) if piece.shape[axis] != 0] or [x], axis)
