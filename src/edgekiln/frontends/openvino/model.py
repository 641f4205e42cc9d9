"""A loaded OpenVINO model: its interface now, and its graph once the inputs' shapes are chosen."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from edgekiln.dtypes import Array
from edgekiln.errors import InputError, Refusal, UnsupportedError
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.openvino.converters import find_converter
from edgekiln.frontends.openvino.importer import Source, convert
from edgekiln.frontends.openvino.parsing import Network, parse
from edgekiln.frontends.openvino.ports import interface_of
from edgekiln.frontends.openvino.storage import Weights
from edgekiln.frontends.refusal import Unsupported
from edgekiln.ir import Graph, Quantization, Shape


@dataclass(frozen=True)
class OpenVinoModel:
    inputs: tuple[DeclaredInput, ...]
    output_names: tuple[str, ...]
    _source: Source = field(repr=False)
    external_files: tuple[str, ...] = ()
    output_quantizations: Mapping[str, Quantization] = field(default_factory=dict)

    def to_graph(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
    ) -> Graph:
        """The graph is right only for the given `values`, which `ValuesNeeded` asks for."""
        for x in self.inputs:
            if x.name not in shapes:
                raise InputError(f"no shape is given for the input {x.name!r}")
            self._source.interface.check_shape(x.name, shapes[x.name])
        return convert(self._source, shapes, values or {}).graph()


def load(xml: bytes, weights: bytes | None) -> OpenVinoModel:
    """Read a model from its .xml file and, if it has any constants, its .bin file."""
    network, version = parse(xml)
    interface = interface_of(network, version)
    constants = (layer for layer in network.nested(only_live=False) if layer.kind == "Const")
    source = Source(network, interface, Weights(weights, constants))
    inputs = []
    for name in interface.inputs:
        with suppress(Unsupported):  # It is refused below, along with the layers.
            inputs.append(interface.declared(name))
    if (unknown := _unknown_layers(network)) or len(inputs) < len(interface.inputs):
        # The shapes that are already fixed may reveal more.
        shapes = {x.name: x.default for x in inputs if x.default is not None}
        found = convert(source, shapes, {}).refusals
        raise UnsupportedError(list(dict.fromkeys([*found, *unknown])))
    return OpenVinoModel(tuple(inputs), tuple(interface.outputs), source)


def _unknown_layers(network: Network) -> list[Refusal]:
    refusals = []
    for layer in network.nested(only_live=True):
        try:
            if layer.kind not in ("Parameter", "Result"):
                find_converter(layer)
        except Unsupported as reason:
            refusals.append(Refusal(layer.name, layer.kind, str(reason)))
    return refusals
