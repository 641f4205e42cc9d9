"""Reading the XML file into layers that know their sources."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.openvino.attributes import Attributes, integer
from edgekiln.ir import InvalidGraph, require

VERSIONS = 10, 11
_BODIES = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}


class Port(NamedTuple):
    """What a layer says of one of its outputs."""

    names: Sequence[str]
    precision: str
    dims: Sequence[int]
    """-1 where one is open. None are listed for a scalar, nor where the rank is open."""


class Output(NamedTuple):
    layer: Layer
    position: int

    @property
    def port(self) -> Port:
        return self.layer.ports[self.position]


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    kind: str
    version: str
    attributes: Attributes
    input_ids: Sequence[int]
    output_ids: Sequence[int]
    ports: Sequence[Port]
    output_names: Sequence[str]
    """Those that a Result gives to the model's output, in place of its tensor's."""
    bodies: Mapping[str, Body]
    sources: list[Output] = field(default_factory=list, repr=False)
    read: set[int] = field(default_factory=set)
    """The positions of the outputs that an edge leaves."""


@dataclass(frozen=True)
class Network:
    layers: Mapping[int, Layer]
    """By id, in the file's order."""
    live: Sequence[Layer]
    """Those that a Result depends on, each after its sources."""

    def of_kind(self, kind: str) -> list[Layer]:
        return [layer for layer in self.layers.values() if layer.kind == kind]

    def nested(self, *, only_live: bool) -> Iterator[Layer]:
        """The layers, and those of their bodies at any depth."""
        for layer in self.live if only_live else self.layers.values():
            yield layer
            for body in layer.bodies.values():
                yield from body.network.nested(only_live=only_live)


class Body(NamedTuple):
    """A nested network, and how it is wired to the layer that holds it."""

    network: Network
    inputs: Sequence[Attributes]
    outputs: Sequence[Attributes]
    back_edges: Sequence[Attributes]


class _PlainTree(TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> NoReturn:
        """Its entities could expand without end, or name other files."""
        raise ModelError("the XML has a DOCTYPE, which no OpenVINO model does")


def parse(data: bytes) -> tuple[Network, int]:
    """The main network, and the version of the format."""
    try:
        parser = XMLParser(target=_PlainTree())
        parser.feed(data)
        root = parser.close()
    except (ParseError, LookupError, ValueError) as fault:  # The last two are of its encoding.
        raise ModelError(f"this is not well-formed XML: {fault}") from None
    if root.tag != "net":
        raise ModelError(f"this is not an OpenVINO model: its root is <{root.tag}>, not <net>")
    with reading("the model"):
        version = Attributes(root.attrib).integer("version")
        require(version in VERSIONS, f"it is of IR version {version}, and only 10 and 11 are read")
        return _network(root, depth=0), version


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except InvalidGraph as fault:
        raise ModelError(f"{what}: {fault}") from None


def _network(element: Element, depth: int) -> Network:
    limits.check_nesting(depth)
    layers: dict[int, Layer] = {}
    for child in element.iterfind("layers/layer"):
        with reading(f"layer {child.get('name', child.get('id'))!r}"):
            number = Attributes(child.attrib).integer("id")
            require(number not in layers, f"another layer has its id, {number}")
            layers[number] = _layer(child, depth)
    limits.check_node_count(len(layers))
    _connect(layers, _each(element, "edges/edge"))
    return Network(layers, _live(list(layers.values())))


def _each(element: Element, path: str) -> list[Attributes]:
    return [Attributes(child.attrib) for child in element.iterfind(path)]


def _layer(element: Element, depth: int) -> Layer:
    own, data = Attributes(element.attrib), _each(element, "data")
    inputs, outputs = (
        [port.integer("id") for port in _each(element, f"{side}/port")]
        for side in ("input", "output")
    )
    require(all(len(set(ids)) == len(ids) for ids in (inputs, outputs)), "two ports have one id")
    require(len(data) <= 1, "it has several <data> elements")
    bodies = {
        tag: Body(
            _network(body, depth + 1),
            _each(element, f"{port_map}/input"),
            _each(element, f"{port_map}/output"),
            _each(element, "back_edges/edge"),
        )
        for tag, port_map in _BODIES.items()
        if (body := element.find(tag)) is not None
    }
    ports = list(map(_port, element.iterfind("output/port")))
    kind = own.text("type")
    if kind in ("Parameter", "Result"):
        counts = (0, 1) if kind == "Parameter" else (1, 0)
        require((len(inputs), len(outputs)) == counts, f"its ports are not those of a {kind}")
    return Layer(
        own.text("name"),
        kind,
        own.text("version"),
        data[0] if data else Attributes({}),
        inputs,
        outputs,
        ports,
        _names(own.text("output_names", "")),
        bodies,
    )


def _port(element: Element) -> Port:
    dims = [integer(dim.text or "") for dim in element.iterfind("dim")]
    return Port(_names(element.get("names", "")), element.get("precision", ""), dims)


def _names(text: str) -> list[str]:
    """A comma that is part of a name has a backslash before it."""
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name]


def _connect(layers: Mapping[int, Layer], edges: Sequence[Attributes]) -> None:
    outputs = {
        (number, port): Output(layer, position)
        for number, layer in layers.items()
        for position, port in enumerate(layer.output_ids)
    }
    sources: dict[tuple[int, int], Output] = {}
    for edge in edges:
        start, end = (
            (edge.integer(f"{x}-layer"), edge.integer(f"{x}-port")) for x in ("from", "to")
        )
        require(start in outputs, f"an edge leaves {_place(start)}, which is no output")
        require(end not in sources, f"two edges enter {_place(end)}")
        sources[end] = source = outputs[start]
        source.layer.read.add(source.position)
    for number, layer in layers.items():
        for port in layer.input_ids:
            require((number, port) in sources, f"no edge enters port {port} of {layer.name!r}")
            layer.sources.append(sources.pop((number, port)))
    if sources:
        raise InvalidGraph(f"an edge enters {_place(min(sources))}, which is no input")


def _place(end: tuple[int, int]) -> str:
    return f"port {end[1]} of layer {end[0]}"


def _live(layers: Sequence[Layer]) -> list[Layer]:
    """In the file's order if that will do, since it is the one that the model's author sees."""
    needs: dict[Layer, list[Layer]] = {}
    pending = [layer for layer in layers if layer.kind == "Result"]
    while pending:
        if (layer := pending.pop()) not in needs:
            needs[layer] = [source.layer for source in layer.sources]
            pending += needs[layer]
    places = {layer: place for place, layer in enumerate(layers) if layer in needs}
    if all(places[source] < places[layer] for layer in needs for source in needs[layer]):
        return list(places)
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as fault:
        raise InvalidGraph(f"layer {fault.args[1][0].name!r} depends on itself") from None
