"""A model's inputs, outputs and metadata, as onnxruntime describes them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from onnx import ModelProto, TensorProto, TensorShapeProto, ValueInfoProto, checker, shape_inference

_NO_VERSION = 2**63 - 1
_FIRST_IR_WITH_OVERRIDES = 4


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]
    """An open dimension is its name, or None. An unknown rank gives an empty list."""


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int


def metadata(model: ModelProto) -> ModelMetadata:
    return ModelMetadata(
        custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
        description=model.doc_string,
        domain=model.domain,
        graph_description=model.graph.doc_string,
        graph_name=model.graph.name,
        producer_name=model.producer_name,
        version=model.model_version if model.HasField("model_version") else _NO_VERSION,
    )


def inputs(model: ModelProto) -> tuple[list[NodeArg], list[NodeArg]]:
    """Those that a run needs, and the initializers that it may override."""
    graph = model.graph
    stored = {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    needed = [_described(x) for x in graph.input if x.name not in stored]
    if model.ir_version < _FIRST_IR_WITH_OVERRIDES:
        return needed, []
    return needed, [_described(x) for x in graph.input if x.name in stored]


def outputs(model: ModelProto) -> list[NodeArg]:
    """What the file declares, with whatever inference adds. This changes `model`."""
    graph = model.graph
    if all(map(_is_fixed, graph.output)):
        return list(map(_described, graph.output))
    declared = [*graph.input, *graph.value_info, *graph.output]
    dims = [dim for x in declared for dim in x.type.tensor_type.shape.dim]
    for dim in dims:
        if dim.dim_value < 0:
            dim.ClearField("dim_value")
    own_names = {dim.dim_param for dim in dims}
    with suppress(shape_inference.InferenceError, checker.ValidationError):
        # onnxruntime follows computed shapes only by folding constants.
        folds = all(map(_is_fixed, graph.input))
        graph = shape_inference.infer_shapes(model, data_prop=folds).graph
    return [_described(x, own_names) for x in graph.output]


def type_name(element_type: int) -> str:
    return f"tensor({TensorProto.DataType.Name(element_type).lower()})"


def _is_fixed(info: ValueInfoProto) -> bool:
    tensor = info.type.tensor_type
    return tensor.HasField("shape") and all(dim.dim_value > 0 for dim in tensor.shape.dim)


def _described(info: ValueInfoProto, names: Collection[str] | None = None) -> NodeArg:
    """`names` leaves out those that inference makes up for unknown sizes."""

    def size(dim: TensorShapeProto.Dimension) -> int | str | None:
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else None
        is_named = dim.dim_param and (names is None or dim.dim_param in names)
        return dim.dim_param if is_named else None

    tensor = info.type.tensor_type
    return NodeArg(info.name, type_name(tensor.elem_type), list(map(size, tensor.shape.dim)))
