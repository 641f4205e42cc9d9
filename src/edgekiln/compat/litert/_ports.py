"""A subgraph as a model whose inputs and outputs are any of its tensors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from edgekiln.api.source import Source
from edgekiln.frontends.tflite.model import TfliteModel, model_at
from edgekiln.frontends.tflite.parsing import Entry, File, Subgraph, TensorInfo


@dataclass(frozen=True, kw_only=True)
class Ports(Source):
    """Compiled code keeps nothing between runs, so variables go in and come out like the rest."""

    file: File = field(repr=False)
    subgraph: int
    inputs: dict[str, int]
    """The tensor's index behind each of the code's names, since the file's may clash."""
    outputs: dict[str, int]

    @staticmethod
    def of(source: Source, file: File, subgraph: int, keeps_all: bool) -> "Ports":
        graph = file.subgraphs[subgraph]
        variables = _variables(graph)
        kept = [*graph.outputs, *variables]
        for signature in file.signatures.values():
            kept += [info for _, info in signature.outputs if signature.subgraph is graph]
        if keeps_all:
            results = (x for operator in graph.operators for x in operator.outputs)
            kept += [x for x in results if not x.element_type.startswith("complex")]
        return Ports(
            source.contents,
            source.format,
            label=source.label,
            file=file,
            subgraph=subgraph,
            inputs=_named(graph, [*graph.inputs, *variables], "input"),
            outputs=_named(graph, kept, "output"),
        )

    @property
    def digest(self) -> str:
        return f"{self.contents.digest} {self.subgraph} {self.inputs} {self.outputs}"

    @cached_property
    def bare(self) -> TfliteModel:
        graph = self.file.subgraphs[self.subgraph]
        inputs, outputs = (
            [(name, graph.tensors[index]) for name, index in ports.items()]
            for ports in (self.inputs, self.outputs)
        )
        model = model_at(self.file, Entry(graph, inputs, outputs))
        # LiteRT resizes an input to any shape, whatever the file says is open.
        return replace(model, inputs=tuple(replace(x, shape=None) for x in model.inputs))


def _variables(graph: Subgraph) -> Sequence[TensorInfo]:
    read = (x for operator in graph.operators for x in operator.inputs)
    return [x for x in read if x and x.is_variable and not x.is_constant]


def _named(graph: Subgraph, infos: Iterable[TensorInfo], side: str) -> dict[str, int]:
    indices = {info: index for index, info in enumerate(graph.tensors)}
    return {f"{info.name} ({side} {indices[info]})": indices[info] for info in infos}
