"""Convolution and matrix product, as one implicit matrix product with a fused epilogue.

Teams load their operands straight into registers, and the nearest cache serves what a work-group's
teams have in common. On Mali, local memory is that same cache. It is only for adding up slices.
"""

from abc import abstractmethod
from collections.abc import Sequence
from math import gcd, prod

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Index
from edgekiln.kernels.grid.guards import Limit, Padded, clamped, on_data, only_if
from edgekiln.kernels.grid.kernel import GridKernel, Place
from edgekiln.kernels.grid.teams import Solo, Team, Warp
from edgekiln.kernels.memory import lane
from edgekiln.loops import Span, Value, joined
from edgekiln.loops.grid import factor_of
from edgekiln.ops import Conv, Window, broadcast_index, flatten, unflatten
from edgekiln.schedule.groups import Product, Tiling, ranked_tilings
from edgekiln.schedule.layouts import CHANNEL_LAST
from edgekiln.symbolic import Dim, ceil_div, lower, product, typical, upper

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
        """As [matrix, channel, depth], and which of those is `matrix`'s."""

    def contract(self, data: Padded, channel_axis: int) -> Tiling:
        """`channel_axis` is that of the weights."""
        self._data, weights = data, self.anchor.inputs[1]
        self._depth = self.taps * self.deep
        t = self._tiling = self._choose()
        blocks = ceil_div(self.rows, t.team_rows * t.down)
        counts = self.matrices, blocks, ceil_div(self.channels, t.team_channels * t.across)
        grid = self.launch(product(counts), t.items)
        self._matrix, block, strip = grid.split(grid.group, counts)
        self._slice, down, across, member = grid.split(
            grid.item, (t.slices, t.down, t.across, t.team_items)
        )
        team = self._team = Warp(grid, t, member) if t.instruction else Solo(grid, t)
        tile, self._first_row = strip * t.across + across, (block * t.down + down) * t.team_rows
        self._channel = tile * t.team_channels + team.channel
        self._steps = ceil_div(self._depth, t.step_depth * t.slices)
        if weights.constant is None:
            self._live = Padded(self.site, self.memory(weights), channel_axis)
        elif weights.constant.size:
            self._pack(team, weights.constant, upper(counts[2]) * t.across, tile, member)

        places = self._accumulate()
        self.deliver(places, self._pieces(self._gathered(team.sums())))
        return t

    def _choose(self) -> Tiling:
        left, right = self.anchor.inputs
        run = self.target.lanes(left.dtype) if self._data.is_dense else 1
        self._piece = gcd(run, factor_of(self.deep))
        able = (i for i in self.target.instructions if i.left == left.dtype)
        sizes = (max(1, typical(x)) for x in (self.matrices, self.rows, self.channels, self._depth))
        matrices, rows, channels, depth = sizes
        i = next(able, None) if right.constant is not None else None
        p = Product(
            matrices, rows, channels, depth, left.dtype.size, self._piece, self.is_padded, i
        )
        return self.site.choices.pick(str(p), ranked_tilings(p, self.gpu))

    # Weights

    def _pack(self, team: Team, weights: Array, tiles: int, tile: Dim, member: Dim) -> None:
        """Zeros fill out the last tile and the last step."""
        t, (arranged, matrix) = self._tiling, self.arranged(weights, self._matrix)
        (count, channels, depth), steps = arranged.shape, upper(self._steps) * t.slices
        whole = np.zeros((count, tiles * t.team_channels, steps * t.step_depth), weights.dtype)
        whole[:, :channels, :depth] = arranged
        packed = team.packed(whole.reshape(count, tiles, t.team_channels, steps, t.step_depth))
        self._packed, self._packed_shape = self.site.constant(packed), packed.shape
        self._packed_place = matrix, tile, member

    def _weights(self, step: Dim) -> list[Value]:
        t, weights = self._tiling, self.anchor.inputs[1]
        if weights.constant is not None:
            return [
                self.b.load(self._packed, offset, weights.dtype, self._team.weight_lanes)
                for offset in self._packed_offsets(step)
            ]
        lanes = gcd(t.width, factor_of(self.channels)) if self._live.is_dense else 1

        def piece(k: Dim, channel: Dim) -> Value:
            at = self.weight_at(self._matrix, *self._tap_of(k), channel)
            return self._live.load(at, lanes, (k, self._depth), (channel, self.channels))

        starts = range(0, t.width, lanes)
        depths = (step * t.step_depth + k for k in range(t.run))
        return [joined([piece(k, self._channel + c) for c in starts]) for k in depths]

    def _packed_offsets(self, step: Dim) -> list[Dim]:
        (matrix, tile, member), shape = self._packed_place, self._packed_shape
        return [flatten((matrix, step, v, tile, member, 0), shape) for v in range(shape[2])]

    # The sums

    def _accumulate(self) -> list[Place]:
        """The first stored weights are on their way while the kernel before this one ends."""
        b, t, team = self.b, self._tiling, self._team
        starts = (self._first_row + i * t.fragment_rows for i in range(t.fragments))
        rows = [clamped(b, start + team.row, self.rows) for start in starts]
        first = self._slice * self._steps
        is_stored = self.anchor.inputs[1].constant is not None
        ahead = min(t.unrolled, lower(self._steps)) if is_stored else 0
        if self.gpu.overlaps_kernels and is_stored:
            early = [self._weights(first + i) for i in range(ahead)]
            self._prefetch(first, ahead)
        else:
            early = []
        places = self._places()
        self.await_earlier()
        if sum(place.lanes for place in places) <= _MOST_FETCHED:
            self.fetch(places)
        self._multiply(rows, [first + i for i in range(len(early))], early)
        for start, count in b.tiles(Span(len(early), self._steps), t.unrolled):
            steps = [first + start + i for i in range(count)]
            self._multiply(rows, steps, [self._weights(step) for step in steps])
        return places

    def _prefetch(self, first: Dim, loaded: int) -> None:
        """The teams that have the first rows bring the other weights into the shared cache."""
        size = self.anchor.inputs[1].dtype.size
        if self.site.prefetches and self._steps != loaded:
            with only_if(self.b, (self._first_row, 1)):
                for step in self.b.loop(loaded, self._steps):
                    for offset in self._packed_offsets(first + step):
                        self.b.hint("prefetch", self.b.advance(self._packed, offset * size))

    def _multiply(
        self, rows: Sequence[Dim], steps: Sequence[Dim], weights: Sequence[Sequence[Value]]
    ) -> None:
        """All the loads come first, so that their waits overlap."""
        for data, vectors in zip([self._runs(rows, x) for x in steps], weights, strict=True):
            self._team.multiply(data, vectors)

    def _runs(self, rows: Sequence[Dim], step: Dim) -> list[Value]:
        t, pieces = self._tiling, []
        lanes = min(self._piece, t.run)
        for start in range(0, t.run, lanes):
            k = step * t.step_depth + self._team.depth + start
            tap, within = self._tap_of(k)
            places = (self.data_at(self._matrix, row, tap, within) for row in rows)
            pieces.append([self._data.load(at, lanes, (k, self._depth), *on) for at, on in places])
        return [joined(run) for run in zip(*pieces, strict=True)]

    def _tap_of(self, k: Dim) -> tuple[Dim, Dim]:
        """And the position within it, which has no name, since that would hide its factors."""
        if self.taps == 1:
            return 0, k
        tap = self.b.named(k // self.deep)
        return tap, k - tap * self.deep

    # The results. With slices, their items share them out.

    def _vectors(self) -> list[Dim]:
        """The numbers of those that this item finishes. The last may be past the end."""
        t = self._tiling
        count = t.fragments * len(self._team.result_rows)
        return [self._slice + start for start in range(0, count, t.slices)]

    def _places(self) -> list[Place]:
        b, t, own = self.b, self._tiling, self._team.result_rows
        lanes, places = self._result_lanes(), []
        for number in self._vectors():
            within = number // len(own) * t.fragment_rows + own[0] + number % len(own)
            row = b.named(self._first_row + within)
            inside = clamped(b, row, self.rows)
            for channel in (self._channel + start for start in range(0, t.width, lanes)):
                vector = clamped(b, channel // lanes, self.channels // lanes)
                index = self.result_at(self._matrix, inside, vector * lanes + lane(lanes))
                limits = (
                    (number, t.fragments * len(own)),
                    (row, self.rows),
                    (channel, self.channels),
                )
                places.append(Place(index, lanes, limits))
        return places

    def _result_lanes(self) -> int:
        return gcd(self._tiling.width, factor_of(self.channels))

    def _pieces(self, vectors: Sequence[Value]) -> list[Value]:
        lanes = self._result_lanes()
        return [x.shuffle(range(i, i + lanes)) for x in vectors for i in range(0, x.lanes, lanes)]

    def _gathered(self, sums: Sequence[Value]) -> Sequence[Value]:
        b, t, grid = self.b, self._tiling, self.grid
        if t.slices == 1:
            return sums
        shared, apart = grid.local(t.sums * t.items * DType.f32.size), t.items // t.slices
        lanes = min(t.width, 4)
        shape = len(sums), t.width // lanes, t.items, lanes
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

        numbers = (clamped(b, number, len(sums)) for number in self._vectors())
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
        return weights.transpose(CHANNEL_LAST).reshape(shape), matrix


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
        return weights.reshape(-1, *weights.shape[-2:]).transpose(0, 2, 1), own
