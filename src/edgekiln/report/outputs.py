"""The error of each output. One figure would hide the loss of scores that sit beside boxes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Graph, Value
from edgekiln.ops import Concat, Reindex
from edgekiln.quantizer.noise import Noise
from edgekiln.quantizer.settings import Progress, Run, Sample
from edgekiln.report.findings import Output

_JOINED_RATIO = 4
"""Tensors that were joined are judged apart if their magnitudes differ by so much."""
_GAP_RATIO = 16
"""An axis is also cut where everything on one side exceeds the other by so much."""
_LONGEST_AXIS = 1 << 16
_MOST_PARTS = 8


def output_errors(
    graph: Graph, exact: Run, quantized: Run, samples: Iterable[Sample], progress: Progress
) -> list[Output]:
    """`graph` is the float model at the first sample's shapes."""
    tallies = {name: _Tally(value) for name, value in graph.outputs.items()}
    for done, sample in enumerate(samples, 1):
        got = quantized(sample)
        for name, expected in exact(sample).items():
            tallies[name].add(got[name], expected)
        progress("Comparing outputs", done, None)
    return [Output(name, *part) for name, tally in tallies.items() for part in tally.parts()]


@dataclass
class _Profile:
    """Sums for each position along one axis."""

    errors: Array
    signals: Array
    count: int = 0

    def rms(self, start: int, stop: int) -> float:
        return math.sqrt(self.signals[start:stop].mean() / max(self.count, 1))

    def error(self, start: int, stop: int) -> float:
        return Noise(self.errors[start:stop].sum(), self.signals[start:stop].sum()).relative

    def spans(self, joints: set[int]) -> list[tuple[int, int]]:
        """The runs of positions whose magnitudes are alike."""
        edges = [0, *sorted(joints | self._gaps()), len(self.signals)]
        spans = [(0, edges[1])]
        for start, stop in pairwise(edges[1:]):
            low, high = sorted((self.rms(*spans[-1]), self.rms(start, stop)))
            is_alike = high <= _JOINED_RATIO * low
            spans.append((spans.pop()[0] if is_alike else start, stop))
        return spans

    def _gaps(self) -> set[int]:
        ends = self.signals, self.signals[::-1]
        least, most = ([f.accumulate(x)[:-1] for x in ends] for f in (np.minimum, np.maximum))
        falls = least[0] > _GAP_RATIO**2 * most[1][::-1]
        rises = least[1][::-1] > _GAP_RATIO**2 * most[0]
        return set((np.flatnonzero(falls | rises) + 1).tolist())


class _Tally:
    def __init__(self, value: Value) -> None:
        self._value, self._whole, self._size = value, Noise(), 0
        is_divisible = value.dtype.is_float and value.type.is_static
        self._profiles = {
            axis: _Profile(np.zeros(size), np.zeros(size))
            for axis, size in enumerate(value.type.static_shape if is_divisible else ())
            if 1 < size <= _LONGEST_AXIS
        }

    def add(self, got: Array, expected: Array) -> None:
        self._whole.add(got, expected)
        self._size += expected.size
        for axis, profile in list(self._profiles.items()):
            if expected.shape[axis] != len(profile.signals):  # An open dimension.
                del self._profiles[axis]
                continue
            others = tuple(other for other in range(expected.ndim) if other != axis)
            pair = (
                np.where(np.isfinite(expected), x, 0).astype(np.float64) for x in (got, expected)
            )
            ours, theirs = pair
            profile.errors += np.square(ours - theirs).sum(others)
            profile.signals += np.square(theirs).sum(others)
            profile.count += expected.size // len(profile.signals)

    def parts(self) -> list[tuple[str, float, float]]:
        """Along the axis on which magnitudes differ most."""
        best = [("", math.sqrt(self._whole.signal / max(self._size, 1)), self._whole.relative)]
        sources, widest = _sources(self._value, {}) if self._profiles else np.empty(0), 1.0
        for axis, profile in self._profiles.items():
            changes = np.moveaxis(np.diff(sources, axis=axis) != 0, axis, 0)
            joints = np.flatnonzero(changes.reshape(len(changes), -1).any(1)) + 1
            spans = profile.spans(set(joints.tolist()))
            sizes = [profile.rms(*span) for span in spans]
            spread = max(sizes) / max(min(sizes), 1e-30)
            if len(spans) <= _MOST_PARTS and spread > widest:
                widest = spread
                best = [
                    (f"[{':, ' * axis}{start}:{stop}]", size, profile.error(start, stop))
                    for (start, stop), size in zip(spans, sizes, strict=True)
                ]
        return best


def _sources(value: Value, known: dict[Value, Array]) -> Array:
    """For each element, a number for the tensor that it was copied from."""
    if value not in known:
        moves = isinstance(value.op, Concat | Reindex)
        if value.op and moves and all(x.type.is_static for x in value.operands):
            found = value.op.reference(*(_sources(x, known) for x in value.operands))
            known[value] = np.asarray(found)
        else:
            known[value] = np.broadcast_to(np.int32(len(known)), value.type.static_shape)
    return known[value]
