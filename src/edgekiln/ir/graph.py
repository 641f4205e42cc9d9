"""Graphs of ops in single-assignment form.

A finished graph is never edited. A pass reads one graph and builds the next with a `Builder`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir.op import Op
from edgekiln.ir.types import TensorType
from edgekiln.symbolic import Dim, Symbol, symbols_of


@dataclass(eq=False)
class Value:
    """A tensor. One that has a name equals the source model's tensor of that name."""

    type: TensorType
    name: str = ""
    producer: Node | None = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def op(self) -> Op | None:
        return self.producer.op if self.producer else None

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.producer.inputs if self.producer else ()

    @property
    def constant(self) -> Array | None:
        return self.op.data if isinstance(self.op, Constant) else None


@dataclass(eq=False)
class Node:
    """One use of an op. `origins` names the nodes of the source model that it stands for."""

    op: Op
    inputs: tuple[Value, ...]
    results: tuple[Value, ...]
    origins: tuple[str, ...] = ()

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def macs(self) -> Dim:
        return self.op.macs([value.type for value in self.inputs], self.results[0].type)


@dataclass(eq=False, frozen=True)
class Graph:
    """Nodes in an order that defines each value before its use.

    A graph nested in an op is closed: it sees only its own inputs.
    """

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Value]

    @property
    def macs(self) -> Dim:
        return sum(node.macs for node in self.nodes)

    @property
    def symbols(self) -> list[Symbol]:
        found = symbols_of(dim for value in self.inputs for dim in value.shape)
        return sorted(found, key=str)

    def without_dead_nodes(self) -> Graph:
        needed = set(self.outputs.values())
        live = []
        for node in reversed(self.nodes):
            if node.op.defines_symbol or not needed.isdisjoint(node.results):
                needed.update(node.inputs)
                live.append(node)
        return Graph(self.inputs, tuple(reversed(live)), self.outputs)

    def users(self) -> Mapping[Value, list[Node | None]]:
        """The nodes that read each value, once per operand. None stands for the caller."""
        users: dict[Value, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for value in node.inputs:
                users[value].append(node)
        for value in self.outputs.values():
            users[value].append(None)
        return users


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """A known tensor. Shape arithmetic on symbolic dimensions makes arrays of `Dim` objects."""

    data: Array

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(DType.of(self.data), self.data.shape)

    def reference(self, *operands: Array) -> Array:
        return self.data


class Builder:
    """Appends nodes to a growing graph, inferring their types."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.origins: tuple[str, ...] = ()
        """Given to each new node."""

    def input(self, name: str, type: TensorType) -> Value:
        self.inputs.append(Value(type, name))
        return self.inputs[-1]

    def constant(self, data: Array | np.generic) -> Value:
        return self.apply(Constant(np.asarray(data)))

    def apply(self, op: Op, *inputs: Value) -> Value:
        (result,) = self.apply_many(op, *inputs)
        return result

    def apply_many(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        return self.append(op, inputs, map(Value, infer(op, inputs)), self.origins)

    def copy(self, node: Node, inputs: Sequence[Value]) -> tuple[Value, ...]:
        """Repeat a node of another graph on `inputs`, keeping its types and names."""
        results = (Value(result.type, result.name) for result in node.results)
        return self.append(node.op, inputs, results, node.origins)

    def append(
        self, op: Op, inputs: Sequence[Value], results: Iterable[Value], origins: tuple[str, ...]
    ) -> tuple[Value, ...]:
        node = Node(op, tuple(inputs), tuple(results), origins)
        for result in node.results:
            result.producer = node
        self.nodes.append(node)
        return node.results

    def finish(self, outputs: Mapping[str, Value]) -> Graph:
        return Graph(tuple(self.inputs), tuple(self.nodes), dict(outputs))


def infer(op: Op, inputs: Sequence[Value]) -> tuple[TensorType, ...]:
    types = op.infer(*(value.type for value in inputs))
    return types if isinstance(types, tuple) else (types,)
