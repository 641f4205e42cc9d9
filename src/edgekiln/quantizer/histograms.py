"""How a tensor's values are spread, and the ways to choose a range from that."""

import math
from collections.abc import Callable

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.quantizer.ranges import STEPS, Range
from edgekiln.quantizer.settings import Settings

_SIDE = 8192  # Bins on each side of zero.
_LEAST_WIDTH = 2.0**-80
_SHRINKS = 2.0 ** (-np.arange(33) / 8)
_WORTHWHILE = 0.9  # Clipping must cut the error to this. Whole numbers such as pixels stay exact.


class Histogram:
    """Its bins double in width whenever a value lies outside, so one pass is enough."""

    def __init__(self) -> None:
        self.counts = np.zeros(2 * _SIDE)
        self.width = _LEAST_WIDTH
        self.lo = self.hi = 0.0
        self.zeros = 0
        """Left out of the bins, since every range holds them exactly."""

    def add(self, x: Array, weights: Array | None = None) -> None:
        """`weights` broadcast, and say how much each value counts."""
        self.lo, self.hi = float(x.min(initial=self.lo)), float(x.max(initial=self.hi))
        while max(-self.lo, self.hi) >= (_SIDE - 1) * self.width:
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(1), _SIDE // 2)
            self.width *= 2
        # Zeros go to a bin of their own, which no other value reaches.
        bins = ((x * (1 / self.width) + _SIDE) * (x != 0)).astype(np.intp)
        spread = None if weights is None else np.broadcast_to(weights, x.shape).ravel()
        counts = np.bincount(bins.ravel(), spread, minlength=2 * _SIDE)
        self.zeros += counts[0]
        self.counts[1:] += counts[1:]

    def range(self, settings: Settings) -> Range:
        if settings.method == "minmax" or not self.counts.any():
            return Range.over(self.lo, self.hi)
        if settings.method == "percentile":
            return self._percentile(settings.percentile / 100)
        return self._best(_squared_error if settings.method == "mse" else _divergence)

    def _filled(self) -> tuple[Array, Array]:
        (bins,) = self.counts.nonzero()
        centres = np.clip((bins - _SIDE + 0.5) * self.width, self.lo, self.hi)
        return centres, self.counts[bins]

    def _percentile(self, share: float) -> Range:
        centres, counts = self._filled()
        # Of a tensor that is nearly all zeros, something must be left.
        spare = min((1 - share) * (counts.sum() + self.zeros), counts.sum() / 4)
        lo = centres[np.searchsorted(counts.cumsum(), spare, "right")] - self.width / 2
        hi = centres[-1 - np.searchsorted(counts[::-1].cumsum(), spare, "right")] + self.width / 2
        return Range.over(max(lo, self.lo), min(hi, self.hi))

    def _best(self, cost: Callable[[Range, Array, Array], float]) -> Range:
        """Pulls in each end in turn, as far as that lowers the cost."""
        filled = self._filled()

        def rated(lo: float, hi: float) -> float:
            return cost(Range.over(lo, hi), *filled)

        lo, hi = self.lo, self.hi
        for _ in range(2 if lo and hi else 1):
            hi = min(self.hi * _SHRINKS, key=lambda hi: rated(lo, hi)) if hi else hi
            lo = min(self.lo * _SHRINKS, key=lambda lo: rated(lo, hi)) if lo else lo
        is_better = rated(lo, hi) < _WORTHWHILE * rated(self.lo, self.hi)
        return Range.over(lo, hi) if is_better else Range.over(self.lo, self.hi)


def _squared_error(range: Range, centres: Array, counts: Array) -> float:
    """Rounding is taken as even noise, so that no range wins by how it meets the bins."""
    beyond = centres - centres.clip(range.lo, range.hi)
    return float(counts @ (beyond**2 + range.scale**2 / 12))


def _divergence(range: Range, centres: Array, counts: Array) -> float:
    """Kullback-Leibler: of the clipped values, from those inside spread evenly over each step."""
    steps = np.rint(centres / range.scale).astype(np.intp) + range.zero
    is_inside = (steps >= 0) & (steps <= STEPS)
    if not is_inside.any():
        return math.inf
    clipped, steps = counts[is_inside], steps[is_inside]
    spread = np.bincount(steps, clipped)[steps] / np.bincount(steps)[steps]
    first = int(is_inside.argmax())
    clipped[0] += counts[:first].sum()
    clipped[-1] += counts[first + len(clipped) :].sum()
    # Over one total, so that a range cannot win by leaving nearly everything out.
    return float(clipped @ np.log(clipped / spread) / counts.sum())
