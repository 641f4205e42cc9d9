"""Ops that move elements without changing them."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Index, Op, Shape, TensorType, require
from edgekiln.ops.elementwise import broadcast_index, broadcast_shapes
from edgekiln.symbolic import Dim, lower, product


def flatten(index: Index, shape: Shape) -> Dim:
    """The row-major position of `index`."""
    position: Dim = 0
    for i, dim in zip(index, shape, strict=True):
        position = position * dim + i
    return position


def unflatten(position: Dim, shape: Shape) -> Index:
    """The index at a row-major position."""
    index: list[Dim] = []
    for dim in reversed(shape[1:]):
        index.append(position % dim)
        position //= dim
    return (position, *reversed(index)) if shape else ()


def with_axis(dims: tuple[Dim, ...], axis: int, dim: Dim) -> tuple[Dim, ...]:
    return (*dims[:axis], dim, *dims[axis + 1 :])


def moved(operand: TensorType, shape: Shape) -> TensorType:
    """The type of `operand`'s elements in a new shape. Scales along an axis cannot follow."""
    quantization = operand.quantization
    require(not quantization or quantization.axis is None, "cannot move per-axis quantised data")
    return TensorType(operand.dtype, shape, quantization)


class Reindex(Op):
    """The trait of ops whose every element is one element of their operand.

    They get no kernel: their readers address the operand's memory through `source`.
    """

    @abstractmethod
    def result_shape(self, operand: Shape) -> Shape: ...

    @abstractmethod
    def source(self, index: Index, operand: Shape) -> Index:
        """Where the result's element at `index` comes from."""

    def inverse(self, operand: Shape) -> "Reindex | None":
        """The op that undoes this one, if it keeps every element exactly once."""
        return None

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1, "expected 1 operand")
        return moved(operands[0], self.result_shape(operands[0].shape))


@dataclass(frozen=True)
class Reshape(Reindex):
    shape: Shape

    def result_shape(self, operand: Shape) -> Shape:
        require(
            product(operand) == product(self.shape), f"cannot reshape {operand} to {self.shape}"
        )
        return self.shape

    def source(self, index: Index, operand: Shape) -> Index:
        source: list[Dim] = [0] * len(operand)
        if product(operand) != 0:
            for old, new in matching_axes(operand, self.shape):
                source[old] = unflatten(flatten(index[new], self.shape[new]), operand[old])
        return tuple(source)

    def inverse(self, operand: Shape) -> Reindex:
        return Reshape(operand)

    def reference(self, *operands: Array) -> Array:
        return operands[0].reshape(_fixed(self.shape))


