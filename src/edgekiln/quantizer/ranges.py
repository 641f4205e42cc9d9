"""The range of real numbers that a tensor's bytes stand for."""

from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array

STEPS = 255
LEAST_SCALE = 2.0**-50  # Products of two scales must not underflow.


@dataclass(frozen=True)
class Range:
    """`real = (byte - zero) * scale`, for a u8."""

    scale: float
    zero: int

    @staticmethod
    def over(lo: float, hi: float) -> "Range":
        """The finest that holds `lo..hi`, to within half a step, and has zero on a step."""
        lo, hi = min(float(lo), 0.0), max(float(hi), 0.0)
        scale = max((hi - lo) / STEPS, LEAST_SCALE) if hi > lo else 1 / STEPS
        return Range(float(np.float32(scale)), round(-lo / scale))

    @property
    def lo(self) -> float:
        return -self.zero * self.scale

    @property
    def hi(self) -> float:
        return (STEPS - self.zero) * self.scale

    def steps(self, x: Array) -> Array:
        """Rounds and clips numbers that are already divided by the scale."""
        return np.rint(x).clip(-self.zero, STEPS - self.zero)

    def clipped(self, x: Array) -> int:
        """How many elements lie more than half a step outside."""
        margin = self.scale / 2
        return int(np.count_nonzero(x < self.lo - margin) + np.count_nonzero(x > self.hi + margin))
