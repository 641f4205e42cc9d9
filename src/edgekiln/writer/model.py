"""From a core graph to a draft, and from there to a `ModelProto` or a file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from edgekiln.dtypes import Array
from edgekiln.errors import ModelError
from edgekiln.files import atomic_write
from edgekiln.ir import Graph, TensorType
from edgekiln.symbolic import Dim
from edgekiln.writer import forms  # noqa: F401 (It registers them.)
from edgekiln.writer.draft import LEAST_OPSET, Block, Draft, Step, Wire, element_type
from edgekiln.writer.naming import names_of
from edgekiln.writer.scope import Scope

MOST_INLINE_BYTES = 2**31 - 2**27
"""Of weights. A protobuf message ends at 2 GiB, and the nodes need room too."""
_LEAST_EXTERNAL_BYTES = 1024  # Runtimes want lists of sizes in the model itself.
_ALIGNMENT = 4096
_AXES_BECOME_AN_INPUT = dict.fromkeys(["ReduceMax", "ReduceMin", "ReduceProd", "ReduceMean"], 18)


def to_onnx(graph: Graph, dim_names: Mapping[Dim, str] | None = None) -> ModelProto:
    """The model, in the lowest opset that it can have. Symbolic dimensions stay open."""
    document = _Document(graph, dim_names or {})
    if document.weight_bytes > MOST_INLINE_BYTES:
        raise ModelError("the weights are too large for one ONNX message, which ends at 2 GiB")
    return document.model(numpy_helper.from_array)


def save_onnx(graph: Graph, path: Path, dim_names: Mapping[Dim, str] | None = None) -> list[Path]:
    """Write the model, with its weights in `<path>.data` if they must be. Returns the files."""
    document, beside = _Document(graph, dim_names or {}), path.with_name(f"{path.name}.data")
    with atomic_write(path) as file:
        if document.weight_bytes <= MOST_INLINE_BYTES:
            file.write(document.model(numpy_helper.from_array).SerializeToString())
            return [path]
        with atomic_write(beside) as weights:
            model = document.model(lambda data, name: _external(data, name, weights, beside.name))
            file.write(model.SerializeToString())
    return [path, beside]


def _external(data: Array, name: str, file: BinaryIO, location: str) -> TensorProto:
    if data.nbytes < _LEAST_EXTERNAL_BYTES:
        return numpy_helper.from_array(data, name)
    file.write(bytes(-file.tell() % _ALIGNMENT))
    tensor = TensorProto(name=name, dims=data.shape, data_location=TensorProto.EXTERNAL)
    tensor.data_type = helper.np_dtype_to_tensor_dtype(data.dtype)
    for key, value in {"location": location, "offset": file.tell(), "length": data.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    file.write(np.ascontiguousarray(data).data)
    return tensor


class _Document:
    def __init__(self, graph: Graph, dim_names: Mapping[Dim, str]) -> None:
        draft = Draft()
        inputs = [draft.input(value.type, value.name) for value in graph.inputs]
        results = Scope(draft, graph).run(inputs)
        for (name, value), wire in zip(graph.outputs.items(), results, strict=True):
            if any(x.name == name and x is not wire for x in inputs):
                raise ModelError(f"in ONNX, an input and an output cannot both be named {name!r}")
            draft.origin = ""
            draft.output(wire, value.type, name)
        self._main, self._dim_names = draft.block, dim_names
        self._main.remove_dead_steps(set())

        steps = list(self._main.all_steps())
        self._opset = max((step.since for step in steps), default=LEAST_OPSET)
        for step in steps:
            if self._opset >= _AXES_BECOME_AN_INPUT.get(step.kind, self._opset + 1):
                step.inputs = [*step.inputs, draft.integers(*step.attributes.pop("axes"))]
        self._names = names_of(self._main)
        read = (wire for step in steps for wire in step.inputs if wire)
        self._weights = {wire: wire.data for wire in read if wire.data is not None}
        self.weight_bytes = sum(data.nbytes for data in self._weights.values())

    def model(self, stored: Callable[[Array, str], TensorProto]) -> ModelProto:
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(
            self._graph(self._main, "main"),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="edgekiln",
        )
        for wire, data in self._weights.items():
            model.graph.initializer.append(stored(data, self._names[wire]))
        return model

    def _graph(self, block: Block, name: str) -> GraphProto:
        inputs, outputs = ([*map(self._port, side)] for side in (block.inputs, block.outputs))
        return helper.make_graph([*map(self._node, block.steps)], name, inputs, outputs)

    def _port(self, port: tuple[Wire, TensorType]) -> ValueInfoProto:
        wire, type = port
        shape = [x if isinstance(x, int) else self._dim_names.get(x, str(x)) for x in type.shape]
        return helper.make_tensor_value_info(self._names[wire], element_type(type.dtype), shape)

    def _node(self, step: Step) -> NodeProto:
        inputs = [self._names[wire] if wire else "" for wire in step.inputs]
        outputs = [self._names[wire] for wire in step.outputs]
        attributes = {
            key: self._graph(item, key) if isinstance(item, Block) else item
            for key, item in step.attributes.items()
        }
        return helper.make_node(step.kind, inputs, outputs, self._names[step], **attributes)
