"""The generic route: any pointwise expression over any views, which includes every copy."""

from collections.abc import Sequence

from edgekiln.ir import Index
from edgekiln.kernels.kernel import Box, FusedKernel, sweep
from edgekiln.kernels.memory import lane
from edgekiln.loops import Span
from edgekiln.ops import Map, broadcast_index, unflatten, with_axis
from edgekiln.symbolic import Dim, Symbol, product, slope, upper


class MapKernel(FusedKernel):
    """Walks the result in its memory order, in vectors that may span its innermost axes."""

    def prepare(self) -> None:
        self.axes = [axis for axis in self.result.view.layout if self.shape[axis] != 1]
        memories = [*self.memories.values(), self.result]
        self.views = [memory.view for memory in memories]
        widest = max([4, *(view.dtype.size for view in self.views)])
        self.lanes = max(1, self.site.target.vector_bytes // widest)
        self.share_out(self.axes, self.lanes, len(self.views))
        is_copy = self.output.op == Map("copy") and not self.output.operands[0].operands
        self.description = "copy" if is_copy else "map"

    def compute(self, box: Box) -> None:
        run = self._run(box)
        extents = tuple(self.shape[axis] for axis in run)
        span = box[run[0]].scaled(product(extents[1:])) if run else Span(0, 1)
        for outer in sweep(self.b, box, self.axes[: len(self.axes) - len(run)]):
            for start, lanes in self.b.tiles(span, self.lanes):
                index = self._index(outer, run, start + lane(lanes))
                self.result.store(index, self.read(self.output, index, lanes))

    def _run(self, box: Box) -> list[int]:
        """The innermost axes that are best walked as one."""
        run = self.axes[-1:]
        while len(run) < len(self.axes) and box[run[0]] == Span(0, self.shape[run[0]]):
            longer = self.axes[-len(run) - 1 :]
            inner = product(self.shape[axis] for axis in run)
            # Short rows that divide a vector give each lane a fixed offset, whatever the views.
            packs = isinstance(inner, int) and 2 * inner < self.lanes and self.lanes % inner == 0
            if not (packs or self._is_regular(longer)):
                break
            run = longer
        return run

    def _is_regular(self, run: Sequence[int]) -> bool:
        """Whether every view moves by a steady step along the joined axes."""
        position = Symbol(".position", 0, upper(product(self.shape[axis] for axis in run)) - 1)
        index = self._index((0,) * len(self.shape), run, position.dim)
        addresses = (view.at(broadcast_index(index, view.shape)) for view in self.views)
        return all(slope(address, position) is not None for address in addresses)

    def _index(self, outer: Index, run: Sequence[int], position: Dim) -> Index:
        parts = unflatten(position, tuple(self.shape[axis] for axis in run))
        for axis, i in zip(run, parts, strict=True):
            outer = with_axis(outer, axis, i)
        return outer
