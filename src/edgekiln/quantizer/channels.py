"""Following channels through the ops that move them, and measuring each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Node, Shape, TensorType, Value
from edgekiln.ops import (
    Broadcast,
    Concat,
    Conv,
    MatMul,
    Pad,
    Pointwise,
    Pool,
    Repeat,
    Reshape,
    Slice,
    Split,
    Transpose,
)
from edgekiln.passes.algebra import without_repeats
from edgekiln.quantizer.layers import along, channel_axis
from edgekiln.quantizer.placement import Group
from edgekiln.symbolic import product


class ChannelStatistics:
    """Extremes are kept for each half of the samples, to show how far they can be trusted."""

    def __init__(self, type: TensorType, axis: int) -> None:
        self._others = tuple(i for i in range(type.rank) if i != axis)
        self._axis, self._count = axis, 0
        (channels,) = replace(type, shape=type.shape[axis : axis + 1]).static_shape
        self.lo, self.hi, self._sums = np.zeros((3, 2, channels))

    def add(self, x: Array, half: int) -> None:
        rows = np.moveaxis(x, self._axis, 0).reshape(self.lo.shape[1], -1)
        self.lo[half] = np.minimum(self.lo[half], rows.min(1, initial=0))
        self.hi[half] = np.maximum(self.hi[half], rows.max(1, initial=0))
        with np.errstate(over="ignore"):
            self._sums += rows.sum(1), np.nan_to_num(np.vecdot(rows, rows))
        self._count += rows.shape[1]

    @property
    def variance(self) -> Array:
        mean, square = self._sums / max(self._count, 1)
        return np.asarray(np.maximum(square - mean**2, square * 1e-4))


def axis_of(source: Value, group: Group) -> int:
    """Where its channels are likely to be: as in the layer that makes it, or one that reads it."""
    x = source
    while isinstance(x.op, Pointwise):
        x = max(x.operands, key=lambda y: (y.constant is None, y.shape == source.shape))
    if x.producer and isinstance(x.op, Conv | MatMul):
        return channel_axis(x.producer)
    is_map = source.type.rank == 4 and not any(isinstance(y.node.op, MatMul) for y in group.readers)
    return 1 if is_map else source.type.rank - 1


def number_channels(group: Group) -> dict[Value, Array] | None:
    """Numbers the sources' channels, and gives each value the number of each of its elements.

    The arrays broadcast. None if channels get mixed up, so that they cannot have gains.
    """
    numbers, count = {}, 0
    for x in group.sources:
        axis = axis_of(x, group)
        if axis < 0 or not isinstance(channels := x.shape[axis], int):
            return None
        numbers[x] = along(np.arange(count, count + channels), axis, x.type.rank)
        count += channels
    for node in group.moves:
        if (moved := _moved(node, [numbers[x] for x in node.inputs])) is None:
            return None
        numbers.update(zip(node.results, moved, strict=True))
    ends = set(numbers).difference(*(node.inputs for node in group.moves))
    if any(numbers[x].size != max(numbers[x].shape, default=1) for x in ends):
        return None
    readers = ((numbers[layer.input], layer.axis) for layer in group.readers)
    return numbers if all(x.size == x.shape[axis] for x, axis in readers) else None


def influence(group: Group, numbers: Mapping[Value, Array]) -> Array:
    """For each channel, its share of the squared weights of each output that reads it, summed."""
    total = np.zeros(sum(numbers[x].size for x in group.sources))
    for layer in group.readers:
        energy = np.square(layer.matrix, dtype=float).sum(3)
        shares = energy / (energy.sum(2, keepdims=True) + 1e-300)
        np.add.at(total, np.resize(numbers[layer.input], shares[:, 0].shape), shares.sum(1))
    return total


def _moved(node: Node, operands: Sequence[Array]) -> Sequence[Array] | None:
    x, op = operands[0], node.op
    varying = [axis for axis, size in enumerate(x.shape) if size > 1]
    match op:
        case Transpose(order):
            return [x.transpose(order)]
        case Reshape(shape):
            return _reshaped(x, node.inputs[0].shape, shape)
        case Broadcast():
            return [x]
        case Pool() if max(varying, default=0) < 2:
            return [x]
        case Pad(before, after) if not any(before[i] or after[i] for i in varying):
            return [x]
        case Repeat(factors) if all(factors[i] == 1 for i in varying):
            return [x]
        case Slice(axis) | Split(axis) if axis not in varying:
            return [x] * len(node.results)
        case Slice(start=int(), count=int()):
            return [op.reference(x)]
        case Split(sizes=sizes) if all(isinstance(size, int) for size in sizes):
            return [piece.reference(x) for piece in op.slices()]
        case Concat(axis):
            pairs = zip(operands, node.inputs, strict=True)
            if all(y.size == y.shape[axis] == value.shape[axis] for y, value in pairs):
                return [np.concatenate(operands, axis)]
    return None


def _reshaped(x: Array, before: Shape, after: Shape) -> list[Array] | None:
    """Works on the axes that hold the channels, since those around them may be symbolic."""
    varying = [axis for axis, size in enumerate(x.shape) if size > 1]
    if not varying:
        return [x.reshape([1] * len(after))]
    cuts = [
        (i, j)
        for i in range(len(before) + 1)
        for j in range(len(after) + 1)
        if product(before[:i]) == product(after[:j])
    ]
    i, j = max(cut for cut in cuts if cut[0] <= varying[0])
    k, m = min(cut for cut in cuts if cut[0] > varying[-1])
    old, new = ([n for n in dims if isinstance(n, int)] for dims in (before[i:k], after[j:m]))
    if len(old) + len(new) < k - i + m - j:
        return None
    full = np.broadcast_to(x.reshape(x.shape[i:k]), old)
    return [without_repeats(full.reshape(*[1] * j, *new, *[1] * (len(after) - m)))]
