"""One layer, as its converter sees it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from edgekiln.dtypes import Array, DType
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.closure import Closure
from edgekiln.frontends.known import known
from edgekiln.frontends.openvino import storage
from edgekiln.frontends.openvino.parsing import Layer, Network, Output
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.ir import Builder, require
from edgekiln.symbolic import Dim


class Scope(Protocol):
    """The network that is being converted."""

    builder: Builder
    weights: storage.Weights

    def tensor(self, output: Output) -> Tensor: ...

    def capture(self, outer: Tensor, closure: Closure | None) -> Tensor:
        """`outer` as seen from a body that is built in `closure`, or else in place."""

    def call(
        self, body: Network, arguments: Mapping[int, Tensor], closure: Closure | None
    ) -> dict[int, Tensor]:
        """A body's Results from its Parameters, both keyed by the layers' ids."""


class Node:
    """Remembers which inputs the converter reads, so that none is dropped in silence."""

    def __init__(self, layer: Layer, scope: Scope) -> None:
        self.layer, self.scope = layer, scope
        self.attributes = layer.attributes
        self.kind = layer.kind.lower()
        """In lower case, since files spell both ReLU and Relu."""
        self.unread_inputs = set(range(len(layer.sources)))

    @property
    def opset(self) -> int:
        return int(self.layer.version.removeprefix("opset"))

    def constant(self, data: Array, dtype: DType | None = None) -> Tensor:
        return constant(self.scope.builder, data, dtype)

    def dtype(self, attribute: str, default: str | None = None) -> DType:
        """The type in which to compute what has the named one."""
        name = self.attributes.text(attribute, default)
        return DType.f32 if name in ("f16", "bf16") else storage.element_type(name)

    def is_read(self, output: int) -> bool:
        return output in self.layer.read

    def has_input(self, position: int) -> bool:
        return position < len(self.layer.sources)

    def ignore_input(self, position: int) -> None:
        """Vouch that this input cannot change the result."""
        self.unread_inputs.discard(position)

    def input(self, position: int = 0) -> Tensor:
        require(position >= 0 and self.has_input(position), f"input {position} is missing")
        self.unread_inputs.discard(position)
        return self.scope.tensor(self.layer.sources[position])

    def inputs(self, count: int | None = None) -> list[Tensor]:
        """The first `count` inputs, or else all of them, which must be at least one."""
        return [self.input(position) for position in range(count or len(self.layer.sources) or 1)]

    def optional(self, position: int) -> Tensor | None:
        return self.input(position) if self.has_input(position) else None

    def producer(self, position: int = 0) -> Node:
        """The layer that gives an input, for idioms whose steps fold away one by one."""
        self.input(position)
        return Node(self.layer.sources[position].layer, self.scope)

    def floats(self, position: int = 0) -> Tensor:
        x = self.input(position)
        refuse_if(not x.dtype.is_float, f"it is supported for floats, not {x.dtype.value}")
        return x

    def indices(self, position: int) -> Tensor:
        x = self.input(position)
        require(x.dtype.is_integer, f"input {position} must hold integers, not {x.dtype.value}")
        return x

    def dims(self, position: int, what: str) -> list[Dim]:
        """Integers that must be known now, at least as expressions."""
        x = self.indices(position)
        require(x.rank <= 1, f"its {what} must be a list, not {x.type}")
        return list(known(x, what).reshape(-1).tolist())

    def dim(self, position: int, what: str) -> Dim:
        dims = self.dims(position, what)
        require(len(dims) == 1, f"its {what} must be one integer")
        return dims[0]

    def integers(self, position: int, what: str) -> list[int]:
        return [fixed(dim, f"its {what}") for dim in self.dims(position, what)]

    def axis(self, position: int) -> int:
        """An input that names an axis of the first."""
        return resolve_axis(fixed(self.dim(position, "axis"), "its axis"), self.input().rank)

    def axes(self, position: int) -> list[int]:
        """An input that names axes of the first, in rising order. It may repeat some."""
        rank = self.input().rank
        return sorted({resolve_axis(axis, rank) for axis in self.integers(position, "axes")})

    def reals(self, position: int, what: str) -> list[float]:
        data = known(self.input(position), what)
        refuse_if(data.dtype == object, f"its {what} must not vary with the input's size")
        return list(map(float, data.flat))

    def real(self, position: int, what: str) -> float:
        numbers = self.reals(position, what)
        require(len(numbers) == 1, f"its {what} must be one number")
        return numbers[0]
