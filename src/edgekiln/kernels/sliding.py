"""Depthwise convolution and pooling: windows that keep each channel to itself.

Vectors run along channels. A tile is a few neighbouring pixels, and each input vector is loaded
once for all the windows of the tile that cover it.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from edgekiln.kernels.columns import ColumnTile, column_tiles
from edgekiln.kernels.kernel import Box, FusedKernel, sweep
from edgekiln.kernels.memory import lane
from edgekiln.kernels.pointwise import FUNCTIONS
from edgekiln.loops import Value
from edgekiln.ops import REDUCERS, Pool, Sliding, identity
from edgekiln.schedule.layouts import CHANNEL_LAST
from edgekiln.symbolic import Dim, ceil_div, upper

_MOST_UNROLLED_TAPS = 7
_MOST_PIXELS = 10


class SlidingKernel(FusedKernel):
    start: float
    """What a window holds before its first tap."""

    @abstractmethod
    def weight(self, row: Dim, column: Dim, channel: Dim, lanes: int) -> Value | None: ...

    @abstractmethod
    def combine(self, total: Value, x: Value, weight: Value | None) -> Value: ...

    def prepare(self) -> None:
        op, target = self.anchor.op, self.site.target
        assert isinstance(op, Sliding)
        self.rows, self.columns = op.windows
        self.source = self.memory(self.anchor.inputs[0], CHANNEL_LAST)
        self.dtype = self.anchor.result.dtype
        self.lanes = target.lanes(self.dtype)
        self.multiplier = upper(self.shape[1]) // upper(self.source.view.shape[1])
        most = min(_MOST_PIXELS, target.registers - min(self.columns.size, _MOST_UNROLLED_TAPS) - 3)
        width = upper(self.shape[3])
        self.pixels = upper(ceil_div(width, ceil_div(width, most)))
        is_a_line = self.shape[2] == 1
        granule = self.pixels if is_a_line else 1
        taps = self.rows.size * self.columns.size
        self.share_out([0, 3 if is_a_line else 2], self.lanes, taps * 0.6, granule)

    def compute(self, box: Box) -> None:
        extent = self.source.view.shape[3]
        for image, _, y, _ in sweep(self.b, box, [0, 2]):
            for tile in column_tiles(self.b, box[3], self.columns, extent, self.pixels):
                for channel, lanes in self.b.tiles(box[1], self.lanes):
                    self._tile(image, channel, lanes, y, tile)

    def _tile(self, image: Dim, channel: Dim, lanes: int, y: Dim, tile: ColumnTile) -> None:
        b, channels = self.b, channel + lane(lanes)
        totals = [b.variable(b.literal(self.start, self.dtype, lanes)) for _ in range(tile.width)]
        for row in b.loop(*self.rows.taps_inside(y, self.source.view.shape[2])):
            for taps in self._tap_groups(tile):
                weights = {tap: self.weight(row, tap, channel, lanes) for tap in taps}
                readers = defaultdict(list)
                for i in range(tile.width):
                    for tap in (tap for tap, pixels in taps.items() if i in pixels):
                        readers[self.columns.source(tile.start + i, tap)].append((i, tap))
                for column, uses in readers.items():
                    index = image, channels // self.multiplier, self.rows.source(y, row), column
                    x = self.source.load(index, lanes).convert(self.dtype)
                    for i, tap in uses:
                        totals[i].set(self.combine(totals[i], x, weights[tap]))
        for i, total in enumerate(totals):
            self.finish((image, channels, y, tile.start + i), total)

    def _tap_groups(self, tile: ColumnTile) -> Iterator[dict[Dim, tuple[int, ...]]]:
        """The taps of a window's row that are emitted together, each with the pixels it serves."""
        is_fixed = all(isinstance(segment.taps.length, int) for segment in tile.segments)
        if is_fixed and self.columns.size <= _MOST_UNROLLED_TAPS:
            yield {
                taps.start + i: pixels
                for taps, pixels in tile.segments
                for i in range(upper(taps.length))
            }
            return
        for taps, pixels in tile.segments:
            for start, count in self.b.tiles(taps, 4):
                yield {start + i: pixels for i in range(count)}


class DepthwiseKernel(SlidingKernel):
    start = 0

    def prepare(self) -> None:
        super().prepare()
        self.description = f"depthwise {self.rows.size}×{self.columns.size}"
        weights = self.anchor.inputs[1]
        self.is_packed = weights.constant is not None
        if weights.constant is None:
            self.weights = self.memory(weights)
            return
        # [vector][row][column][lane], so that a tile reads its weights in one run.
        data = weights.constant[:, 0].astype(self.dtype.numpy)
        data = np.pad(data, [(0, -len(data) % self.lanes), (0, 0), (0, 0)])
        self.packed = self.site.constant(
            data.reshape(-1, self.lanes, *data.shape[1:]).transpose(0, 2, 3, 1)
        )

    def weight(self, row: Dim, column: Dim, channel: Dim, lanes: int) -> Value:
        if not self.is_packed:
            index = channel + lane(lanes), 0, row, column
            return self.weights.load(index, lanes).convert(self.dtype)
        tap = (channel // self.lanes * self.rows.size + row) * self.columns.size + column
        return self.b.load(self.packed, tap * self.lanes, self.dtype, self.lanes).shuffle(
            range(lanes)
        )

    def combine(self, total: Value, x: Value, weight: Value | None) -> Value:
        assert weight is not None
        return x.fma(weight, total)


class PoolKernel(SlidingKernel):
    def prepare(self) -> None:
        super().prepare()
        op = self.anchor.op
        assert isinstance(op, Pool)
        self.start = identity(op.kind, self.dtype)
        self.function = FUNCTIONS[REDUCERS[op.kind]]
        self.description = f"{op.kind} pool {self.rows.size}×{self.columns.size}"

    def weight(self, row: Dim, column: Dim, channel: Dim, lanes: int) -> None:
        return None

    def combine(self, total: Value, x: Value, weight: Value | None) -> Value:
        return self.function(total, x)
