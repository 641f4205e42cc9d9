"""The matrix product, as a contraction whose pixels are rows and whose window is one tap."""

from collections.abc import Iterator
from functools import partial
from math import prod

from edgekiln.dtypes import Array
from edgekiln.ir import Index
from edgekiln.kernels.contraction import ContractionKernel, Tap, Tile
from edgekiln.kernels.kernel import Box, sweep
from edgekiln.loops import Span
from edgekiln.ops import broadcast_index, flatten, unflatten
from edgekiln.schedule.tiles import Product
from edgekiln.symbolic import Dim, typical, upper


class MatMulKernel(ContractionKernel):
    def prepare(self) -> None:
        left, right = self.anchor.inputs
        self.axis = left.type.rank - 1
        self.left = self.memory(left)
        self.depth = left.shape[-1]
        self.right_batch = right.shape[:-2]
        *batch, rows, channels = (max(1, typical(dim)) for dim in self.shape)
        self.schedule(
            Product(
                images=prod(batch),
                rows=rows,
                width=1,
                joins_rows=True,
                groups=1,
                channels=channels,
                taps=1,
                depth=upper(self.depth),
                input_bytes_per_row=upper(self.depth) * left.dtype.size,
                has_fixed_depth=isinstance(self.depth, int),
            )
        )
        self.task = (*[1] * len(batch), self.tiling.task_rows, self.tiling.task_channels)
        self.description = f"matmul, {self.tiling}"

    def arranged(self, weights: Array) -> Array:
        *batch, depth, channels = weights.shape
        return weights.reshape(prod(batch), 1, depth, channels).transpose(0, 3, 1, 2)

    def weight_index(self, matrix: Dim, channel: Dim, tap: Dim, k: Dim) -> Index:
        return *unflatten(matrix, self.right_batch), k, channel

    def matrices(self, box: Box) -> Iterator[tuple[Dim, Span, Box]]:
        for *batch, _, _ in sweep(self.b, box, range(len(box) - 2)):
            matrix = flatten(broadcast_index(tuple(batch), self.right_batch), self.right_batch)
            yield matrix, box[-1], (*(Span(i, i + 1) for i in batch), *box[-2:])

    def tiles(self, box: Box, matrix: Dim) -> Iterator[Tile]:
        batch, rows = tuple(span.start for span in box[:-2]), box[-2]
        source = broadcast_index(batch, self.left.view.shape[:-2])
        if rows.lengths is None and self.anchor.inputs[1].constant is not None:
            # Each piece of a remainder would read all the weights again, so it gets an exact tile.
            rows = Span(rows.start, rows.stop, frozenset(range(rows.longest + 1)))
        for start, count in self.b.tiles(rows, self.tiling.pixels):
            tap = Tap(0, {i: (*source, start + i, 0) for i in range(count)})
            pixels = [(*batch, start + i, 0) for i in range(count)]
            yield Tile(start - rows.start, pixels, partial(iter, [tap]))
