"""The passes over the samples. What each keeps has a size that the model alone decides."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.ir import Value
from edgekiln.quantizer.channels import ChannelStatistics
from edgekiln.quantizer.histograms import Histogram
from edgekiln.quantizer.layers import Layer, name_of
from edgekiln.quantizer.moments import Moments
from edgekiln.quantizer.placement import Group
from edgekiln.quantizer.ranges import Range
from edgekiln.quantizer.running import Probe
from edgekiln.quantizer.samples import Spool
from edgekiln.quantizer.settings import Settings

_PATCHES = 8192  # For each layer, over all samples.


class Usage(NamedTuple):
    """How the calibration data used a tensor's range."""

    lo: float
    hi: float
    span: float
    """A sample's mean distance from least to greatest value."""
    clipped: float
    """The share of values outside the range, among all the tensors that share it."""


def measure_channels(
    probe: Probe, spool: Spool, axes: Mapping[Value, int]
) -> dict[Value, ChannelStatistics]:
    found = {x: ChannelStatistics(x.type, axis) for x, axis in axes.items()}
    for number, sample in enumerate(spool.during("Measuring channels")):
        for x, array in probe(sample).items():
            _ends(x, array, number)
            found[x].add(array, half=2 * number // len(spool))
    return found


def measure_ranges(
    probe: Probe, spool: Spool, groups: Sequence[Group], settings: Settings
) -> tuple[dict[Value, Range], dict[Value, Usage]]:
    """The range of each of the groups' values, and the usage of each source."""
    histograms = {group: Histogram() for group in groups}
    seen = {x: (math.inf, -math.inf, 0.0) for group in groups for x in group.sources}
    for number, sample in enumerate(spool.during("Measuring ranges")):
        arrays = probe(sample)
        for group, histogram in histograms.items():
            for x in group.sources:
                lo, hi = _ends(x, arrays[x], number)
                histogram.add(arrays[x], lo, hi)
                least, most, span = seen[x]
                seen[x] = min(least, lo), max(most, hi), span + (hi - lo) / len(spool)
    ranges, usage = dict[Value, Range](), dict[Value, Usage]()
    for group, histogram in histograms.items():
        chosen = histogram.range(settings)
        ranges |= dict.fromkeys(group.values, chosen)
        usage |= {x: Usage(*seen[x], histogram.clipped(chosen)) for x in group.sources}
    return ranges, usage


def measure_moments(
    probe: Probe, spool: Spool, layers: Sequence[Layer], ranges: Mapping[Value, Range]
) -> dict[Layer, Moments]:
    found = {layer: Moments(layer, ranges[layer.input]) for layer in layers}
    random, count = np.random.default_rng(0), -(-_PATCHES // len(spool))
    for sample in spool.during("Measuring layers"):
        arrays = probe(sample)
        for layer, moments in found.items():
            moments.add(arrays[layer.input], count, random)
    return found


def _ends(value: Value, array: Array, number: int) -> tuple[float, float]:
    lo, hi = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
    if not math.isfinite(hi - lo):
        raise InputError(
            f"calibration sample {number + 1} makes the float model compute NaN or infinity "
            f"in {name_of(value)!r}"
        )
    return lo, hi
