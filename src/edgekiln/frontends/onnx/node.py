"""One ONNX node as its converter sees it.

A node notes which of its attributes and inputs are read, so that none can be dropped unnoticed.
"""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from onnx import AttributeProto, GraphProto, NodeProto, helper

from edgekiln.dtypes import Array, DType
from edgekiln.frontends.closure import Closure, Step
from edgekiln.frontends.known import known
from edgekiln.frontends.onnx import storage
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.ir import Builder, InvalidGraph, require
from edgekiln.symbolic import Dim

T = TypeVar("T")


class Node:
    """Getters without a default insist that the attribute or input is there."""

    def __init__(
        self,
        proto: NodeProto,
        opset: int,
        builder: Builder,
        lookup: Callable[[str], Tensor],
        folder: Path | None,
        nest: Callable[[GraphProto, Sequence[Tensor], Closure | None], list[Tensor]],
    ) -> None:
        self.op_type = proto.op_type
        self.opset = opset
        self.outputs: Sequence[str] = proto.output
        self.builder = builder
        self._lookup = lookup
        self._folder = folder
        self._nest = nest
        self._inputs = list(proto.input)
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        require(len(self._attributes) == len(proto.attribute), "an attribute is given twice")
        self.unread_attributes = set(self._attributes)
        self.unread_inputs = {position for position, name in enumerate(self._inputs) if name}

    def constant(self, data: Array) -> Tensor:
        return constant(self.builder, data)

    def restated(self, op_type: str, operands: Sequence[Tensor | None], opset: int) -> "Node":
        """As another op on other inputs, so that one converter can hand its work to another."""
        other, given = copy(self), {str(i): x for i, x in enumerate(operands) if x}
        other._inputs = [str(i) if x else "" for i, x in enumerate(operands)]
        other._lookup, other.opset, other.unread_inputs = given.__getitem__, opset, set()
        other.op_type = op_type
        return other

    # Attributes

    def has(self, name: str) -> bool:
        return name in self._attributes

    def ignore(self, *names: str) -> None:
        """Vouch that these attributes cannot change the result."""
        self.unread_attributes.difference_update(names)

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self._attribute(name, AttributeProto.INT, default))

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        return list(self._attribute(name, AttributeProto.INTS, default))

    def real(self, name: str, default: float | None = None) -> float:
        return float(self._attribute(name, AttributeProto.FLOAT, default))

    def reals(self, name: str) -> list[float]:
        return list(self._attribute(name, AttributeProto.FLOATS, None))

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.integer(name, default)
        require(value in (0, 1), f"attribute {name!r} must be 0 or 1, not {value}")
        return bool(value)

    def text(self, name: str) -> str:
        text: bytes = self._attribute(name, AttributeProto.STRING, None)
        return text.decode(errors="replace")

    def dtype(self, name: str) -> DType | None:
        """An element type, unless the attribute is absent or leaves it undefined."""
        code = self.integer(name, 0)
        return storage.element_type(code) if code else None

    def choice(self, name: str, options: Collection[str]) -> str:
        """One of `options`, the first by default."""
        text: bytes = self._attribute(name, AttributeProto.STRING, b"")
        chosen = text.decode(errors="replace") or next(iter(options))
        require(chosen in options, f"{name} is {chosen!r}, not one of {', '.join(options)}")
        return chosen

    def texts(self, name: str, default: Sequence[str]) -> list[str]:
        listed = self._attribute(name, AttributeProto.STRINGS, [x.encode() for x in default])
        return [text.decode(errors="replace") for text in listed]

    def array(self, name: str, *, sparse: bool = False) -> Array:
        kind = AttributeProto.SPARSE_TENSOR if sparse else AttributeProto.TENSOR
        return storage.read(self._attribute(name, kind, None), self._folder)

    def graph(self, name: str) -> Step:
        """Converts a nested graph on arguments, into a closure or else in the node's own place."""
        return partial(self._nest, self._attribute(name, AttributeProto.GRAPH, None))

    def _attribute(self, name: str, kind: AttributeProto.AttributeType, default: object) -> Any:
        attribute = self._attributes.get(name)
        if attribute is None:
            require(default is not None, f"attribute {name!r} is missing")
            return default
        self.unread_attributes.discard(name)
        if attribute.type != kind or attribute.ref_attr_name:
            expected = AttributeProto.AttributeType.Name(kind).lower()
            raise InvalidGraph(f"attribute {name!r} must be of type {expected}")
        return helper.get_attribute_value(attribute)

    # Inputs

    def has_input(self, position: int) -> bool:
        return position < len(self._inputs) and bool(self._inputs[position])

    def ignore_input(self, position: int) -> None:
        """Vouch that this input cannot change the result."""
        self.unread_inputs.discard(position)

    def input(self, position: int = 0) -> Tensor:
        require(self.has_input(position), f"input {position} is missing")
        self.unread_inputs.discard(position)
        return self._lookup(self._inputs[position])

    def inputs(self, count: int | None = None) -> list[Tensor]:
        """The first `count` inputs, or else all of them, which must be at least one."""
        return [self.input(position) for position in range(count or len(self._inputs) or 1)]

    def inputs_from(self, first: int) -> list[Tensor]:
        return [self.input(position) for position in range(first, len(self._inputs))]

    def optional(self, position: int) -> Tensor | None:
        return self.input(position) if self.has_input(position) else None

    def known(self, position: int, what: str) -> Array:
        """An input that must not wait for run time. It may hold symbolic dimensions."""
        return known(self.input(position), what)

    def numbers(self, position: int, what: str) -> Array:
        """Like `known`, but without symbols."""
        data = self.known(position, what)
        refuse_if(data.dtype == object, f"its {what} must not vary with the input's size")
        return data

    def dims(self, position: int, what: str) -> list[Dim]:
        """A known list of integers."""
        data, dtype = self.known(position, what), self.input(position).dtype
        is_list = dtype in (DType.i32, DType.i64) and data.ndim <= 1
        require(is_list, f"its {what} must be a list of integers, not {dtype}{list(data.shape)}")
        return list(data.reshape(-1).tolist())

    def dim(self, position: int, what: str) -> Dim:
        """One known integer."""
        dims = self.dims(position, what)
        require(len(dims) == 1, f"its {what} must be one integer, not {dims}")
        return dims[0]

    def moved_dims(self, name: str, position: int, *, since: int) -> list[Dim] | None:
        """An optional list that was an attribute until opset `since` made it an input."""
        if self.opset < since:
            return [*self.integers(name)] if self.has(name) else None
        return self.dims(position, name) if self.has_input(position) else None

    def moved_integers(self, name: str, position: int, *, since: int) -> list[int] | None:
        dims = self.moved_dims(name, position, since=since)
        return None if dims is None else [fixed(dim, f"each of its {name}") for dim in dims]


def needed(item: T | None, what: str) -> T:
    if item is None:
        raise InvalidGraph(f"its {what} are missing")
    return item
