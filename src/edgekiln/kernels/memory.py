"""Vector loads and stores through a view.

An index names a whole vector by using `lane(n)` in place of each lane's number. How the address
then depends on the lane decides what is emitted: one access, a splat, or shuffled pieces.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from edgekiln.ir import Index
from edgekiln.loops import Value
from edgekiln.schedule import View
from edgekiln.symbolic import Dim, Symbol, slope, substitute


@cache
def _lane_symbol(lanes: int) -> Symbol:
    return Symbol(".lane", 0, lanes - 1)


def lane(lanes: int) -> Dim:
    """The number of a lane within a vector of `lanes`."""
    return _lane_symbol(lanes).dim if lanes > 1 else 0


@dataclass(frozen=True)
class Memory:
    """A view whose offsets count from `pointer`."""

    view: View
    pointer: Value
    source: int
    """Tells the pointers of one kernel apart: an argument's position, or below 0 for scratch."""

    @property
    def signature(self) -> Hashable:
        return self.source, self.view.address

    def load(self, index: Index, lanes: int = 1) -> Value:
        first, offsets = self._addresses(index, lanes)
        gathered: Value | None = None
        for start, width in _windows(offsets, lanes):
            piece = self.pointer.builder.load(self.pointer, first + start, self.view.dtype, width)
            places = [_place(offset - start, width) for offset in offsets]
            if gathered is None:
                gathered = piece.shuffle([place or 0 for place in places])
            else:
                picks = [i if place is None else lanes + place for i, place in enumerate(places)]
                gathered = gathered.shuffle(picks, piece)
        assert gathered is not None
        return gathered

    def store(self, index: Index, value: Value) -> None:
        first, offsets = self._addresses(index, value.lanes)
        start = 0
        for stop in range(1, value.lanes + 1):
            if stop == value.lanes or offsets[stop] != offsets[stop - 1] + 1:
                run = value.shuffle(range(start, stop))
                value.builder.store(self.pointer, first + offsets[start], run)
                start = stop

    def _addresses(self, index: Index, lanes: int) -> tuple[Dim, Sequence[Dim]]:
        """The first lane's address, and each lane's offset from it."""
        address, unknown = self.view.at(index), _lane_symbol(lanes)
        if lanes == 1:
            return address, [0]
        if (step := slope(address, unknown)) is not None:
            return address - unknown.dim * step, [step * i for i in range(lanes)]
        addresses = [substitute(address, {unknown: i}) for i in range(lanes)]
        return addresses[0], [address - addresses[0] for address in addresses]


def _place(offset: Dim, width: int) -> int | None:
    return offset if isinstance(offset, int) and 0 <= offset < width else None


def _windows(offsets: Sequence[Dim], most: int) -> Iterator[tuple[Dim, int]]:
    """Contiguous reads that cover the offsets. None goes outside the lowest and the highest."""
    fixed = sorted({offset for offset in offsets if isinstance(offset, int)})
    yield from ((offset, 1) for offset in dict.fromkeys(offsets) if not isinstance(offset, int))
    lowest, highest = fixed[0], fixed[-1]
    while fixed:
        near = [offset for offset in fixed if offset < fixed[0] + most]
        # Whole powers of two load in one instruction on every target.
        width = min(1 << (near[-1] - near[0]).bit_length(), highest - lowest + 1)
        yield min(near[0], highest - width + 1), width
        fixed = fixed[len(near) :]
