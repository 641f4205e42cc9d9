"""Converting a graph's nodes in turn, and gathering every refusal on the way."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.frontends.importing import Draft
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.frontends.torch import sizes
from edgekiln.frontends.torch.converters import find_converter, name_of
from edgekiln.frontends.torch.node import Node, dtype_of, examples_of
from edgekiln.symbolic import Expr

_NEVER: dict[str, Any] = {"TensorType": (), "NumberType": (), "SymIntType": Tensor}
"""What an argument of each declared type cannot be. Others must be plain values."""


def array_of(tensor: Any) -> Array:
    """The same memory, for a tensor that `dtype_of` accepts."""
    array: Array = tensor.numpy(force=True)
    return array


class Importer:
    """One conversion. Its owner says what the placeholders are, then has each node converted."""

    def __init__(self) -> None:
        self.draft = Draft()
        self.builder = self.draft.builder
        self.values: dict[Any, Any] = {}
        """For each node a tensor, a number, or a list of them."""

    def convert(self, node: Any) -> None:
        """A refused node gets no value, and those that depend on it are only looked up."""
        with self.draft.blaming(node.name, name_of(node.target)):
            try:
                if all(x in self.values for x in node.all_input_nodes):
                    self.values[node] = self._value(node)
                elif not sizes.is_arithmetic(node.target):
                    find_converter(node.target)
            except ir.InvalidGraph as fault:  # PyTorch has found the graph valid.
                raise Unsupported(fault) from None

    def bind(self, node: Any, given: Any) -> None:
        """Makes a placeholder a constant."""
        with self.draft.blaming(node.name, "constant"):
            self.values[node] = self._constant(given)

    def _constant(self, given: Any) -> Any:
        if not isinstance(given, torch.Tensor):
            return given
        dtype_of(given)
        return constant(self.builder, array_of(given))

    def _value(self, fx: Any) -> Any:
        node = Node(fx, self.builder)
        if fx.op == "get_attr":
            return self._constant(operator.attrgetter(fx.target)(fx.graph.owning_module))
        given, named = torch.fx.map_arg((fx.args, fx.kwargs), self.values.__getitem__)
        if sizes.is_arithmetic(fx.target):
            is_pick = fx.target is operator.getitem
            result = given[0][given[1]] if is_pick else sizes.compute(node, given)
        else:
            converter = find_converter(fx.target)
            result = _settled(node, converter(node, *_in_order(fx.target._schema, given, named)))
        if isinstance(result, Tensor) and not result.value.name:
            result.value.name = fx.name
        return result


def _in_order(schema: Any, given: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    """All of an operator's arguments."""
    rest = (named.get(x.name, x.default_value) for x in schema.arguments[len(given) :])
    arguments = [*given, *rest]
    for declared, argument in zip(schema.arguments, arguments, strict=True):
        kind = declared.real_type
        while kind.kind() in ("ListType", "OptionalType"):
            kind = kind.getElementType()
        banned = _NEVER.get(kind.kind(), Tensor | Expr)
        listed = argument if isinstance(argument, list | tuple) else [argument]
        refuse_if(any(isinstance(x, banned) for x in listed), f"its {declared.name} varies")
    return arguments


def _settled(node: Node, converted: Any) -> Any:
    """In the types that tracing found. A converter may leave out results that are seldom read."""
    examples = examples_of(node.fx)
    if not isinstance(converted, list):
        is_tensor = isinstance(examples[0], torch.Tensor)
        return converted.cast(dtype_of(examples[0])) if is_tensor else converted
    for position in range(len(converted), len(examples)):
        refuse_if(node.wants(position), f"its result {position} is not supported")
    found = [x.cast(dtype_of(example)) for x, example in zip(converted, examples, strict=False)]
    return found + [None] * (len(examples) - len(found))
