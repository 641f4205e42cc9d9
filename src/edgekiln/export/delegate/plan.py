"""What a delegate takes of a model, and the job that compiles each part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgekiln.api.job import Job
from edgekiln.api.shapes import Shapes, Size
from edgekiln.api.source import Source
from edgekiln.errors import InputError, Refusal, UnsupportedError
from edgekiln.export.delegate.parts import Part, parts
from edgekiln.export.delegate.survey import Sizes, Survey, entry, survey
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.tflite import TfliteModel, importer, storage
from edgekiln.frontends.tflite.model import declared_shape, find_entry
from edgekiln.frontends.tflite.parsing import File, Subgraph, TensorInfo, parse
from edgekiln.runtime.signature import describe_shape


class Share(NamedTuple):
    """The delegate's share of one subgraph."""

    survey: Survey
    parts: Sequence[Part]


@dataclass(frozen=True)
class Plan:
    subgraphs: Sequence[Subgraph]
    shares: Mapping[Subgraph, Share]
    """Of them all, unless a signature is chosen."""
    jobs: Mapping[Part, Job]

    @property
    def left(self) -> list[Refusal]:
        """Why operators stay with LiteRT."""
        reasons = ((graph, share.survey.left) for graph, share in self.shares.items())
        return [
            Refusal(x.name, x.kind, left[x])
            for graph, left in reasons
            for x in graph.operators
            if x in left
        ]


def plan(job: Job) -> Plan:
    """`job` is the whole TFLite file's, which need not compile as a whole."""
    file = parse(job.source.data)
    shares, jobs = {}, {}
    for subgraph, inputs in _input_shapes(file, job.source.signature, job.shapes).items():
        found = survey(subgraph, inputs)
        shares[subgraph] = Share(found, parts(subgraph, found))
        for part in shares[subgraph].parts:
            jobs[part] = _job(job, file, subgraph, part, found.shapes)
    result = Plan(file.subgraphs, shares, jobs)
    if not jobs and result.left:
        raise UnsupportedError(result.left)
    if not jobs:
        raise InputError("the model computes nothing from its inputs, so a delegate has no work")
    return result


def _input_shapes(file: File, signature: str | None, given: Shapes) -> dict[Subgraph, Sizes]:
    """An input goes by its own name or a signature's, and has the file's shape by default."""
    entries = [*file.signatures.values()] if signature is None else [find_entry(file, signature)]
    subgraphs = [*file.subgraphs[: signature is None], *(x.subgraph for x in entries)]
    named = [(x.name, x) for subgraph in subgraphs for x in subgraph.inputs]
    named += [port for x in entries for port in x.inputs]
    if unknown := given.keys() - dict(named).keys():
        names = ", ".join(map(repr, dict(named))) or "none"
        raise InputError(f"the model has no input {min(unknown)!r}; its inputs are {names}")
    chosen = {x: _fixed(name, x, given[name]) for name, x in named if name in given}
    shapes = {graph: {x: chosen.get(x, x.shape) for x in graph.inputs} for graph in subgraphs}
    for graph in file.subgraphs if signature is None else ():
        # An operator calls it, and is bound only by the shapes that are declared in full.
        shapes.setdefault(graph, {x: x.shape for x in graph.inputs if x.shape and not x.open_axes})
    return shapes


def _fixed(name: str, info: TensorInfo, shape: Sequence[Size]) -> tuple[int, ...]:
    sizes, declared = tuple(x for x in shape if isinstance(x, int)), declared_shape(info)
    if len(sizes) < len(shape):
        raise InputError(f"a delegate is built for one shape of {name!r}, not for a range")
    pairs = zip(declared, sizes, strict=False)
    if len(declared) != len(sizes) or any(dim not in (None, size) for dim, size in pairs):
        wanted, asked = describe_shape(declared), describe_shape(sizes)
        raise InputError(f"input {name!r} must have shape {wanted}, not {asked}")
    return sizes


def _job(whole: Job, file: File, subgraph: Subgraph, part: Part, shapes: Sizes) -> Job:
    ports = entry(subgraph, part.operators, part.inputs, part.outputs)
    inputs = tuple(DeclaredInput(name, storage.dtype_of(x), shapes[x]) for name, x in ports.inputs)
    model = TfliteModel(inputs, tuple(dict(ports.outputs)), importer.Source((), ports))
    # The file and the shapes of its inputs decide all the parts.
    place = file.subgraphs.index(subgraph), subgraph.operators.index(part.nodes[0])
    own = whole.source
    key = own.digest, own.signature, place, sorted(whole.shapes.items())
    source = Source.standing_for(model, own.format, key)
    return replace(whole, source=source, shapes={})
