"""The one measure of error that the quantiser uses."""

import math
from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array


@dataclass
class Noise:
    """Sums over any number of samples."""

    error: float = 0.0
    signal: float = 0.0

    def add(self, got: Array, expected: Array) -> None:
        """Where the data decides a length, missing elements count as zeros."""
        shape = np.maximum(got.shape, expected.shape)
        got, expected = (_grown(x, shape).ravel().astype(np.float64) for x in (got, expected))
        is_finite = np.isfinite(expected)
        if not is_finite.all():
            got, expected = got[is_finite], expected[is_finite]
        got -= expected
        self.error += float(got @ got)
        self.signal += float(expected @ expected)

    @property
    def relative(self) -> float:
        """`|got - expected| / |expected|`, in the L2 norm."""
        if self.error == 0:
            return 0.0
        return math.sqrt(self.error / self.signal) if self.error > 0 < self.signal else math.inf


def _grown(x: Array, shape: Array) -> Array:
    missing = shape - x.shape
    return np.pad(x, [(0, count) for count in missing]) if missing.any() else x
