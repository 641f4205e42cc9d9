"""Converting a model's nodes in turn, and gathering every refusal on the way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from onnx import NodeProto, SparseTensorProto, TensorProto, defs

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.errors import ModelError, Refusal, UnsupportedError
from edgekiln.frontends.onnx import storage
from edgekiln.frontends.onnx.converters import CONVERTERS, Converter
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.onnx.topology import label
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import CONSTANT_ONLY, Tensor, constant

DEFAULT_DOMAIN = ("", "ai.onnx")


@dataclass(frozen=True)
class Source:
    """What a model says whatever the shapes of its inputs."""

    opset: int
    nodes: Sequence[NodeProto]
    initializers: Mapping[str, TensorProto | SparseTensorProto]
    outputs: tuple[str, ...]
    folder: Path | None
    _arrays: dict[str, Array] = field(default_factory=dict)

    def initializer(self, name: str) -> Array:
        """Read once, so that graphs for different shapes share their weights."""
        if name not in self._arrays:
            self._arrays[name] = storage.read(self.initializers[name], self.folder)
        return self._arrays[name]


class _Unknown(Exception):
    """Nothing is known of a tensor, through no fault of the node that reads it."""


def find_converter(proto: NodeProto) -> Converter | None:
    return CONVERTERS.get(proto.op_type) if proto.domain in DEFAULT_DOMAIN else None


class Importer:
    """One conversion. Inputs left out of `inputs` are unknown, like a refused node's outputs."""

    def __init__(self, source: Source, inputs: Mapping[str, ir.TensorType]) -> None:
        self.refusals: list[Refusal] = []
        self._source = source
        self._builder = builder = ir.Builder()
        self._tensors = {
            name: Tensor(builder, builder.input(name, type), type.dtype)
            for name, type in inputs.items()
        }
        self._used = {*source.outputs, *(name for node in source.nodes for name in node.input)}
        self._outputs: dict[str, ir.Value] = {}

    def run(self) -> None:
        for proto in self._source.nodes:
            prefix = "" if proto.domain in DEFAULT_DOMAIN else f"{proto.domain}."
            with self._blaming(label(proto), f"{prefix}{proto.op_type}"):
                self._convert(proto)
        for name in self._source.outputs:
            with self._blaming(name, "output"):
                self._outputs[name] = self._output(name)

    def graph(self) -> ir.Graph:
        if self.refusals:
            raise UnsupportedError(self.refusals)
        # Folding leaves every intermediate constant behind, and some are as large as weights.
        return self._builder.finish(self._outputs).without_dead_nodes()

    @contextmanager
    def _blaming(self, name: str, op: str) -> Iterator[None]:
        """Attribute to one node of the model whatever is built, refused or found faulty."""
        self._builder.origins = (name,)
        try:
            yield
        except _Unknown:
            pass
        except Unsupported as reason:
            self.refusals.append(Refusal(name, op, str(reason)))
        except ValueError as fault:  # InvalidGraph, or NumPy's verdict on a constant.
            raise ModelError(f"node {name!r} ({op}): {fault}") from fault
        except (MemoryError, OverflowError) as fault:
            raise ModelError(f"node {name!r} ({op}): a size or a number is too large") from fault

    def _convert(self, proto: NodeProto) -> None:
        converter = find_converter(proto)
        if converter is None:
            raise Unsupported("this operator is not supported")
        node = Node(proto, self._source.opset, self._builder, self._tensor, self._source.folder)
        try:
            converted = converter(node)
        except _Unknown:
            # The converter stopped early, but would never have read what the standard lacks.
            _refuse_attributes(node.unread_attributes - _standard_attributes(node))
            raise
        _refuse_attributes(node.unread_attributes)
        ir.require(not node.unread_inputs, f"it has too many inputs for opset {node.opset}")
        self._bind(proto.output, [converted] if isinstance(converted, Tensor) else converted)

    def _bind(self, names: Sequence[str], results: Sequence[Tensor]) -> None:
        for name in filter(None, names[len(results) :]):
            refuse_if(name in self._used, f"its output {name!r} is not supported")
        for name, result in zip(names, results, strict=False):
            if name:
                self._define(name, result)

    def _define(self, name: str, tensor: Tensor) -> None:
        tensor.value.name = tensor.value.name or name
        self._tensors[name] = tensor

    def _tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            if name not in self._source.initializers:
                raise _Unknown
            self._define(name, constant(self._builder, self._source.initializer(name)))
        return self._tensors[name]

    def _output(self, name: str) -> ir.Value:
        tensor = self._tensor(name)
        refuse_if(tensor.dtype in CONSTANT_ONLY, f"{tensor.dtype.value} outputs are not supported")
        refuse_if(tensor.is_symbolic, "a dimension that varies cannot be an output")
        return tensor.value


def _refuse_attributes(names: set[str]) -> None:
    if names:
        listed = ", ".join(sorted(map(repr, names)))
        raise Unsupported(f"unsupported attribute{'s' * (len(names) > 1)} {listed}")


def _standard_attributes(node: Node) -> set[str]:
    try:
        return set(defs.get_schema(node.op_type, node.opset).attributes)
    except defs.SchemaError:  # The op is newer than the installed onnx package.
        return node.unread_attributes
