"""Ops that combine the elements along some axes."""

from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Op, TensorType, require
from edgekiln.symbolic import Dim

REDUCERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
"""Each kind of reduction, and the elementwise function that it repeats."""


def identity(kind: str, dtype: DType) -> float:
    """The reduction of no elements."""
    if kind in ("sum", "prod"):
        return 0 if kind == "sum" else 1
    if dtype.is_float:
        return -np.inf if kind == "max" else np.inf
    limits = np.iinfo(dtype.numpy)
    return limits.min if kind == "max" else limits.max


@dataclass(frozen=True)
class Reduce(Op):
    """One of `REDUCERS` over `axes`, which stay in the result with size 1."""

    kind: str
    axes: tuple[int, ...]

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1, "expected 1 operand")
        (x,) = operands
        require(self.kind in REDUCERS, f"there is no {self.kind!r} reduction")
        require(x.dtype != DType.bool, "cannot reduce bool")
        require(len(set(self.axes) & set(range(x.rank))) == len(self.axes), f"bad axes {self.axes}")
        shape = tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape))
        return TensorType(x.dtype, shape)

    def rows_needed(
        self, operand: TensorType, result: TensorType, axis: int, start: Dim, stop: Dim
    ) -> tuple[Dim, Dim]:
        return (0, operand.shape[axis]) if axis in self.axes else (start, stop)

    def reference(self, *operands: Array) -> Array:
        (x,) = operands
        if x.dtype == object:
            require(self.kind in ("sum", "prod"), "cannot compare symbolic dimensions")
        ufunc: np.ufunc = {
            "sum": np.add,
            "prod": np.multiply,
            "max": np.maximum,
            "min": np.minimum,
        }[self.kind]
        wide = x.astype(np.float64) if x.dtype.kind == "f" else x
        start = identity(self.kind, DType.of(x))
        return np.asarray(ufunc.reduce(wide, self.axes, keepdims=True, initial=start)).astype(
            x.dtype
        )


@dataclass(frozen=True)
class Softmax(Op):
    """`exp(x) / Σ exp(x)` along `axis`. A row of nothing but -inf gives NaN."""

    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1, "expected 1 operand")
        (x,) = operands
        require(x.dtype.is_float, f"softmax does not take {x.dtype}")
        require(0 <= self.axis < x.rank, f"there is no axis {self.axis}")
        return TensorType(x.dtype, x.shape)

    def rows_needed(
        self, operand: TensorType, result: TensorType, axis: int, start: Dim, stop: Dim
    ) -> tuple[Dim, Dim]:
        return (0, operand.shape[axis]) if axis == self.axis else (start, stop)

    def reference(self, *operands: Array) -> Array:
        x = operands[0].astype(np.float64)
        powers = np.exp(x - x.max(self.axis, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(self.axis, keepdims=True), operands[0].dtype)
