"""Choosing a gain for each channel, so that all of them make good use of a shared range.

The layers that read a channel divide its gain out of their weights. That is free for a depthwise
layer, but makes the weights of others less even. So several degrees are tried on a model of both
kinds of rounding noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Value
from edgekiln.quantizer.channels import ChannelStatistics, influence
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.placement import Group
from edgekiln.quantizer.ranges import STEPS
from edgekiln.quantizer.weights import MOST_WEIGHT

_DEGREES = (1.0, 0.75, 0.5, 0.25)
_ZEROS = np.linspace(0, 1, 65).clip(1e-9, 1 - 1e-9)[:, None]
_HEADROOM = 1.25
_DOUBT = 0.9  # Which quantile of the channels' disagreements stands for them all.
_MOST_GAIN = 64
_WORTHWHILE = 0.7  # A gain may cost a multiply, so it must cut the noise to this.
_COMPENSATED = 0.5  # Roughly what is left of the weights' noise after careful rounding.
_TINY = 1e-30
MOST_IMBALANCE = 8
"""Between the ranges of tensors that share a scale."""


@dataclass(frozen=True)
class _Reader:
    """What the noise of a layer depends on. Arrays are `[groups, outputs, inputs]`."""

    channels: Array
    energy: Array
    peak: Array
    taps: int

    @staticmethod
    def of(layer: Layer, numbers: Array) -> "_Reader":
        groups, _, inputs, taps = (matrix := layer.matrix).shape
        channels = np.resize(numbers, (groups, 1, inputs))
        return _Reader(channels, np.square(matrix, dtype=float).sum(3), abs(matrix).max(3), taps)

    def noise(self, gains: Array, step: float, variance: Array) -> float:
        """The mean logarithm of each output's noise power."""
        gains, variance = gains[self.channels], variance[self.channels]
        of_inputs = (self.energy * (step / gains) ** 2).sum(2)
        weight_steps = (self.peak / gains).max(2) / MOST_WEIGHT
        of_weights = weight_steps**2 * (variance * gains**2).sum(2) * self.taps
        return float(np.log(of_inputs + _COMPENSATED * of_weights + _TINY).mean())


def choose_gains(
    group: Group,
    numbers: Mapping[Value, Array],
    statistics: Sequence[ChannelStatistics],
    *,
    by_channel: bool,
) -> dict[Value, Array]:
    """For all of the group's values, or none. Without `by_channel`, only sources are balanced."""
    lo = np.concatenate([x.lo.min(0) for x in statistics])
    hi = np.concatenate([x.hi.max(0) for x in statistics])
    if not (hi > lo).any():
        return {}
    variance = np.concatenate([x.variance for x in statistics])
    readers = [_Reader.of(layer, numbers[layer.input]) for layer in group.readers]
    starts = np.cumsum([0, *(x.lo.shape[1] for x in statistics[:-1])])

    def noise(gains: Array) -> float:
        step = ((hi * gains).max() - (lo * gains).min()) / STEPS
        each = [reader.noise(gains, step, variance) for reader in readers]
        return float(np.mean(each or 2 * np.log(step / gains)))

    gains = _balanced(np.ones_like(lo), hi - lo, starts)
    if by_channel:
        for_inputs = 1 / _extents(statistics, lo, hi)
        for_weights = _even_weights(influence(group, numbers), variance)
        candidates = [for_inputs**d * for_weights ** (1 - d) for d in _DEGREES]
        best = min((_balanced(x, hi - lo, starts) for x in candidates), key=noise)
        if noise(best) < noise(gains) + np.log(_WORTHWHILE):
            gains = best * (hi - lo).max() / ((hi - lo) * best).max()
    if (gains == 1).all():
        return {}
    return {x: gains[found].astype(np.float32) for x, found in numbers.items()}


def _extents(statistics: Sequence[ChannelStatistics], lo: Array, hi: Array) -> Array:
    """The width of range that each channel should have, given that all share a zero point.

    Other data will go further than the samples did. The more their two halves disagree, the more
    room is left, up to what the widest channel of the same tensor has.
    """
    is_live = hi > lo
    widths = np.maximum(hi / (1 - _ZEROS), -lo / _ZEROS)[:, is_live]
    zero = _ZEROS[np.log(widths).sum(1).argmin()]
    extents = []
    for x in statistics:
        halves = np.maximum(x.hi / (1 - zero), -x.lo / zero)
        seen = halves.max(0)
        ratios = seen / (halves.min(0) + _TINY)
        doubt = np.quantile(ratios[seen > 0], _DOUBT) if seen.any() else 1
        widest = seen.max() or widths.max()
        extents.append((seen * doubt * _HEADROOM).clip(widest / _MOST_GAIN, widest))
    return np.concatenate(extents)


def _even_weights(influence: Array, variance: Array) -> Array:
    """The gains that leave the least noise from rounding weights."""
    floored = [np.maximum(x, x.max() / _MOST_GAIN**2) + _TINY for x in (influence, variance)]
    return np.asarray((floored[0] / floored[1]) ** 0.25)


def _balanced(gains: Array, spans: Array, starts: Array) -> Array:
    """Raised for any source that would have only a small part of the range."""
    peaks = np.maximum.reduceat(spans * gains, starts)
    is_small = (peaks > 0) & (peaks * MOST_IMBALANCE < peaks.max())
    raised = np.where(is_small, peaks.max() / (peaks + _TINY) / 2, 1)
    return np.asarray(gains * raised.repeat(np.diff(starts, append=len(gains))))
