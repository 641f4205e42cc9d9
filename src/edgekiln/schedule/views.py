"""Where a tensor's elements lie in memory."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Index, Layout, Shape, TensorType
from edgekiln.ops import Reindex, flatten, with_axis
from edgekiln.symbolic import Dim, Expr, Symbol, slope, substitute, upper


@dataclass(eq=False)
class Buffer:
    """A stretch of memory. An input or output has a `position` among its kind."""

    kind: Literal["input", "output", "constant", "arena", "scratch"]
    size: int
    """Bytes, for the largest shapes."""
    position: int = 0
    data: Array | None = field(default=None, repr=False)

    @staticmethod
    def holding(data: Array) -> Buffer:
        return Buffer("constant", data.nbytes, data=data)


@dataclass(frozen=True)
class View:
    """A tensor in a buffer: `address` gives an element's offset in terms of its axes.

    Any chain of reshapes, transposes, slices and broadcasts is a view, and kernels read and write
    through any view. So a choice of layout can cost time, but never correctness.
    """

    buffer: Buffer
    dtype: DType
    shape: Shape
    address: Dim

    @staticmethod
    def dense(buffer: Buffer, type: TensorType) -> View:
        layout = type.layout or range(type.rank)
        index = _generic_index(type.shape)
        address = flatten(tuple(index[a] for a in layout), tuple(type.shape[a] for a in layout))
        return View(buffer, type.dtype, type.shape, address)

    @staticmethod
    def allocate(
        kind: Literal["input", "output", "arena", "scratch"], type: TensorType, position: int = 0
    ) -> View:
        return View.dense(Buffer(kind, upper(type.size) * type.dtype.size, position), type)

    @staticmethod
    def of_constant(data: Array, layout: Layout | None = None) -> View:
        buffer = Buffer.holding(np.transpose(data, layout) if layout else data)
        return View.dense(buffer, TensorType(DType.of(data), data.shape, layout=layout))

    def at(self, index: Index) -> Dim:
        if (strides := self.strides) is not None:  # The usual case, and much the quicker.
            return sum(map(operator.mul, index, strides), self.origin)
        return substitute(self.address, dict(zip(self._axes, index, strict=True)))

    def through(self, op: Reindex) -> View:
        """The view of `op`'s result, given that this is its operand."""
        shape = op.result_shape(self.shape)
        return View(
            self.buffer, self.dtype, shape, self.at(op.source(_generic_index(shape), self.shape))
        )

    def row(self, number: Dim) -> View:
        """One position of the first axis, without that axis."""
        shape = self.shape[1:]
        return View(self.buffer, self.dtype, shape, self.at((number, *_generic_index(shape))))

    def running_on(self, axis: int, length: int) -> View:
        """With `axis` made a contiguous run of `length` elements, which may overlap the next."""
        shape = with_axis(self.shape, axis, length)
        index = _generic_index(shape)
        return View(
            self.buffer, self.dtype, shape, self.at(with_axis(index, axis, 0)) + index[axis]
        )

    @cached_property
    def origin(self) -> Dim:
        return substitute(self.address, dict.fromkeys(self._axes, 0))

    @cached_property
    def strides(self) -> tuple[Dim, ...] | None:
        """Each axis's step in elements, or None if the address involves division."""
        slopes = [slope(self.address, axis) for axis in self._axes]
        strides = tuple(stride for stride in slopes if stride is not None)
        return strides if len(strides) == len(slopes) else None

    def runs_along(self, axis: int) -> bool:
        return self.strides is not None and self.strides[axis] == 1

    def is_dense_along(self, axis: int) -> bool:
        """Whether its neighbours there are neighbours in memory, wherever the others lie."""
        return slope(self.address, self._axes[axis]) == 1

    def is_even_along(self, axis: int) -> bool:
        return slope(self.address, self._axes[axis]) is not None

    @property
    def has_whole_pixels(self) -> bool:
        """Whether the channels of each pixel of an NCHW map are contiguous, wherever that lies."""
        return self.is_dense_along(1) and not self.is_tangled

    @cached_property
    def layout(self) -> Layout:
        """The axes by their average step, with those that go nowhere first."""

        def step(axis: int) -> float:
            last = upper(self.shape[axis]) - 1
            far = self.at(tuple(last if a == axis else 0 for a in range(len(self.shape))))
            distance = abs(upper(far - self.origin))
            return distance / last if last > 0 and distance else float("inf")

        return tuple(sorted(range(len(self.shape)), key=step, reverse=True))

    @property
    def fastest_axis(self) -> int | None:
        return next((axis for axis in reversed(self.layout) if self.shape[axis] != 1), None)

    @property
    def is_tangled(self) -> bool:
        """Whether working out an address costs more than a copy would."""
        return isinstance(self.address, Expr) and str(self.address).count("//") > 8

    @cached_property
    def _axes(self) -> tuple[Symbol, ...]:
        return _axis_symbols(self.shape)


def _axis_symbols(shape: Shape) -> tuple[Symbol, ...]:
    return tuple(Symbol(f"@{axis}", 0, max(upper(dim) - 1, 0)) for axis, dim in enumerate(shape))


def _generic_index(shape: Shape) -> Index:
    return tuple(axis.dim if axis.hi else 0 for axis in _axis_symbols(shape))
