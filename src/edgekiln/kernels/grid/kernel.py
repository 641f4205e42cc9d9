"""What all kernels for a GPU have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.ir import Index
from edgekiln.kernels.fusion import Fusion, Held
from edgekiln.kernels.grid.guards import Limit, clamped, only_if
from edgekiln.kernels.grid.site import GridSite
from edgekiln.kernels.memory import Memory
from edgekiln.loops import Value
from edgekiln.loops.grid import Grid
from edgekiln.ops import Cast, Checked, Fused, broadcast_index
from edgekiln.schedule.groups import WAVE
from edgekiln.symbolic import Dim, ceil_div, product, typical

_USUAL_ITEMS = 128
_WAVES_THAT_FILL_A_UNIT = 8


class Place(NamedTuple):
    """Where a vector of the result goes, if the `limits` hold. The index is valid even if not."""

    at: Index
    lanes: int
    limits: Sequence[Limit] = ()


class GridKernel(Fusion, ABC):
    site: GridSite
    grid: Grid

    def __init__(self, site: GridSite, op: Fused, operands: Sequence[Memory], result: Memory):
        super().__init__(site, op, operands, result)
        self.op, self.gpu = op, site.gpu
        self._fetched: Held = {}

    @abstractmethod
    def write(self) -> str:
        """Sets `grid`, writes the code and describes it."""

    @property
    def enough_items(self) -> int:
        """To keep the whole device busy."""
        return self.gpu.units * WAVE * _WAVES_THAT_FILL_A_UNIT

    def launch(self, groups: Dim, items: int) -> Grid:
        self.grid = Grid(self.b, groups, items)
        return self.grid

    def one_for_each(self, counts: Sequence[Dim]) -> tuple[list[Dim], Limit]:
        """Launch an item for each index below `counts`. Gives its index, and whether it has one."""
        total, items = product(counts), min(_USUAL_ITEMS, self.gpu.most_items)
        while items > WAVE and typical(total) < items * self.gpu.units:
            items //= 2
        grid = self.launch(ceil_div(total, items), items)
        number = self.b.named(grid.group * items + grid.item)
        return grid.split(clamped(self.b, number, total), counts), (number, total)

    def fetch(self, places: Sequence[Place]) -> None:
        """Start the epilogue's loads, so that they arrive while the anchor is computed."""
        read = {x for node in self.op.body.nodes if node is not self.anchor for x in node.inputs}
        for value, memory in self.memories.items():
            for index, lanes, _ in places if value in read else ():
                if (
                    key := (value, broadcast_index(index, value.shape), lanes)
                ) not in self._fetched:
                    self._fetched[key] = memory.load(key[1], lanes)

    def deliver(self, places: Sequence[Place], vectors: Sequence[Value]) -> None:
        """Take the anchor's vectors through the pointwise ops, and store them.

        No load can pass a store, so those come last, unless an idle item could fail a check.
        """
        if any(isinstance(node.op, Checked) for node in self.op.body.nodes):
            for place, vector in zip(places, vectors, strict=True):
                with only_if(self.b, *place.limits):
                    self.result.store(place.at, self._finished(place, vector, {}))
            return
        held = dict(self._fetched)
        results = [self._finished(*pair, held) for pair in zip(places, vectors, strict=True)]
        for place, result in zip(places, results, strict=True):
            with only_if(self.b, *place.limits):
                self.result.store(place.at, result)

    def _finished(self, place: Place, vector: Value, held: Held) -> Value:
        """The sums of a layer of halves are f32, and reach its epilogue unrounded."""
        own = self.anchor.result
        known = {own: vector.convert(own.dtype)}
        for node in self.op.body.nodes:
            if node.op == Cast(DType.f32) and node.inputs == (own,):
                known[node.result] = vector.convert(DType.f32)
        return self._computed(self.output, [place.at], place.lanes, known, held)
