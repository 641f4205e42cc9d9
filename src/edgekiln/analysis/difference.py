"""How far one tensor is from what was expected."""

from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array


class Difference(NamedTuple):
    """Either an `error` that a tolerance may allow, or a `mismatch` that none does."""

    error: float | None = None
    mismatch: str | None = None

    def within(self, tolerance: float) -> bool:
        return self.error is not None and self.error <= tolerance


def difference(actual: Array, expected: Array) -> Difference:
    """The largest absolute error, over the largest finite magnitude that was expected.

    Where that magnitude is zero, the error stays absolute. Only floats may differ at all.
    """
    if actual.shape != expected.shape:
        return Difference(mismatch=f"shape {actual.shape}, not {expected.shape}")
    if actual.dtype.kind == expected.dtype.kind == "f":
        return _float_difference(actual.astype(np.float64), expected.astype(np.float64))
    if actual.dtype != expected.dtype:
        return Difference(mismatch=f"{actual.dtype}, not {expected.dtype}")
    if count := np.count_nonzero(actual != expected):
        return Difference(mismatch=f"differs in {count} of {expected.size} elements")
    return Difference(0.0)


def _float_difference(actual: Array, expected: Array) -> Difference:
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return Difference(mismatch="NaNs or infinities differ")
    with np.errstate(over="ignore"):
        error = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    return Difference(error / (float(np.abs(expected[finite]).max(initial=0)) or 1))
