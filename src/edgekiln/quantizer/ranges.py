"""The range of real numbers that a tensor's bytes stand for."""

import math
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


@dataclass
class Usage:
    """How the values of a tensor, over any number of samples, meet its range."""

    range: Range
    lo: float = math.inf
    hi: float = -math.inf
    _spans: float = 0.0
    _samples: int = 0
    _outside: int = 0
    _size: int = 0

    def add(self, x: Array) -> None:
        lo, hi = (float(x.min()), float(x.max())) if x.size else (0.0, 0.0)
        self.lo, self.hi = min(self.lo, lo), max(self.hi, hi)
        self._spans += hi - lo
        self._samples += 1
        margin = self.range.scale / 2
        is_outside = (x < self.range.lo - margin) | (x > self.range.hi + margin)
        self._outside += int(np.count_nonzero(is_outside))
        self._size += x.size

    @property
    def clipped(self) -> float:
        """The share of values that lie more than half a step outside."""
        return self._outside / max(self._size, 1)

    @property
    def span(self) -> float:
        """A sample's mean distance from least to greatest value."""
        return self._spans / self._samples
