"""Element types, shared by the graph IR, the loop IR and the runtime."""

from __future__ import annotations

from enum import Enum
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


class DType(Enum):
    """An element type. The name is its spelling in IR text, and the value NumPy's."""

    f16 = "float16"
    f32 = "float32"
    f64 = "float64"
    i8 = "int8"
    i16 = "int16"
    i32 = "int32"
    i64 = "int64"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"
    bool = "bool"

    def __init__(self, numpy_name: str) -> None:
        self.numpy: np.dtype[Any] = np.dtype(numpy_name)
        self.size = self.numpy.itemsize
        self.is_float = self.numpy.kind == "f"
        self.is_signed = self.numpy.kind == "i"
        self.is_integer = self.numpy.kind in "iu"

    @property
    def limits(self) -> tuple[int, int]:
        """An integer type's least and greatest values."""
        found = np.iinfo(self.numpy)
        return found.min, found.max

    @property
    def unsigned(self) -> DType:
        return DType(f"uint{8 * self.size}")

    @staticmethod
    def of(array: Array) -> DType:
        """An array's element type. Arrays of objects hold symbolic dimensions."""
        return DType.i64 if array.dtype == object else DType(array.dtype.name)

    def __str__(self) -> str:
        return self.name
