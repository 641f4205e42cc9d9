"""What a model says whatever the shapes of its inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from onnx import (
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
)

from edgekiln.dtypes import Array
from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.onnx import storage
from edgekiln.frontends.onnx.topology import live_nodes, reads

Opsets: TypeAlias = Mapping[str, int]
"""The version of each domain."""


def domain_of(item: NodeProto | FunctionProto | OperatorSetIdProto) -> str:
    """The default domain has two spellings, and this gives the empty one."""
    return "" if item.domain == "ai.onnx" else item.domain


def opsets_of(entries: Iterable[OperatorSetIdProto]) -> Opsets:
    return {domain_of(entry): entry.version for entry in entries}


def qualified_op(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node) else str(node.op_type)


@dataclass(frozen=True)
class Block:
    """The main graph, a nested one or a function's body, with only the nodes that matter."""

    inputs: tuple[str, ...]
    nodes: Sequence[NodeProto]
    outputs: tuple[str, ...]
    initializers: Mapping[str, TensorProto | SparseTensorProto] = field(default_factory=dict)
    _arrays: dict[str, Array] = field(default_factory=dict)

    @staticmethod
    def of(graph: GraphProto, *, is_nested: bool = False) -> Block:
        limits.check_node_count(len(graph.node))
        initializers: dict[str, TensorProto | SparseTensorProto] = {
            **{tensor.name: tensor for tensor in graph.initializer},
            **{tensor.values.name: tensor for tensor in graph.sparse_initializer},
        }
        if len(initializers) < len(graph.initializer) + len(graph.sparse_initializer):
            raise ModelError("two of the model's initializers have the same name")
        inputs = tuple(x.name for x in graph.input if x.name not in initializers)
        outputs = tuple(x.name for x in graph.output)
        nodes = live_nodes(graph.node, outputs, {*initializers, *inputs}, is_nested=is_nested)
        return Block(inputs, nodes, outputs, initializers)

    @cached_property
    def defined(self) -> set[str]:
        return {*self.inputs, *self.initializers, *(x for node in self.nodes for x in node.output)}

    @cached_property
    def used(self) -> set[str]:
        return {*self.outputs, *(name for node in self.nodes for name in reads(node))}

    def initializer(self, name: str, folder: Path | None) -> Array:
        """Read once, so that graphs for different shapes share their weights."""
        if name not in self._arrays:
            self._arrays[name] = storage.read(self.initializers[name], folder)
        return self._arrays[name]


@dataclass(frozen=True)
class Source:
    main: Block
    opsets: Opsets
    functions: Mapping[tuple[str, str, str], FunctionProto]
    """The model's own, by domain, name and overload."""
    folder: Path | None

    def function(self, call: NodeProto) -> FunctionProto | None:
        return self.functions.get((domain_of(call), call.op_type, call.overload))
