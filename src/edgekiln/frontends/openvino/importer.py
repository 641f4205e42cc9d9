"""Converting a network's layers in turn.

Half precision exists only at the model's ports. As in OpenVINO on a CPU, all between them is f32.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.frontends import limits
from edgekiln.frontends.closure import Closure
from edgekiln.frontends.importing import Draft, Unknown, inner_node
from edgekiln.frontends.openvino.converters import find_converter
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.openvino.parsing import Layer, Network, Output, Port
from edgekiln.frontends.openvino.ports import Interface
from edgekiln.frontends.openvino.storage import Weights
from edgekiln.frontends.tensor import Tensor


class Source(NamedTuple):
    """What a model says whatever the shapes of its inputs."""

    network: Network
    interface: Interface
    weights: Weights


def convert(source: Source, shapes: Mapping[str, ir.Shape], values: Mapping[str, Array]) -> Draft:
    """Inputs left out of `shapes` are unknown, like a refused layer's outputs."""
    network, interface, weights = source
    draft = Draft()
    scope = _Scope(draft, draft.builder, weights)
    for name, layer in interface.inputs.items():
        with draft.blaming(name, "input"):
            dtype = interface.input_dtype(name)
            if name in shapes:
                type = ir.TensorType(dtype, tuple(shapes[name]))
                limits.check_tensor(type)
                scope.tensors[Output(layer, 0)] = draft.input(
                    name, type, values.get(name)
                ).widened()
    for layer in _operations(network):
        with draft.blaming(layer.name, layer.kind):
            scope.convert(layer)
    for name, output in interface.outputs.items():
        with draft.blaming(name, "output"):
            y = scope.tensor(output)
            draft.output(name, y.cast(interface.output_dtype(name, y.dtype)))
    _name_values(scope.tensors, interface)
    return draft


def _operations(network: Network) -> Iterator[Layer]:
    return (layer for layer in network.live if layer.kind not in ("Parameter", "Result"))


def _name_values(tensors: Mapping[Output, Tensor], interface: Interface) -> None:
    """A value's name identifies it, but a file's tensors may share theirs or have none."""
    taken = {*interface.inputs}
    for output, tensor in tensors.items():
        name = min(output.port.names, default=None)
        if name and name not in taken and not tensor.value.name:
            tensor.value.name = name
            taken.add(name)


@dataclass
class _Scope:
    """The tensors of the main network, or of one use of a body."""

    draft: Draft
    builder: ir.Builder
    weights: Weights
    tensors: dict[Output, Tensor] = field(default_factory=dict)

    def tensor(self, output: Output) -> Tensor:
        if output not in self.tensors:
            raise Unknown
        return self.tensors[output]

    def convert(self, layer: Layer) -> None:
        self.draft.count_node()
        node = Node(layer, self)
        converted = find_converter(layer)(node)
        results = [converted] if isinstance(converted, Tensor) else converted
        ir.require(not node.unread_inputs, "it has too many inputs")
        ir.require(max(layer.read) < len(results), "it has too many outputs")
        for position, (port, result) in enumerate(zip(layer.ports, results, strict=False)):
            ir.require(_agrees(port, result), f"it gives {result.type}, not {list(port.dims)}")
            self.tensors[Output(layer, position)] = result

    def capture(self, outer: Tensor, closure: Closure | None) -> Tensor:
        if closure is None:
            return outer
        inner = closure.capture(outer)
        self.draft.captures[inner.value] = outer.value
        return inner

    def call(
        self, body: Network, arguments: Mapping[int, Tensor], closure: Closure | None
    ) -> dict[int, Tensor]:
        """What goes wrong is reported against the outermost layer."""
        inner = _Scope(self.draft, (closure or self).builder, self.weights)
        for number, layer in body.layers.items():
            if layer.kind == "Parameter":
                ir.require(number in arguments, f"nothing feeds {layer.name!r} in its body")
                inner.tensors[Output(layer, 0)] = arguments[number]
        for layer in _operations(body):
            where = f"its layer {layer.name!r} ({layer.kind})"
            with inner_node(inner.builder, (layer.name,), where):
                inner.convert(layer)
        results = {number: layer for number, layer in body.layers.items() if layer.kind == "Result"}
        return {number: inner.tensor(layer.sources[0]) for number, layer in results.items()}


def _agrees(port: Port, result: Tensor) -> bool:
    """The file repeats each shape, which shows up a damaged attribute."""
    pairs = zip(port.dims, result.shape, strict=False)
    sizes_agree = all(stated in (-1, dim) for stated, dim in pairs if isinstance(dim, int))
    return sizes_agree and len(port.dims) in (0, result.rank)
