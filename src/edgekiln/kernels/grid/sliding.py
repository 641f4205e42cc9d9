"""Depthwise convolution and pooling. An item has a vector of channels, for a few pixels in line."""

from abc import abstractmethod
from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.kernels.grid.guards import Padded, clamped, on_data
from edgekiln.kernels.grid.kernel import GridKernel, Place
from edgekiln.kernels.memory import lane
from edgekiln.kernels.pointwise import FUNCTIONS
from edgekiln.loops import Value
from edgekiln.loops.grid import factor_of
from edgekiln.ops import REDUCERS, Pool, Sliding, identity
from edgekiln.schedule.layouts import CHANNEL_LAST
from edgekiln.symbolic import Dim, ceil_div, product, typical, upper

_MOST_UNROLLED_TAPS = 7


class _Tile(NamedTuple):
    pixels: int
    lanes: int

    def __str__(self) -> str:
        return f"tile {self.pixels}×{self.lanes}"


class _SlidingKernel(GridKernel):
    def slide(self, op: Sliding, start: float) -> _Tile:
        """`start` is what a window holds before its first tap, and what padding is taken for."""
        b, (rows, columns) = self.b, op.windows
        memory = self.memory(self.anchor.inputs[0], CHANNEL_LAST)
        source, (_, depth, height, width) = Padded(self.site, memory, 1, start), memory.view.shape
        multiplier = upper(self.shape[1]) // upper(depth)
        most = self.target.lanes(memory.view.dtype) if source.is_dense and multiplier == 1 else 1
        pixels, lanes = tile = self._tile(op, gcd(most, factor_of(depth)), memory.view.dtype)

        images, channels, down, across = self.shape
        counts = images, down, ceil_div(across, pixels), channels // lanes
        (image, y, x, vector), has_work = self.one_for_each(counts)
        x, channel = x * pixels, vector * lanes
        places = [
            Place(
                (image, channel + lane(lanes), y, clamped(b, x + i, across)),
                lanes,
                (has_work, (x + i, across)),
            )
            for i in range(pixels)
        ]
        dtype = DType.f32 if memory.view.dtype.is_float else memory.view.dtype
        totals = [b.variable(b.literal(start, dtype, lanes)) for _ in places]
        self.fetch(places)
        for row, taps in self._taps(op, tile, memory.view.dtype):
            source_y, seen = rows.source(y, row), dict[Dim, Value]()
            for tap in taps:
                weight = self.weight(channel + lane(lanes), lanes, row, tap)
                for i, total in enumerate(totals):
                    if (source_x := columns.source(x + i, tap)) not in seen:
                        limits = on_data(rows, source_y, height) + on_data(columns, source_x, width)
                        limits += [(source_x, width)] * (pixels > 1 and not columns.after)
                        at = image, channel // multiplier, source_y, source_x
                        seen[source_x] = source.load(at, lanes, *limits).convert(dtype)
                    total.set(self.combine(total, seen[source_x], weight))
        self.deliver(places, totals)
        return tile

    def weight(self, channels: Dim, lanes: int, row: Dim, column: Dim) -> Value | None:
        return None

    @abstractmethod
    def combine(self, total: Value, x: Value, weight: Value | None) -> Value: ...

    def _tile(self, op: Sliding, most_lanes: int, dtype: DType) -> _Tile:
        """The largest that leaves items enough for the device, since it shares the most loads."""
        results, enough = typical(product(self.shape)), self.enough_items
        widths = [lanes for lanes in (8, 4, 2, 1) if most_lanes // 4 <= lanes <= most_lanes]
        lengths = [n for n in (4, 2, 1) if n == 1 or 2 * n <= typical(self.shape[3])]
        tiles = [_Tile(pixels, lanes) for pixels in lengths for lanes in widths]
        tiles = [t for t in tiles if 4 * t.pixels * t.lanes <= self.gpu.registers]

        def rank(tile: _Tile) -> tuple[int, ...]:
            size = tile.pixels * tile.lanes
            return (0, -size, tile.pixels) if results >= size * enough else (1, size)

        shape = "×".join(str(typical(dim)) for dim in self.shape)
        window = f"{op.size[0]}×{op.size[1]} {op.mnemonic} of stride {op.strides[1]}"
        return self.site.choices.pick(
            f"items of {window} to {dtype} {shape}", sorted(tiles, key=rank)
        )

    def _taps(self, op: Sliding, tile: _Tile, dtype: DType) -> Iterator[tuple[Dim, list[Dim]]]:
        """Loops over a window, giving a row and the columns that are emitted together."""
        b, (rows, columns) = self.b, op.windows
        if columns.size > _MOST_UNROLLED_TAPS:
            yield from ((y, [x]) for y in b.loop(0, rows.size) for x in b.loop(0, columns.size))
            return
        vectors = rows.size * (2 * columns.size + (tile.pixels - 1) * columns.stride)
        fits = vectors * tile.lanes * dtype.size <= 3 * self.gpu.registers
        is_unrolled = fits and rows.size <= _MOST_UNROLLED_TAPS and not self.gpu.is_emulated
        for row in range(rows.size) if is_unrolled else b.loop(0, rows.size):
            yield row, list(range(columns.size))


class DepthwiseKernel(_SlidingKernel):
    def write(self) -> str:
        op = self.anchor.op
        assert isinstance(op, Sliding)
        self._weights = self.memory(self.anchor.inputs[1], (1, 2, 3, 0))
        return f"depthwise {op.size[0]}×{op.size[1]}, {self.slide(op, 0)}"

    def weight(self, channels: Dim, lanes: int, row: Dim, column: Dim) -> Value:
        return self._weights.load((channels, 0, row, column), lanes).convert(DType.f32)

    def combine(self, total: Value, x: Value, weight: Value | None) -> Value:
        assert weight is not None
        return x.fma(weight, total)


class PoolKernel(_SlidingKernel):
    def write(self) -> str:
        op = self.anchor.op
        assert isinstance(op, Pool)
        self._function = FUNCTIONS[REDUCERS[op.kind]]
        tile = self.slide(op, identity(op.kind, self.anchor.result.dtype))
        return f"{op.kind} pool {op.size[0]}×{op.size[1]}, {tile}"

    def combine(self, total: Value, x: Value, weight: Value | None) -> Value:
        return self._function(total, x)
