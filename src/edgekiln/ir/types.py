"""Tensor types."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

from edgekiln.dtypes import DType
from edgekiln.symbolic import Dim, product

Shape: TypeAlias = tuple[Dim, ...]
Index: TypeAlias = tuple[Dim, ...]

Layout: TypeAlias = tuple[int, ...]
"""Axes from slowest to fastest in memory. Channel-last storage of NCHW is (0, 2, 3, 1)."""


@dataclass(frozen=True)
class Quantization:
    """`real = scale * (stored - zero_point)`, for the whole tensor or for each slice of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None


@dataclass(frozen=True)
class TensorType:
    """What a value holds.

    Shapes are logical, and a layout only says how a stored tensor is ordered. So choosing a layout
    never changes what an op means, and a transpose need not move anything.
    """

    dtype: DType
    shape: Shape
    quantization: Quantization | None = None
    layout: Layout | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        shape = tuple(dim for dim in self.shape if isinstance(dim, int))
        require(len(shape) == self.rank, f"{self} must have a fixed shape here")
        return shape

    def with_layout(self, layout: Layout | None) -> TensorType:
        return replace(self, layout=layout)

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class InvalidGraph(ValueError):
    """Types or attributes that do not fit together. Whoever built the node says whose fault."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidGraph(message)
