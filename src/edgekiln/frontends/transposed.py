"""Transposed convolution, as ordinary convolutions that multiply no stuffed zeros.

Along an axis, input `i` and tap `t` add to the uncropped position `i * stride + t * dilation`.
Write that as `q * stride + phase`. The positions of one phase hear only from the taps with
`t * dilation ≡ phase (mod stride)`, and these form a stride-1 convolution over `q`. So each phase
is computed apart, and then the phases are interleaved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import gcd
from typing import NamedTuple

from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.windows import POINT, as_map, by_layers, convolve, spread
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.ops.matmul import accumulator_type
from edgekiln.symbolic import Dim, ceil_div, upper


class _Phase(NamedTuple):
    """The convolution that gives one phase of one axis."""

    taps: range
    """Which of the kernel's taps it uses, last first."""
    window: Window
    skipped: int
    """How many of its first results are cropped away."""


@dataclass(frozen=True)
class _Axis:
    window: Window
    extent: Dim

    @property
    def length(self) -> Dim:
        return uncropped_length(self.window, self.extent) - self.window.before - self.window.after

    @property
    def first(self) -> int:
        """The least `q` that survives the crop."""
        return self.window.before // self.window.stride

    @property
    def count(self) -> Dim:
        """How many values of `q` survive the crop."""
        return ceil_div(self.window.before + self.length, self.window.stride) - self.first

    def phase(self, phase: int) -> _Phase | None:
        """None if no tap reaches the phase."""
        size, stride, dilation = self.window[:3]
        taps = [tap for tap in range(size) if tap * dilation % stride == phase]
        if not taps:
            return None
        # Position q reads the inputs from q - longest to q - shortest.
        shortest, longest = taps[0] * dilation // stride, taps[-1] * dilation // stride
        before = longest - self.first
        after = fixed(self.first + self.count - shortest - self.extent, "the crop")
        common = gcd(stride, dilation)
        return _Phase(
            range(taps[-1], -1, -stride // common),
            Window(len(taps), 1, dilation // common, max(before, 0), max(after, 0)),
            skipped=max(-before, 0),
        )

    @property
    def phases(self) -> list[_Phase | None]:
        return [self.phase(phase) for phase in range(self.window.stride)]


def uncropped_length(window: Window, extent: Dim) -> Dim:
    return (extent - 1) * window.stride + window.reach


def convolve_transposed(
    x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int
) -> Tensor:
    """`x` has its channels first, and `weights` are `[inputs, outputs / groups, *size]`.

    Each window's `before` and `after` are cropped from the result. Negative ones extend it.
    """
    first, *rest = windows
    if not rest:
        return _over_map(as_map(x), as_map(weights), [POINT, first], groups).squeeze([2])
    if len(rest) == 1:
        return _over_map(x, weights, windows, groups)

    def term(tap: int) -> Tensor:
        kernel = weights.slice(2, tap, 1).squeeze([2])
        layers = by_layers(x, lambda y: convolve_transposed(y, kernel, rest, groups))
        return spread(layers, 2, first, tap, _Axis(first, x.shape[2]).length)

    return reduce(Tensor.__add__, map(term, range(first.size)))


def _over_map(x: Tensor, weights: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    rows, columns = axes = [_Axis(*pair) for pair in zip(windows, x.shape[2:], strict=True)]
    require(all(upper(axis.length) >= 1 for axis in axes), "the padding leaves no result")
    weights = _outputs_first(weights, groups)
    plane = (x.shape[0], weights.shape[0], rows.count, columns.count)

    def kernel(phases: Sequence[_Phase]) -> Tensor:
        chosen = weights
        for axis, (taps, _, _) in enumerate(phases, 2):
            chosen = chosen.slice(axis, taps.start, len(taps), taps.step)
        return chosen

    def run(kernel: Tensor, phases: Sequence[_Phase]) -> Tensor:
        y = convolve(x, kernel, [phase.window for phase in phases], groups)
        return y.slice(2, phases[0].skipped, rows.count).slice(3, phases[1].skipped, columns.count)

    grid = [(r, c) if r and c else () for r, c in product(rows.phases, columns.phases)]
    geometries = {tuple((phase.window, phase.skipped) for phase in pair) for pair in grid}
    if groups == 1 and len(geometries) == 1:
        planes = run(concat([kernel(pair) for pair in grid], 0), grid[0])
    else:
        zeros = x.scalar(0).cast(accumulator_type(x.type, weights.type)).broadcast(plane)
        planes = concat([run(kernel(pair), pair) if pair else zeros for pair in grid], 1)
    return _interleave(planes, rows, columns)


def _outputs_first(weights: Tensor, groups: int) -> Tensor:
    """The same weights in the layout of an ordinary convolution."""
    inputs, outputs, *size = weights.shape
    require(inputs % groups == 0, f"weights {weights.type} do not split into {groups} groups")
    grouped = weights.reshape(groups, inputs // groups, outputs, *size)
    return grouped.transpose(0, 2, 1, 3, 4).reshape(groups * outputs, inputs // groups, *size)


def _interleave(planes: Tensor, rows: _Axis, columns: _Axis) -> Tensor:
    """Spread channels ordered (row phase, column phase, channel) over the map, and crop it."""
    batch, depth, height, width = planes.shape
    down, across = rows.window.stride, columns.window.stride
    channels = depth // (down * across)
    y = planes
    if down * across > 1:
        y = y.reshape(batch, down, across, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
        y = y.reshape(batch, channels, height * down, width * across)
    y = y.slice(2, rows.window.before % down, rows.length)
    return y.slice(3, columns.window.before % across, columns.length)
