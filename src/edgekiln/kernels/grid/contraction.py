"""Convolution and matrix product, as one implicit matrix product with a fused epilogue.

Items load their operands straight into registers, and the nearest cache serves what a work-group's
items have in common. On Mali, local memory is that same cache. It is only for adding up slices.
"""

from abc import abstractmethod
from collections.abc import Sequence
from math import gcd, prod

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Index
from edgekiln.kernels.grid.guards import Limit, Padded, clamped, on_data
from edgekiln.kernels.grid.kernel import GridKernel, Place
from edgekiln.kernels.memory import lane
from edgekiln.loops import Span, Value, joined
from edgekiln.loops.grid import factor_of
from edgekiln.ops import Conv, Window, broadcast_index, flatten, unflatten
from edgekiln.schedule.groups import Product, Tiling, ranked_tilings
from edgekiln.schedule.layouts import CHANNEL_LAST
from edgekiln.symbolic import Dim, ceil_div, product, typical, upper

_LONGEST_RUN = 4
_MOST_FETCHED = 16  # Of an item's results, for whose epilogue it loads ahead.


class _ContractionKernel(GridKernel):
    """`matrices` products, each of `rows` and `channels` over a depth of `taps` × `deep`."""

    matrices: Dim
    rows: Dim
    channels: Dim
    taps: int = 1
    deep: Dim
    is_padded: bool = False

    @abstractmethod
    def data_at(self, matrix: Dim, row: Dim, tap: Dim, k: Dim) -> tuple[Index, list[Limit]]: ...

    @abstractmethod
    def weight_at(self, matrix: Dim, tap: Dim, k: Dim, channel: Dim) -> Index: ...

    @abstractmethod
    def result_at(self, matrix: Dim, row: Dim, channel: Dim) -> Index: ...

    @abstractmethod
    def arranged(self, weights: Array, matrix: Dim) -> tuple[Array, Dim]:
        """As [matrix, depth, channel], and which of those is `matrix`'s."""

    def contract(self, data: Padded, channel_axis: int) -> Tiling:
        """`channel_axis` is that of the weights."""
        self._data, weights = data, self.anchor.inputs[1]
        self._depth = self.taps * self.deep
        t = self._tiling = self._choose()
        strips = ceil_div(self.channels, t.width * t.across)
        counts = self.matrices, ceil_div(self.rows, t.height * t.down), strips
        grid = self.launch(product(counts), t.items)
        self._matrix, block, strip = grid.split(grid.group, counts)
        self._slice, down, across = grid.split(grid.item, (t.slices, t.down, t.across))
        self._row = (block * t.down + down) * t.height
        self._channel = (strip * t.across + across) * t.width
        self._steps = ceil_div(self._depth, t.run * t.slices)
        if weights.constant is None:
            self._live = Padded(self.site, self.memory(weights), channel_axis)
        elif weights.constant.size:
            self._pack(weights.constant, upper(strips) * t.across * t.width)

        lanes = gcd(t.width, factor_of(self.channels))
        places = self._places(lanes)
        if len(places) * lanes <= _MOST_FETCHED:
            self.fetch(places)
        starts = range(0, t.width, lanes)
        sums = self._gathered(self._sums())
        self.deliver(places, [x.shuffle(range(i, i + lanes)) for x in sums for i in starts])
        return t

    def _choose(self) -> Tiling:
        dtype = self.anchor.inputs[0].dtype
        run = gcd(_LONGEST_RUN, factor_of(self.deep)) if self._data.is_dense else 1
        sizes = (max(1, typical(x)) for x in (self.matrices, self.rows, self.channels, self._depth))
        matrices, rows, channels, depth = sizes
        p = Product(matrices, rows, channels, depth, dtype.size, run, self.is_padded)
        return self.site.choices.pick(str(p), ranked_tilings(p, self.gpu))

    def _pack(self, weights: Array, width: int) -> None:
        """Neighbouring items load neighbouring vectors. Zeros fill out the last tile and step."""
        t, (arranged, self._own_matrix) = self._tiling, self.arranged(weights, self._matrix)
        count, depth, channels = arranged.shape
        packed = np.zeros((count, upper(self._steps) * t.slices * t.run, width), weights.dtype)
        packed[:, :depth, :channels] = arranged
        self._packed, self._packed_shape = self.site.constant(packed), packed.shape

    def _sums(self) -> Sequence[Value]:
        """Over this item's slice: a vector of channels for each of its rows."""
        b, t = self.b, self._tiling
        rows = [clamped(b, self._row + i, self.rows) for i in range(t.height)]
        sums = [b.variable(b.literal(0, DType.f32, t.width)) for _ in rows]
        for start, count in b.tiles(Span(0, self._steps), t.unrolled):
            depths = [(self._slice * self._steps + start + i) * t.run for i in range(count)]
            # All the loads come first, so that their waits overlap.
            weights = [[self._weights(k + i) for i in range(t.run)] for k in depths]
            data = [self._runs(rows, k) for k in depths]
            for runs, vectors in zip(data, weights, strict=True):
                wide = [run.convert(DType.f32) for run in runs]
                for i, vector in enumerate(x.convert(DType.f32) for x in vectors):
                    for total, run in zip(sums, wide, strict=True):
                        total.set(run.shuffle([i] * t.width).fma(vector, total))
        return sums

    def _weights(self, k: Dim) -> Value:
        width, weights = self._tiling.width, self.anchor.inputs[1]
        if weights.constant is not None:
            offset = flatten((self._own_matrix, k, self._channel), self._packed_shape)
            return self.b.load(self._packed, offset, weights.dtype, width)
        lanes = gcd(width, factor_of(self.channels)) if self._live.is_dense else 1
        tap, within = self._tap_of(k)

        def piece(channel: Dim) -> Value:
            at = self.weight_at(self._matrix, tap, within, channel)
            return self._live.load(at, lanes, (k, self._depth), (channel, self.channels))

        return joined([piece(self._channel + start) for start in range(0, width, lanes)])

    def _runs(self, rows: Sequence[Dim], k: Dim) -> list[Value]:
        tap, within = self._tap_of(k)
        places = (self.data_at(self._matrix, row, tap, within) for row in rows)
        return [self._data.load(at, self._tiling.run, (k, self._depth), *on) for at, on in places]

    def _tap_of(self, k: Dim) -> tuple[Dim, Dim]:
        """And the position within it, which has no name, since that would hide its factors."""
        if self.taps == 1:
            return 0, k
        tap = self.b.named(k // self.deep)
        return tap, k - tap * self.deep

    def _finished_rows(self) -> list[Dim]:
        """Slices share a tile's rows out. This item's last may be past its end."""
        return [self._slice + i for i in range(0, self._tiling.height, self._tiling.slices)]

    def _places(self, lanes: int) -> list[Place]:
        b, t, places = self.b, self._tiling, []
        for number in self._finished_rows():
            row = b.named(self._row + number)
            inside = clamped(b, row, self.rows)
            for channel in (self._channel + start for start in range(0, t.width, lanes)):
                vector = clamped(b, channel // lanes, self.channels // lanes)
                index = self.result_at(self._matrix, inside, vector * lanes + lane(lanes))
                limits = (number, t.height), (row, self.rows), (channel, self.channels)
                places.append(Place(index, lanes, limits))
        return places

    def _gathered(self, sums: Sequence[Value]) -> Sequence[Value]:
        """The rows that this item finishes, summed over all slices."""
        b, t, grid = self.b, self._tiling, self.grid
        if t.slices == 1:
            return sums
        shared, apart = grid.local(t.sums * t.items * DType.f32.size), t.items // t.slices
        lanes = min(t.width, self.target.lanes(DType.f32))
        shape = t.height, t.width // lanes, t.items, lanes
        for number, vector in enumerate(sums):
            for part, start in enumerate(range(0, t.width, lanes)):
                piece = vector.shuffle(range(start, start + lanes))
                b.store(shared, flatten((number, part, grid.item, 0), shape), piece)
        grid.barrier()
        peer = grid.item - self._slice * apart

        def total(number: Dim, part: int) -> Value:
            places = (flatten((number, part, peer + i * apart, 0), shape) for i in range(t.slices))
            first, *others = (b.load(shared, at, DType.f32, lanes) for at in places)
            return sum(others, first)

        numbers = (clamped(b, number, t.height) for number in self._finished_rows())
        return [joined([total(number, part) for part in range(shape[1])]) for number in numbers]


class ConvKernel(_ContractionKernel):
    """A matrix is a group, and a row is a pixel."""

    def write(self) -> str:
        op, (x, weights) = self.anchor.op, self.anchor.inputs
        assert isinstance(op, Conv)
        self._windows, self._size, self._map = op.windows, op.size, x.shape[2:]
        images, channels, *sizes = self.shape
        self._pixels = images, *sizes
        self.matrices, self.rows = op.groups, product(self._pixels)
        self.channels, self.taps, self.deep = channels // op.groups, prod(op.size), weights.shape[1]
        self.is_padded = any(op.before + op.after)
        tiling = self.contract(Padded(self.site, self.memory(x, CHANNEL_LAST), 1), 0)
        return f"conv {op.size[0]}×{op.size[1]}, {tiling}"

    def data_at(self, matrix: Dim, row: Dim, tap: Dim, k: Dim) -> tuple[Index, list[Limit]]:
        image, *pixel = unflatten(row, self._pixels)
        place = list(map(Window.source, self._windows, pixel, unflatten(tap, self._size)))
        limits = [x for each in map(on_data, self._windows, place, self._map) for x in each]
        return (image, matrix * self.deep + k, *place), limits

    def weight_at(self, matrix: Dim, tap: Dim, k: Dim, channel: Dim) -> Index:
        return matrix * self.channels + channel, k, *unflatten(tap, self._size)

    def result_at(self, matrix: Dim, row: Dim, channel: Dim) -> Index:
        image, *pixel = unflatten(row, self._pixels)
        return image, matrix * self.channels + channel, *pixel

    def arranged(self, weights: Array, matrix: Dim) -> tuple[Array, Dim]:
        shape = upper(self.matrices), upper(self.channels), -1
        return weights.transpose(CHANNEL_LAST).reshape(shape).transpose(0, 2, 1), matrix


class MatMulKernel(_ContractionKernel):
    """Matrices that share their weights are stacked, as the rows of one."""

    def write(self) -> str:
        left, right = self.anchor.inputs
        self._own_stacks = left.shape[:-2], right.shape[:-2]
        apart = max((a + 1 for a, dim in enumerate(right.shape[:-2]) if dim != 1), default=0)
        self._stack, self._lines = self.shape[:apart], self.shape[apart:-1]
        self.matrices, self.rows = product(self._stack), product(self._lines)
        self.channels, self.deep = self.shape[-1], left.shape[-1]
        last = left.type.rank - 1
        return f"matmul, {self.contract(Padded(self.site, self.memory(left), last), last)}"

    def data_at(self, matrix: Dim, row: Dim, tap: Dim, k: Dim) -> tuple[Index, list[Limit]]:
        *batch, line, _ = self.result_at(matrix, row, 0)
        return (*broadcast_index(tuple(batch), self._own_stacks[0]), line, k), []

    def weight_at(self, matrix: Dim, tap: Dim, k: Dim, channel: Dim) -> Index:
        return *broadcast_index(self.result_at(matrix, 0, 0)[:-2], self._own_stacks[1]), k, channel

    def result_at(self, matrix: Dim, row: Dim, channel: Dim) -> Index:
        return *unflatten(matrix, self._stack), *unflatten(row, self._lines), channel

    def arranged(self, weights: Array, matrix: Dim) -> tuple[Array, Dim]:
        own = flatten(self.weight_at(matrix, 0, 0, 0)[:-2], self._own_stacks[1])
        return weights.reshape(-1, *weights.shape[-2:]), own
