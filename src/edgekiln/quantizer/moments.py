"""The mean and covariance of the patches that a layer multiplies by its weights."""

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ops import Conv
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.ranges import Range

_WIDEST_BLOCK = 576  # Longer patches are cut up, so that cost grows only linearly with them.


class Moments:
    """Patches are `[groups, terms]`, and are counted in steps of the input's range."""

    def __init__(self, layer: Layer, range: Range) -> None:
        self._layer, self._range = layer, range
        groups, _, inputs, taps = layer.matrix.shape
        self._blocks = -(-inputs * taps // _WIDEST_BLOCK)
        self._width = -(-inputs * taps // self._blocks)
        self.count = 0
        self._exact, self._rounded = np.zeros((2, groups, inputs * taps))
        self._products = np.zeros((groups, self._blocks, self._width, self._width), np.float32)
        self._origin: Array | None = None
        """Near the mean, so that the covariance is not a small difference of large sums."""

    def add(self, x: Array, most: int, random: np.random.Generator) -> None:
        """Takes so many of its patches, at random."""
        if not x.size:
            return
        exact = patches(self._layer, x, most, random) / self._range.scale
        rounded = self._range.steps(exact)
        if self._origin is None:
            self._origin = rounded.mean(-1, keepdims=True)
        self.count += exact.shape[-1]
        self._exact += exact.sum(-1)
        self._rounded += rounded.sum(-1)
        blocks = self.in_blocks(rounded - self._origin)
        self._products += blocks @ blocks.mT

    @property
    def exact_mean(self) -> Array:
        return np.asarray(self._exact / self.count)

    @property
    def rounded_mean(self) -> Array:
        return np.asarray(self._rounded / self.count)

    def products(self, *, centred: bool) -> Array:
        """Means of products of rounded terms, as `[groups, blocks, width, width]`."""
        assert self._origin is not None
        mean = self.in_blocks(self.rounded_mean[..., None])
        offset = mean - self.in_blocks(self._origin)
        covariance = self._products / self.count - offset * offset.mT
        return np.asarray(covariance if centred else covariance + mean * mean.mT)

    def in_blocks(self, x: Array) -> Array:
        """`[groups, terms, n]` as `[groups, blocks, width, n]`, filled up with zeros."""
        if missing := self._blocks * self._width - x.shape[1]:
            x = np.pad(x, [(0, 0), (0, missing), (0, 0)])
        return x.reshape(len(x), self._blocks, self._width, -1)


def patches(layer: Layer, x: Array, most: int, random: np.random.Generator) -> Array:
    """As `[groups, terms, count]`."""

    def chosen(total: int) -> Array:
        return np.sort(random.choice(total, min(most, total), replace=False))

    if not isinstance(op := layer.node.op, Conv):
        vectors = x.reshape(-1, x.shape[-1])
        return np.ascontiguousarray(vectors[chosen(len(vectors))].T)[None]
    (batch, channels, height, width), (down, across) = x.shape, op.windows
    grid = np.array([batch, down.positions(height), across.positions(width)])
    image, row, column = np.unravel_index(chosen(grid.prod()), grid.tolist())
    tap_row, tap_column = np.indices(op.size).reshape(2, -1, 1)
    row = row * down.stride + tap_row * down.dilation - down.before
    column = column * across.stride + tap_column * across.dilation - across.before
    is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    planes = x.swapaxes(0, 1).reshape(channels, -1)
    taken = planes.take((image * height + row) * width + column, axis=1, mode="clip")
    return np.asarray(taken * is_inside).reshape(op.groups, -1, len(image))
