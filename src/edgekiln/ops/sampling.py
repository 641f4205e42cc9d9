"""Ops that read their first operand at positions given by tables."""

from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Op, TensorType, require
from edgekiln.ops.movement import moved, with_axis


@dataclass(frozen=True)
class Gather(Op):
    """The operand's slices along `axis` at a list of positions, each clamped to lie inside it."""

    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 2, "expected 2 operands")
        x, positions = operands
        require(0 <= self.axis < x.rank, f"there is no axis {self.axis}")
        require((positions.dtype, positions.rank) == (DType.i32, 1), "positions must be i32[n]")
        return moved(x, with_axis(x.shape, self.axis, positions.shape[0]))

    def reference(self, *operands: Array) -> Array:
        x, positions = operands
        return np.take(x, positions, self.axis, mode="clip")


@dataclass(frozen=True)
class Resample(Op):
    """Separable interpolation: every kind of resize, once a front end has worked out its taps.

    After the data come two tables for each of `axes`, positions and weights, both `[size, taps]`.
    Along that axis, `result[i] = Σ weights[i, t] * data[positions[i, t]]`.
    """

    axes: tuple[int, ...]

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1 + 2 * len(self.axes), "expected two tables for each axis")
        x, shape = operands[0], operands[0].shape
        require(x.dtype.is_float, f"cannot interpolate {x.dtype}")
        require(len(set(self.axes) & set(range(x.rank))) == len(self.axes), "bad axes")
        for axis, positions, weights in zip(self.axes, operands[1::2], operands[2::2], strict=True):
            require((positions.dtype, positions.rank) == (DType.i32, 2), "bad positions")
            require((weights.dtype, weights.shape) == (x.dtype, positions.shape), "bad weights")
            shape = with_axis(shape, axis, positions.shape[0])
        return TensorType(x.dtype, shape)

    def reference(self, *operands: Array) -> Array:
        x = operands[0].astype(np.float64)
        for axis, positions, weights in zip(self.axes, operands[1::2], operands[2::2], strict=True):
            taps = np.moveaxis(x, axis, -1)[..., positions]
            x = np.moveaxis((taps * weights).sum(-1), -1, axis)
        return x.astype(operands[0].dtype)
