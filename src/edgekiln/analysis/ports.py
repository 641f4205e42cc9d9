"""A model's inputs and outputs, as far as they are known."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from edgekiln.api.formats import Format
from edgekiln.api.source import Source
from edgekiln.package import Manifest, Tensor
from edgekiln.runtime.signature import describe_size
from edgekiln.symbolic import Dim, bounds

if TYPE_CHECKING:
    from onnx import TensorShapeProto, ValueInfoProto


class Port(NamedTuple):
    """A dimension that is not fixed is a range such as `1..512`, a name, or None."""

    name: str
    dtype: str | None
    shape: list[int | str | None] | None


class Ports(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]


def compiled_ports(manifest: Manifest) -> Ports:
    inputs = [Port(t.name, t.dtype.value, list(map(_allowed, t.shape))) for t in manifest.inputs]
    return Ports(inputs, list(map(result_port, manifest.outputs)))


def result_port(tensor: Tensor) -> Port:
    return Port(tensor.name, tensor.dtype.value, list(map(_bounded, tensor.shape)))


def declared_ports(source: Source) -> Ports:
    """What a file says of itself, which can be read even if the model cannot be compiled."""
    match source.format:
        case Format.ONNX:
            return _onnx_ports(source.data)
        case Format.TFLITE:
            return _tflite_ports(source)
        case Format.OPENVINO:
            return _openvino_ports(source.data)
        case Format.PADDLE:
            return _paddle_ports(source.data)
    model = source.bare
    inputs = [
        Port(x.name, x.dtype.value, None if x.shape is None else list(x.shape))
        for x in model.inputs
    ]
    return Ports(inputs, [Port(name, None, None) for name in model.output_names])


def _tflite_ports(source: Source) -> Ports:
    from edgekiln.frontends.tflite.model import declared_shape, find_entry
    from edgekiln.frontends.tflite.parsing import parse

    entry = find_entry(parse(source.data), source.signature)
    inputs, outputs = (
        [Port(name, info.element_type, list(declared_shape(info))) for name, info in side]
        for side in (entry.inputs, entry.outputs)
    )
    return Ports(inputs, outputs)


def _openvino_ports(data: bytes) -> Ports:
    from edgekiln.frontends.openvino.parsing import parse
    from edgekiln.frontends.openvino.ports import interface_of

    interface = interface_of(*parse(data))
    inputs = [Port(name, *interface.stated_input(name)) for name in interface.inputs]
    return Ports(inputs, [Port(name, *interface.stated_output(name)) for name in interface.outputs])


def _paddle_ports(data: bytes) -> Ports:
    from edgekiln.frontends.paddle.model import parse

    program = parse(data)

    def port(name: str, variable: str) -> Port:
        if (declared := program.declared.get(variable)) is None:
            return Port(name, None, None)
        return Port(name, declared.element_type, list(declared.open_shape))

    return Ports([port(x, x) for x in program.inputs], [port(*x) for x in program.outputs])


def _onnx_ports(data: bytes) -> Ports:
    from edgekiln.frontends.onnx.parsing import parse

    graph = parse(data).graph
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {tensor.values.name for tensor in graph.sparse_initializer}
    inputs = [_declared(info) for info in graph.input if info.name not in stored]
    return Ports(inputs, list(map(_declared, graph.output)))


def _allowed(dim: Dim) -> int | str:
    return dim if isinstance(dim, int) else describe_size(dim)


def _bounded(dim: Dim) -> int | str:
    return dim if isinstance(dim, int) else "{}..{}".format(*bounds(dim))


def _declared(info: ValueInfoProto) -> Port:
    from onnx.helper import tensor_dtype_to_np_dtype

    type = info.type.tensor_type
    try:
        dtype = tensor_dtype_to_np_dtype(type.elem_type).name
    except KeyError:
        dtype = None
    shape = list(map(_declared_dim, type.shape.dim)) if type.HasField("shape") else None
    return Port(info.name, dtype, shape)


def _declared_dim(dim: TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return str(dim.dim_param) or None
