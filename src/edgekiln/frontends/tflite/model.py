"""A loaded TFLite model: its interface now, and its graph once the inputs' shapes are chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edgekiln.dtypes import Array
from edgekiln.errors import InputError, ModelError
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.tflite import schema
from edgekiln.frontends.tflite.converters import is_convertible
from edgekiln.frontends.tflite.importer import Importer, Source
from edgekiln.frontends.tflite.parsing import Entry, File, TensorInfo, parse
from edgekiln.ir import Graph, Quantization, Shape, Value


@dataclass(frozen=True)
class TfliteModel:
    inputs: tuple[DeclaredInput, ...]
    output_names: tuple[str, ...]
    _source: Source = field(repr=False)
    external_files: tuple[str, ...] = ()

    @property
    def output_quantizations(self) -> Mapping[str, Quantization]:
        return {name: x.quantization for name, x in self._source.entry.outputs if x.quantization}

    def to_graph(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
    ) -> Graph:
        """The graph is right for any `values`, and they are never asked for."""
        if missing := [x.name for x in self.inputs if x.name not in shapes]:
            raise InputError(f"no shape is given for the input {missing[0]!r}")
        return Importer(self._source).run(shapes)

    @property
    def entry(self) -> Entry:
        return self._source.entry

    def values(self, shapes: Mapping[str, Shape]) -> Mapping[TensorInfo, Value]:
        """Each tensor's value, with the name, the shape and any elements that `to_graph` gives."""
        importer = Importer(self._source)
        importer.run(shapes)
        return importer.values


def load(data: bytes, signature: str | None = None) -> TfliteModel:
    """Read a model's first subgraph, or the one that a signature names."""
    file = parse(data)
    return model_at(file, find_entry(file, signature))


def model_at(file: File, entry: Entry) -> TfliteModel:
    """A variable among the entry's inputs starts from that value, and not from zeros."""
    source = Source(file.subgraphs, entry)
    is_typed = all(info.element_type in schema.DTYPES for _, info in entry.inputs)
    if not (is_typed and all(map(is_convertible, entry.subgraph.operators))):
        # This refuses, and also lists whatever else the shapes in the file can reveal.
        Importer(source).run({name: info.shape for name, info in entry.inputs})
    inputs = tuple(
        DeclaredInput(
            name,
            schema.DTYPES[info.element_type],
            declared_shape(info),
            info.shape,
            info.quantization,
        )
        for name, info in entry.inputs
    )
    return TfliteModel(inputs, tuple(name for name, _ in entry.outputs), source)


def declared_shape(info: TensorInfo) -> tuple[int | None, ...]:
    return tuple(None if axis in info.open_axes else dim for axis, dim in enumerate(info.shape))


def find_entry(file: File, signature: str | None) -> Entry:
    if signature is None:
        main = file.subgraphs[0]
        inputs, outputs = (
            [(info.name, info) for info in dict.fromkeys(infos)]
            for infos in (main.inputs, main.outputs)
        )
        return _checked(Entry(main, inputs, outputs))
    if signature not in file.signatures:
        known = ", ".join(map(repr, file.signatures))
        choice = f"its signatures are {known}" if known else "it has none"
        raise InputError(f"the model has no signature {signature!r}; {choice}")
    return _checked(file.signatures[signature])


def _checked(entry: Entry) -> Entry:
    if not entry.outputs:
        raise ModelError("the model has no outputs")
    for side, ports in ("inputs", entry.inputs), ("outputs", entry.outputs):
        if len(dict(ports)) < len(ports):
            raise ModelError(f"two of the model's {side} have the same name")
    given = [info for _, info in entry.inputs]
    if len(set(given)) < len(given) or set(given) != set(entry.subgraph.inputs):
        raise ModelError("the signature's inputs are not those of its subgraph")
    if stored := [name for name, info in entry.inputs if info.is_constant]:
        raise ModelError(f"the input {stored[0]!r} is also a constant")
    return entry
