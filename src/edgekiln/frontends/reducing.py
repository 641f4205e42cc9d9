"""Reductions that take several core ops. Reduced axes stay, with size 1."""

from collections.abc import Sequence

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import Tensor, apply


def extreme(x: Tensor, kind: str, axes: Sequence[int]) -> Tensor:
    if x.dtype == DType.bool:
        return x.cast(DType.u8).reduce(kind, axes).cast(DType.bool)
    return x.reduce(kind, axes)


def euclidean_norm(x: Tensor, axes: Sequence[int]) -> Tensor:
    return (x * x).reduce("sum", axes).map("sqrt")


def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Shifted so that nothing overflows, unless the shift itself would be infinite."""
    top = x.reduce("max", axes)
    shift = (abs(top) < np.inf).select(top, 0)
    return (x - shift).map("exp").reduce("sum", axes).map("log") + shift


def running_total(
    x: Tensor, kind: str, axis: int, *, exclusive: bool = False, backwards: bool = False
) -> Tensor:
    """`kind` is "sum" or "prod". An `exclusive` total leaves out the element itself."""
    x = x.flipped(axis) if backwards else x
    if exclusive:
        before = [int(other == axis) for other in range(x.rank)]
        x = x.pad(before, [0] * x.rank, 0 if kind == "sum" else 1).slice(axis, 0, x.shape[axis])
    y = apply(ops.Accumulate(kind, axis), x)
    return y.flipped(axis) if backwards else y
