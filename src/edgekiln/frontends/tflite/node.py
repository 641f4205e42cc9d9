"""One operator, as its converter sees it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import Unsupported, fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.frontends.tflite import storage
from edgekiln.frontends.tflite.options import Options
from edgekiln.frontends.tflite.parsing import Operator, Subgraph, TensorInfo
from edgekiln.ir import Builder, InvalidGraph, Shape, require
from edgekiln.symbolic import Dim

_Options = TypeVar("_Options", bound=Options)


class Scope(Protocol):
    """The subgraph that is being converted."""

    def tensor(self, info: TensorInfo) -> Tensor: ...

    def state(self, info: TensorInfo, shape: Shape) -> Tensor: ...

    def define(self, info: TensorInfo, tensor: Tensor) -> None: ...

    def subgraph(self, index: int) -> Subgraph: ...

    def call(self, callee: Subgraph, builder: Builder, given: Sequence[Tensor]) -> list[Tensor]: ...


class Node:
    """Remembers what the converter reads, so that nothing is dropped in silence."""

    def __init__(self, operator: Operator, scope: Scope, builder: Builder) -> None:
        self.operator, self.scope, self.builder = operator, scope, builder
        self.kind = operator.kind
        self.unread_inputs = {i for i, info in enumerate(operator.inputs) if info}
        self.has_unread_options = bool(operator.options and operator.options.slots)

    def options(self, kind: type[_Options]) -> _Options:
        self.has_unread_options = False
        return kind.read(self.operator.options_tag, self.operator.options)

    @property
    def result_dtype(self) -> DType:
        return self.dtype_of_result(0)

    def dtype_of_result(self, index: int) -> DType:
        return storage.dtype_of(self.operator.outputs[index])

    def has_input(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def info(self, index: int) -> TensorInfo:
        info = self.operator.inputs[index] if self.has_input(index) else None
        if info is None:
            raise InvalidGraph(f"its input {index} is missing")
        self.unread_inputs.discard(index)
        return info

    def input(self, index: int = 0) -> Tensor:
        """A quantised tensor comes as its stored integers."""
        return self.scope.tensor(self.info(index))

    def inputs(self) -> list[Tensor]:
        return [self.input(index) for index in range(len(self.operator.inputs))]

    def floats(self, index: int = 0, *, rank: int | None = None) -> Tensor:
        x = self.input(index)
        refuse_if(not x.dtype.is_float, f"it is supported for floats, not {x.dtype.value}")
        require(rank in (None, x.rank), f"its input {x.type} must have {rank} axes")
        return x

    def weights(self, index: int, *, rank: int | None = None) -> Tensor:
        """An input as real numbers of the result's type, however it is stored."""
        x, info = self.input(index), self.info(index)
        require(rank in (None, x.rank), f"its input {x.type} must have {rank} axes")
        require(x.dtype.is_float or info.quantization, f"{info.name!r} has no scale")
        # The first hybrid converters put signed bytes in such tensors, and later ones did not.
        refuse_if(x.dtype == DType.u8, "uint8 weights in a float operator are not supported")
        return dequantized(x, info).cast(self.result_dtype)

    def indices(self, index: int) -> Tensor:
        x = self.input(index)
        require(x.dtype.is_integer, f"its input {index} must hold integers, not {x.dtype.value}")
        return x

    def dims(self, index: int, what: str) -> list[Dim]:
        """The elements of an input that must be known now, at least as expressions."""
        data = self.indices(index).data
        if data is None:
            raise Unsupported(f"its {what} must be known at compile time")
        require(data.size <= 1 << 16, f"its {what} cannot have {data.size} elements")
        return list(data.reshape(-1).tolist())

    def integers(self, index: int, what: str) -> list[int]:
        return [fixed(dim, f"its {what}") for dim in self.dims(index, what)]

    def integer(self, index: int, what: str) -> int:
        values = self.integers(index, what)
        require(len(values) == 1, f"its {what} must be one integer")
        return values[0]


def dequantized(x: Tensor, info: TensorInfo) -> Tensor:
    """The real numbers for which `x`, the elements of `info`, stands."""
    if (quantization := info.quantization) is None:
        return x
    scales, zeros = (
        x.constant(numbers.squeeze()).along(quantization.axis or 0, x.rank)
        for numbers in (np.array(quantization.scales, np.float32), _zero_points(info, x.dtype))
    )
    if x.data is not None:  # Weights, which float kernels want as floats.
        return (x.cast(DType.f32) - zeros.cast(DType.f32)) * scales
    return apply(ops.Dequantize(), x, scales, zeros)


def zero_point(info: TensorInfo) -> int:
    """The stored number that stands for zero."""
    if info.quantization is None:
        return 0
    refuse_if(info.quantization.axis is not None, f"{info.name!r} must have a single scale")
    return int(_zero_points(info, storage.dtype_of(info))[0])


def _zero_points(info: TensorInfo, dtype: DType) -> Array:
    assert info.quantization
    zeros, (least, most) = info.quantization.zero_points, dtype.limits
    require(
        least <= min(zeros) <= max(zeros) <= most, f"a zero point of {info.name!r} is out of range"
    )
    return np.array(zeros, dtype.numpy)


def resolve_axes(axes: Iterable[int], rank: int) -> list[int]:
    """In rising order. TFLite allows repeats."""
    return sorted({resolve_axis(axis, rank) for axis in axes})