def matching_axes(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements, so that others need no division."""
    ends = {product(new[:j]): j for j in range(len(new) + 1)}
    old_start = new_start = 0
    for i in range(1, len(old) + 1):
        if (j := ends.get(product(old[:i]))) is not None:
            yield slice(old_start, i), slice(new_start, j)
            old_start, new_start = i, j


@dataclass(frozen=True)
class Transpose(Reindex):
    """The result's axis `i` is the operand's axis `order[i]`."""

    order: tuple[int, ...]

    def result_shape(self, operand: Shape) -> Shape:
        is_permutation = sorted(self.order) == list(range(len(operand)))
        require(is_permutation, f"{self.order} does not order {len(operand)} axes")
        return tuple(operand[axis] for axis in self.order)

    def source(self, index: Index, operand: Shape) -> Index:
        return tuple(index[self.order.index(axis)] for axis in range(len(operand)))

    def inverse(self, operand: Shape) -> Reindex:
        return Transpose(tuple(self.order.index(axis) for axis in range(len(operand))))

    def reference(self, *operands: Array) -> Array:
        return operands[0].transpose(self.order)


@dataclass(frozen=True)
class Slice(Reindex):
    """`count` positions along `axis`, from `start`. The step may be negative."""

    axis: int
    start: Dim
    count: Dim
    step: int = 1

    def result_shape(self, operand: Shape) -> Shape:
        require(0 <= self.axis < len(operand), f"there is no axis {self.axis}")
        require(self.step != 0 and lower(self.count) >= 0, "the step is 0 or the count negative")
        ends = self.start, self.start + (self.count - 1) * self.step
        least, greatest = ends if self.step > 0 else ends[::-1]
        inside = lower(least) >= 0 < lower(operand[self.axis] - greatest)
        require(inside or self.count == 0, f"the slice leaves axis {self.axis} of {operand}")
        return with_axis(operand, self.axis, self.count)

    def source(self, index: Index, operand: Shape) -> Index:
        return with_axis(index, self.axis, self.start + index[self.axis] * self.step)

    def reference(self, *operands: Array) -> Array:
        start, count = _fixed((self.start, self.count))
        return np.take(operands[0], start + self.step * np.arange(count), self.axis)


@dataclass(frozen=True)
class Broadcast(Reindex):
    """Stretches axes of size 1 to `shape`, which has the operand's rank."""

    shape: Shape

    def result_shape(self, operand: Shape) -> Shape:
        fits = broadcast_shapes([operand, self.shape]) == self.shape
        require(fits, f"cannot broadcast {operand} to {self.shape}")
        return self.shape

    def source(self, index: Index, operand: Shape) -> Index:
        return broadcast_index(index, operand)

    def reference(self, *operands: Array) -> Array:
        return np.broadcast_to(operands[0], _fixed(self.shape))


@dataclass(frozen=True)
class Repeat(Reindex):
    """Each element `factors[axis]` times along each axis: nearest upsampling by whole factors."""

    factors: tuple[int, ...]

    def result_shape(self, operand: Shape) -> Shape:
        require(len(self.factors) == len(operand), "expected one factor for each axis")
        require(all(factor >= 1 for factor in self.factors), "factors must be positive")
        return tuple(dim * factor for dim, factor in zip(operand, self.factors, strict=True))

    def source(self, index: Index, operand: Shape) -> Index:
        return tuple(i // factor for i, factor in zip(index, self.factors, strict=True))

    def reference(self, *operands: Array) -> Array:
        (x,) = operands
        for axis, factor in enumerate(self.factors):
            x = np.repeat(x, factor, axis)
        return x


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        require(operands and all(0 <= self.axis < x.rank for x in operands), "no such axis")
        others = {(x.dtype, with_axis(x.shape, self.axis, 0)) for x in operands}
        codes = {x.quantization for x in operands} - {None}
        listed = ", ".join(map(str, operands))
        require(len(others) == 1 >= len(codes), f"cannot join {listed} along axis {self.axis}")
        length = sum(x.shape[self.axis] for x in operands)
        return moved(operands[0], with_axis(operands[0].shape, self.axis, length))

    def reference(self, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)


@dataclass(frozen=True)
class Split(Op):
    """Consecutive pieces of an axis, one result each."""

    axis: int
    sizes: Shape

    def slices(self) -> list[Slice]:
        starts = accumulate(self.sizes, initial=0)
        return [Slice(self.axis, *piece) for piece in zip(starts, self.sizes, strict=False)]

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        results = tuple(piece.infer(*operands) for piece in self.slices())
        covered = results and sum(self.sizes) == operands[0].shape[self.axis]
        require(covered, f"sizes {self.sizes} do not add up to axis {self.axis}")
        return results

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return tuple(piece.reference(*operands) for piece in self.slices())


@dataclass(frozen=True)
class Pad(Op):
    """Surrounds the operand with `value`: `before[axis]` and `after[axis]` positions of it."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    value: float = 0.0

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1, "expected 1 operand")
        (x,) = operands
        require(len(self.before) == len(self.after) == x.rank, "expected padding for each axis")
        require(all(pad >= 0 for pad in self.before + self.after), "padding cannot be negative")
        sides = zip(x.shape, self.before, self.after, strict=True)
        return moved(x, tuple(dim + before + after for dim, before, after in sides))

    def reference(self, *operands: Array) -> Array:
        widths = list(zip(self.before, self.after, strict=True))
        return np.pad(operands[0], widths, constant_values=self.value) if widths else operands[0]


def _fixed(dims: Shape) -> tuple[int, ...]:
    """References run once symbols have values."""
    fixed = tuple(dim for dim in dims if isinstance(dim, int))
    require(len(fixed) == len(dims), f"{dims} is not fixed")
    return fixed
