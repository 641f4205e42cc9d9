"""A loaded ONNX model: its interface now, and its graph once the inputs' shapes are chosen."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TensorShapeProto, ValueInfoProto

from edgekiln.dtypes import Array
from edgekiln.errors import InputError, ModelError, Refusal, UnsupportedError
from edgekiln.frontends import limits
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.onnx import storage
from edgekiln.frontends.onnx.functions import find_schema
from edgekiln.frontends.onnx.importer import convert
from edgekiln.frontends.onnx.parsing import parse
from edgekiln.frontends.onnx.scope import has_definition
from edgekiln.frontends.onnx.source import Block, Opsets, Source, domain_of, opsets_of
from edgekiln.frontends.onnx.topology import nested_nodes, subgraphs
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.ir import Graph, InvalidGraph, Quantization, Shape, TensorType, require

OPSETS = range(7, 30)
"""The versions of the default domain whose meaning the converters know."""


@dataclass(frozen=True)
class OnnxModel:
    inputs: tuple[DeclaredInput, ...]
    external_files: tuple[str, ...]
    """The files that hold its tensors, relative to the model's folder."""
    _source: Source = field(repr=False)
    output_quantizations: Mapping[str, Quantization] = field(default_factory=dict)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._source.main.outputs))

    def to_graph(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
    ) -> Graph:
        """The model in core ops, for a shape of each input. Dimensions may be symbolic.

        The graph is right only for the given `values`, which `ValuesNeeded` asks for.
        """
        if missing := [x.name for x in self.inputs if x.name not in shapes]:
            raise InputError(f"no shape is given for the input {missing[0]!r}")
        types = {x.name: TensorType(x.dtype, tuple(shapes[x.name])) for x in self.inputs}
        for name, type in types.items():
            if type.rank > limits.MOST_RANK:
                raise ModelError(f"input {name!r} exceeds the limit of {limits.MOST_RANK} axes")
        return convert(self._source, types, values or {}).graph()


def load(data: bytes, folder: Path | None, fetch: storage.Fetch | None = None) -> OnnxModel:
    """Read a model, whose external data lies in `folder` or is put there by `fetch`."""
    proto = parse(data)
    source = _source(proto, folder)
    inputs, refusals = _inputs(proto.graph, source.main.initializers)
    external = filter(storage.is_external, _stored_tensors(source))
    files = {storage.locate(tensor, folder, fetch).location for tensor in external}
    if refusals or not all(has_definition(node, source) for node in source.main.nodes):
        _refuse(source, inputs, refusals)
    return OnnxModel(tuple(inputs), tuple(sorted(files)), source)


def _source(proto: ModelProto, folder: Path | None) -> Source:
    graph = proto.graph
    if not graph.output:
        raise ModelError("the model has no outputs")
    if not all(x.name and isinstance(x.name, str) for x in (*graph.input, *graph.output)):
        raise ModelError("one of the model's inputs or outputs has no readable name")
    main, opsets = Block.of(graph), opsets_of(proto.opset_import)
    functions = {(domain_of(f), f.name, f.overload): f for f in proto.functions}
    _check_opset(graph.node, opsets)
    for function in functions.values():
        _check_opset(function.node, {**opsets, **opsets_of(function.opset_import)})
    return Source(main, opsets, functions, folder)


def _check_opset(nodes: Iterable[NodeProto], opsets: Opsets) -> None:
    standard = [node for node in nested_nodes(nodes) if not domain_of(node)]
    if not standard or (version := opsets.get("")) in OPSETS:
        return
    if version is None:
        raise ModelError("the model does not say which ONNX opset it uses")

    def is_unchanged(node: NodeProto) -> bool:
        schema = find_schema(node, {"": OPSETS[0]})
        return schema is not None and schema.since_version <= version

    if version > OPSETS[-1] or not all(map(is_unchanged, standard)):
        raise ModelError(
            f"the model uses ONNX opset {version}, but only {OPSETS[0]} to {OPSETS[-1]} are "
            "supported; onnx.version_converter may be able to convert it"
        )


def _inputs(
    graph: GraphProto, initializers: Collection[str]
) -> tuple[list[DeclaredInput], list[Refusal]]:
    inputs: dict[str, DeclaredInput] = {}
    refusals: list[Refusal] = []
    for info in graph.input:
        try:
            require(info.name not in inputs, "it is declared twice")
            if info.name not in initializers:
                inputs[info.name] = _declared(info)
        except Unsupported as reason:
            refusals.append(Refusal(info.name, "input", str(reason)))
        except InvalidGraph as fault:
            raise ModelError(f"input {info.name!r}: {fault}") from None
    return list(inputs.values()), refusals


def _declared(info: ValueInfoProto) -> DeclaredInput:
    kind = info.type.WhichOneof("value")
    require(kind, "it has no type")
    refuse_if(kind != "tensor_type", f"only tensors are supported, and this is of {kind}")
    type = info.type.tensor_type
    shape = tuple(map(_declared_dim, type.shape.dim)) if type.HasField("shape") else None
    return DeclaredInput(info.name, storage.element_type(type.elem_type), shape)


def _declared_dim(dim: TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    # These stand for "any size", so two of them need not be equal.
    return None if dim.dim_param in ("", "?", "-1", "None") else str(dim.dim_param)


def _stored_tensors(source: Source) -> Iterator[TensorProto]:
    """Those that some output depends on."""
    main = source.main
    stored = [tensor for name, tensor in main.initializers.items() if name in main.used]
    defining = (node for function in source.functions.values() for node in function.node)
    for node in nested_nodes([*main.nodes, *defining]):
        stored += (a.t for a in node.attribute if a.type == a.TENSOR)
        stored += (a.sparse_tensor for a in node.attribute if a.type == a.SPARSE_TENSOR)
        for graph in subgraphs(node):
            stored += [*graph.initializer, *graph.sparse_initializer]
    for tensor in stored:
        yield from [tensor] if isinstance(tensor, TensorProto) else [tensor.values, tensor.indices]


def _refuse(source: Source, inputs: Sequence[DeclaredInput], found: Sequence[Refusal]) -> NoReturn:
    """List what is `found`, and whatever else the shapes that are already fixed can reveal."""
    types = {
        x.name: TensorType(x.dtype, shape)
        for x in inputs
        if (shape := tuple(dim for dim in x.shape or () if isinstance(dim, int))) == x.shape
    }
    raise UnsupportedError([*found, *convert(source, types, {}).refusals])
