"""Ranges of indices."""

from __future__ import annotations

from dataclasses import dataclass

from edgekiln.symbolic import Dim, minimum, upper


@dataclass(frozen=True)
class Span:
    """The indices from `start` up to `stop`.

    `lengths` lists every length that it can have at run time, if those are known. A tiled loop
    then emits one exact tile for each possible remainder, where it otherwise needs several.
    """

    start: Dim
    stop: Dim
    lengths: frozenset[int] | None = None
    limit: int | None = None
    """A bound on the length, where one is known that its expression does not show."""

    def __post_init__(self) -> None:
        if isinstance(self.length, int):
            object.__setattr__(self, "lengths", frozenset({max(self.length, 0)}))

    @property
    def length(self) -> Dim:
        return self.stop - self.start

    @property
    def longest(self) -> int:
        return max(self.lengths) if self.lengths else self.limit or upper(self.length)

    @staticmethod
    def chunk(number: Dim, size: int, extent: Dim) -> Span:
        """One of the pieces that `0..extent` is cut into. The last may be short."""
        if size >= upper(extent):
            return Span(0, extent)
        start = number * size
        if not isinstance(extent, int):
            return Span(start, start + minimum(size, extent - start))
        stop = start + (minimum(size, extent - start) if extent % size else size)
        return Span(start, stop, frozenset({size, extent % size or size}))

    def scaled(self, factor: Dim, offset: Dim = 0) -> Span:
        """The same range after each index has become `factor` of them, moved on by `offset`."""
        lengths = None
        if self.lengths and isinstance(factor, int):
            lengths = frozenset(length * factor for length in self.lengths)
        return Span(self.start * factor + offset, self.stop * factor + offset, lengths)
