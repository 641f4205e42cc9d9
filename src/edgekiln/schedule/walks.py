"""Plans a depthwise layer's walk along a row, in which each input is prepared only once.

At each *time* the walk forms a few operands from the columns there. Each is multiplied into all
the unfinished sums whose windows cover it, and then the oldest sum is complete.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from edgekiln.ops import Window
from edgekiln.symbolic import upper

_MOST_BANDS = 5
_MOST_LAG = 4

Place = tuple[int, int]
"""A row and a column."""


class Step(NamedTuple):
    """One instruction of each sum."""

    taps: tuple[Place, ...]
    """Up to k of them. Any beyond the window's last column have a weight of zero."""
    operand: tuple[Place, ...]
    """Their rows of the window, and their columns counted from the first of the newest window."""
    lag: int
    """How many pixels before the newest its sum is."""


class Band(NamedTuple):
    """Rows of the result whose windows meet the padding alike, and so take the same steps."""

    start: int
    stop: int
    steps: tuple[Step, ...]

    @property
    def lag(self) -> int:
        return max(step.lag for step in self.steps)


def bands_of(rows: Window, columns: Window, height: int, k: int) -> list[Band]:
    """There are none if a walk would need too many registers or too much code."""
    if max(columns.reach - 1, columns.before, columns.after) // columns.stride > _MOST_LAG:
        return []
    bands = []
    positions = range(upper(rows.positions(height)))
    for inside, run in groupby(positions, lambda y: rows.taps_inside(y, height)):
        ys, steps = list(run), _steps(range(*map(upper, inside)), columns, k)
        bands.append(Band(ys[0], ys[-1] + 1, tuple(steps)))
    return bands if len(bands) <= _MOST_BANDS and all(band.steps for band in bands) else []


def inner_times(band: Band, columns: Window, width: int) -> tuple[int, int, int]:
    """The range of times that meet no padding and complete a sum, and then the end of the walk."""
    end = upper(columns.positions(width)) + band.lag
    start = min(max(band.lag, -(-columns.before // columns.stride)), end)
    furthest = max(column for step in band.steps for _, column in step.operand)
    stop = (width - 1 + columns.before - furthest) // columns.stride + 1
    return start, max(start, min(stop, end)), end


def _steps(rows: range, columns: Window, k: int) -> Iterator[Step]:
    """A step takes k rows of one column. Rows that are left over fill it from several columns."""
    for first in range(0, len(rows), k):
        group = rows[first : first + k]
        wide = min(k // len(group), columns.size)
        for column in range(0, columns.size, wide):
            taps = tuple((row, column + i) for i in range(wide) for row in group)
            lag = column * columns.dilation // columns.stride
            operand = tuple((r, c * columns.dilation - lag * columns.stride) for r, c in taps)
            yield Step(taps, operand, lag)
