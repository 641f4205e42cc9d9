"""Elementwise functions that take several core ops."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import lower


def sign(x: Tensor) -> Tensor:
    if not x.dtype.is_float:
        return x.clip(-1 if x.dtype.is_signed else 0, 1)
    return (x > 0).select(x.scalar(1), (x < 0).select(x.scalar(-1), x))  # NaN stays NaN.


def power(base: Tensor, exponent: Tensor) -> Tensor:
    """In the type of `base`."""
    if base.dtype.is_float:
        return base.map("pow", exponent.cast(base.dtype))
    whole = base.cast(DType.i64).map("pow", exponent.cast(DType.i64)).cast(base.dtype)
    if exponent.dtype.is_integer:
        return whole
    # The nudge keeps an exact root, computed a last bit short, from being cut to the integer below.
    real = base.cast(DType.f64).map("pow", exponent.cast(DType.f64)) * (1 + 2**-48)
    return exponent.map("equal", exponent.map("floor")).select(whole, real.cast(base.dtype))


def is_infinite(x: Tensor, *, positive: bool = True, negative: bool = True) -> Tensor:
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    if positive != negative:
        return x.map("equal", np.inf if positive else -np.inf)
    return abs(x).map("equal", np.inf) if positive else x.full(x.shape, 0).cast(DType.bool)


def modulo(x: Tensor, y: Tensor) -> Tensor:
    """Python's `x % y`, which has the sign of `y`."""
    rest = x.map("rem", y)
    if _is_natural(x) and _is_natural(y):
        return rest
    return _differ_in_sign(rest, y).select(rest + y, rest)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Python's `x // y`."""
    if x.dtype.is_float:
        return (x / y).map("floor")
    if _is_natural(x) and _is_natural(y):
        return x / y
    return x / y - _differ_in_sign(x.map("rem", y), y).cast(x.dtype)


def _differ_in_sign(x: Tensor, y: Tensor) -> Tensor:
    return ((x < 0) & (y > 0)) | ((x > 0) & (y < 0))


def _is_natural(x: Tensor) -> bool:
    """Whether nothing in `x` can be negative."""
    if x.data is None or x.dtype.is_float:
        return x.dtype.is_integer and not x.dtype.is_signed
    return all(lower(dim) >= 0 for dim in x.data.reshape(-1).tolist())
