"""Converting the nodes of one block, and through them the blocks that they hold or call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from onnx import GraphProto, NodeProto

from edgekiln import ir
from edgekiln.frontends import limits
from edgekiln.frontends.closure import Closure
from edgekiln.frontends.importing import Draft, Unknown, inner_node
from edgekiln.frontends.onnx import functions
from edgekiln.frontends.onnx.converters import CONVERTERS, Converter
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.onnx.rounding import Lookup, Outputs, rounded_once
from edgekiln.frontends.onnx.source import Block, Opsets, Source, domain_of, opsets_of, qualified_op
from edgekiln.frontends.onnx.topology import label
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor, constant


@dataclass
class Conversion:
    """What all the scopes of one import share."""

    source: Source
    draft: Draft


def has_definition(node: NodeProto, source: Source) -> bool:
    if source.function(node) or (domain_of(node), node.op_type) in CONVERTERS:
        return True
    schema = functions.find_schema(node, source.opsets)
    return schema is not None and functions.has_body(schema)


def _undefined(name: str) -> Tensor:
    raise ir.InvalidGraph(f"it needs the tensor {name!r}, which nothing defines")


@dataclass
class Scope:
    conversion: Conversion
    block: Block
    opsets: Opsets
    builder: ir.Builder
    enclosing: Callable[[str], Tensor] = _undefined
    depth: int = 0
    _tensors: dict[str, Tensor] = field(default_factory=dict)

    def define(self, name: str, tensor: Tensor) -> None:
        if self.depth == 0:  # Deeper names are not unique in the model.
            tensor.value.name = tensor.value.name or name
        self._tensors[name] = tensor

    def tensor(self, name: str) -> Tensor:
        if name in self._tensors:
            pass
        elif name in self.block.initializers:
            data = self.block.initializer(name, self.conversion.source.folder)
            self.define(name, constant(self.builder, data))
        elif name in self.block.defined:
            raise Unknown
        else:
            self.define(name, self.enclosing(name))
        return self._tensors[name]

    def convert(self, proto: NodeProto) -> None:
        self.conversion.draft.count_node()
        if self.conversion.source.function(proto):  # Its nodes each round for themselves.
            outputs = self._call(proto, self.tensor)
        else:
            converter = CONVERTERS.get((domain_of(proto), proto.op_type))
            convert = partial(self._apply, converter) if converter else self._call
            outputs = rounded_once(proto, partial(convert, proto), self.tensor, self.builder)
        for name, tensor in outputs.items():
            self.define(name, tensor)

    def _apply(self, converter: Converter, proto: NodeProto, lookup: Lookup) -> Outputs:
        opset = self.opsets.get(domain_of(proto), 1)
        folder = self.conversion.source.folder
        node = Node(proto, opset, self.builder, lookup, folder, self._nested)
        try:
            converted = converter(node)
        except Unknown:
            # The converter stopped early, but would never have read what the standard lacks.
            if schema := functions.find_schema(proto, self.opsets):
                _refuse_attributes(node.unread_attributes - set(schema.attributes))
            raise
        _refuse_attributes(node.unread_attributes)
        ir.require(not node.unread_inputs, f"it has too many inputs for opset {opset}")
        results = [converted] if isinstance(converted, Tensor) else converted
        for name in filter(None, proto.output[len(results) :]):
            refuse_if(name in self.block.used, f"its output {name!r} is not supported")
        return {name: x for name, x in zip(proto.output, results, strict=False) if name}

    def _call(self, proto: NodeProto, lookup: Lookup) -> Outputs:
        """Convert the node's definition in its place."""
        function = self.conversion.source.function(proto)
        if function is None:
            schema = functions.find_schema(proto, self.opsets)
            if schema is None or not functions.has_body(schema):
                raise Unsupported("this operator is not supported")
            types = [lookup(name).type if name else None for name in proto.input]
            opset = self.opsets[domain_of(proto)]
            function = functions.standard_function(schema, proto, opset, types)
        block = functions.instantiate(function, proto, self.block.used)
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        inner = Scope(self.conversion, block, opsets, self.builder, depth=self.depth + 1)
        results = inner._run([lookup(name) for name in proto.input if name], is_call=True)
        names = [name for name in proto.output if name and name in self.block.used]
        return dict(zip(names, results, strict=True))

    def _nested(
        self, graph: GraphProto, arguments: Sequence[Tensor], closure: Closure | None
    ) -> list[Tensor]:
        def enclosing(name: str) -> Tensor:
            outer = self.tensor(name)
            if closure is None:
                return outer
            inner = closure.capture(outer)
            self.conversion.draft.captures[inner.value] = outer.value
            return inner

        block, builder = Block.of(graph, is_nested=True), (closure or self).builder
        inner = Scope(self.conversion, block, self.opsets, builder, enclosing, self.depth + 1)
        return inner._run(arguments, is_call=False)

    def _run(self, arguments: Sequence[Tensor], *, is_call: bool) -> list[Tensor]:
        """Convert an inner block. What goes wrong is reported against the outermost node."""
        limits.check_nesting(self.depth)
        inputs, origins = self.block.inputs, self.builder.origins
        ir.require(len(arguments) == len(inputs), f"its graph must have {len(arguments)} inputs")
        self._tensors.update(zip(inputs, arguments, strict=True))
        for proto in self.block.nodes:
            op = qualified_op(proto)
            where = f"{op} in its definition" if is_call else f"its node {label(proto)!r} ({op})"
            with inner_node(self.builder, origins if is_call else (label(proto),), where):
                self.convert(proto)
        return [self.tensor(name) for name in self.block.outputs]


def _refuse_attributes(names: set[str]) -> None:
    if names:
        listed = ", ".join(sorted(map(repr, names)))
        raise Unsupported(f"unsupported attribute{'s' * (len(names) > 1)} {listed}")
