"""Converting a subgraph's operators in turn, and gathering every refusal on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.frontends import limits
from edgekiln.frontends.importing import Draft, Unknown
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.frontends.tflite import storage
from edgekiln.frontends.tflite.complex import split_complex
from edgekiln.frontends.tflite.converters import find_converter
from edgekiln.frontends.tflite.node import Node, zero_point
from edgekiln.frontends.tflite.parsing import Entry, Operator, Subgraph, TensorInfo, item


@dataclass(frozen=True)
class Source:
    """What a model says whatever the shapes of its inputs."""

    subgraphs: Sequence[Subgraph]
    entry: Entry
    _arrays: dict[TensorInfo, Array] = field(default_factory=dict)

    def array(self, info: TensorInfo) -> Array:
        """Read once, so that graphs for different shapes share their weights."""
        if info not in self._arrays:
            self._arrays[info] = storage.read(info)
        return self._arrays[info]


class Importer:
    """One conversion of a model."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.draft = Draft()
        self.values: dict[TensorInfo, ir.Value] = {}
        """What each tensor of the entry's subgraph has become."""

    def run(self, shapes: Mapping[str, ir.Shape]) -> ir.Graph:
        entry, draft = self.source.entry, self.draft
        scope = _Scope(self, draft.builder, depth=0)
        for name, info in entry.inputs:
            scope.forget([info])
            with draft.blaming(name, "input"):
                dtype = storage.dtype_of(info)
                type = ir.TensorType(dtype, tuple(shapes[name]))
                limits.check_tensor(type)
                scope.define(info, draft.input(name, type))
        scope.convert(entry.subgraph)
        for name, info in entry.outputs:
            with draft.blaming(name, "output"):
                draft.output(name, scope.tensor(info))
        return draft.graph()


class _Scope:
    """The tensors of one call of a subgraph."""

    def __init__(self, importer: Importer, builder: ir.Builder, depth: int) -> None:
        self._importer, self._builder, self._depth = importer, builder, depth
        self._tensors: dict[TensorInfo, Tensor | None] = {}
        self._names: set[str] = set()

    def convert(self, subgraph: Subgraph) -> None:
        for operator in split_complex(subgraph):
            with self._importer.draft.blaming(operator.name, operator.kind, self._builder):
                try:
                    self._convert(operator)
                except (Unsupported, Unknown):
                    self.forget(operator.outputs)
                    raise

    def forget(self, infos: Sequence[TensorInfo]) -> None:
        self._tensors.update(dict.fromkeys(infos))

    def define(self, info: TensorInfo, tensor: Tensor) -> None:
        # A value's name identifies it, but the format lets tensors share theirs.
        if not (self._depth or tensor.value.name):
            name = info.name
            while name in self._names:
                name += f" #{len(self._names)}"
            tensor.value.name = name
        self._names.add(tensor.value.name)
        self._tensors[info] = tensor
        if not self._depth:
            self._importer.values[info] = tensor.value

    def tensor(self, info: TensorInfo) -> Tensor:
        if info not in self._tensors:
            storage.dtype_of(info)  # Refuses a complex tensor, of which only the parts exist.
            is_known = info.is_constant or 0 in info.shape
            refuse_if(info.is_variable and not is_known, f"{info.name!r} is a variable")
            ir.require(is_known, f"nothing computes {info.name!r} before it is read")
            self.define(info, constant(self._builder, self._importer.source.array(info)))
        if (found := self._tensors[info]) is None:
            raise Unknown
        return found

    def state(self, info: TensorInfo, shape: ir.Shape) -> Tensor:
        """A variable tensor. Every run starts as LiteRT's first does, with zeros."""
        ir.require(info.is_variable and not info.is_constant, f"{info.name!r} is not a variable")
        refuse_if(self._depth, "variables in branches and loops are not supported")
        if info in self._tensors:
            return self.tensor(info).reshape(*shape)
        zero = np.array(zero_point(info), storage.dtype_of(info).numpy)
        return constant(self._builder, zero).broadcast(shape)

    def subgraph(self, index: int) -> Subgraph:
        return item(self._importer.source.subgraphs, index, "subgraph")

    def call(self, callee: Subgraph, builder: ir.Builder, given: Sequence[Tensor]) -> list[Tensor]:
        """Build `callee` on tensors of `builder`."""
        limits.check_nesting(self._depth + 1)
        declared = list(map(storage.dtype_of, callee.inputs))
        ir.require(declared == [x.dtype for x in given], "its inputs do not fit its subgraph's")
        scope = _Scope(self._importer, builder, self._depth + 1)
        for info, tensor in zip(callee.inputs, given, strict=True):
            scope.define(info, tensor)
        scope.convert(callee)
        return list(map(scope.tensor, callee.outputs))

    def _convert(self, operator: Operator) -> None:
        self._importer.draft.count_node()
        converter = find_converter(operator)
        ir.require(operator.outputs, "it has no outputs")
        node = Node(operator, self, self._builder)
        converted = converter(node)
        results = [converted] if isinstance(converted, Tensor) else converted
        refuse_if(node.has_unread_options, "its options are not supported")
        ir.require(not node.unread_inputs, "it has too many inputs")
        ir.require(len(results) == len(operator.outputs), f"it must have {len(results)} outputs")
        for info, result in zip(operator.outputs, results, strict=True):
            is_new = not (info in self._tensors or info.is_constant)
            ir.require(is_new, f"{info.name!r} is defined twice")
            fits = storage.dtype_of(info) == result.dtype
            ir.require(fits, f"it gives {result.dtype.value}, not {info.element_type}")
            self.define(info, result)
