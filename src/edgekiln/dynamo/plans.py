"""The builds of one piece with one set of weights, for the shapes that its calls have had."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from edgekiln.api.formats import Format
from edgekiln.api.job import Family, Job
from edgekiln.api.settled import Allowance, Engine
from edgekiln.api.shapes import Size
from edgekiln.api.source import Source
from edgekiln.dynamo.options import Options
from edgekiln.errors import Error, InputError
from edgekiln.frontends.torch.importer import array_of
from edgekiln.frontends.torch.model import TorchModel
from edgekiln.frontends.torch.node import examples_of
from edgekiln.frontends.torch.relations import relations
from edgekiln.runtime.pool import WeightPool
from edgekiln.runtime.signature import as_range
from edgekiln.symbolic import Dim

_MOST_BUILDS = 32


class _Span(NamedTuple):
    """The values that a build allows a size. Sizes with one symbol must move in step."""

    values: range
    symbol: object = None

    @staticmethod
    def of(dim: Dim) -> "_Span":
        if isinstance(dim, int):
            return _Span(range(dim, dim + 1))
        return _Span(as_range(dim), dim.symbols)


class _Plan(NamedTuple):
    numbers: Sequence[object]
    spans: Mapping[str, _Span]
    engine: "Engine | Error"


def _fit(sizes: Mapping[str, int], spans: Mapping[str, _Span]) -> bool:
    steps: dict[object, int] = {}
    for name, (values, symbol) in spans.items():
        if sizes[name] not in values:
            return False
        step = values.index(sizes[name])
        if steps.setdefault(symbol, step) != step:
            return False
    return True


class Plans:
    """Sizes that PyTorch has found to vary get a range around their value, if the model allows."""

    def __init__(self, model: TorchModel, numbers: Sequence[Any], options: Options) -> None:
        """`numbers` are the placeholders whose values each build is specialised to."""
        self._model, self._numbers, self._options = model, numbers, options
        self._shapes = {x.name: x.shape or () for x in model.inputs}
        self._axes = {
            size: (position, axis)
            for position, shape in enumerate(self._shapes.values())
            for axis, size in enumerate(shape)
            if isinstance(size, str)
        }
        self._relations = relations(x for sizes in model.traced_sizes.values() for x in sizes)
        self._digest = _digest(model)
        self._family = Family() if self._axes or numbers else None
        self._pool = WeightPool()
        self._plans: list[_Plan] = []

    def engine(self, arrays: Sequence[Any], numbers: Sequence[object]) -> "Engine | Error":
        """What runs on these arguments, or why nothing does."""
        sizes = {name: arrays[i].shape[axis] for name, (i, axis) in self._axes.items()}
        for plan in self._plans:
            if numbers == plan.numbers and _fit(sizes, plan.spans):
                return plan.engine
        if len(self._plans) == _MOST_BUILDS:
            return InputError(f"it has been compiled for {_MOST_BUILDS} sets of sizes already")
        for ranges in _ranges_around({x: sizes[x] for x in sizes if x not in self._relations}):
            ranges |= {name: x.over(ranges[x.base]) for name, x in self._relations.items()}
            if all(x.start > 0 for x in ranges.values() if isinstance(x, range)):
                with suppress(Error):
                    return self._add(numbers, sizes, ranges)
        try:
            return self._add(numbers, sizes, sizes)
        except Error as refusal:
            self._plans.append(_Plan(numbers, {x: _Span.of(sizes[x]) for x in sizes}, refusal))
            return refusal

    def _add(
        self, numbers: Sequence[object], sizes: Mapping[str, int], ranges: Mapping[str, Size]
    ) -> Engine:
        """The compiler takes equal ranges for one size where it must, as for keys and values."""
        job = self._job(numbers).with_shapes(
            {
                name: tuple(x if isinstance(x, int) else ranges[str(x)] for x in shape)
                for name, shape in self._shapes.items()
            }
        )
        package = job.cached()
        inputs = package.manifest.inputs if package else job.graph().inputs
        spans = {name: _Span.of(inputs[i].shape[axis]) for name, (i, axis) in self._axes.items()}
        if not _fit(sizes, spans):
            raise InputError("sizes that differ would have to be equal")
        pool = self._pool if self._family else None
        engine = Allowance(job.threads).start(package or job.compile(), pool)
        self._plans.append(_Plan(numbers, spans, engine))
        return engine

    def _job(self, numbers: Sequence[object]) -> Job:
        constants = {**self._model.constants, **dict(zip(self._numbers, numbers, strict=True))}
        model = replace(self._model, constants=constants)
        source = Source.standing_for(model, Format.TORCH, (self._digest, numbers))
        return replace(self._options.job(source), family=self._family)


def _ranges_around(sizes: Mapping[str, int]) -> Iterator[dict[str, Size]]:
    """From the widest. Windows need a start that fits them, and tables end at powers of two."""
    if not sizes or min(sizes.values()) < 2:
        return
    powers = {name: 1 << (size - 1).bit_length() for name, size in sizes.items()}
    for growth, shrinking in (2, None), (1, None), (2, 4), (1, 2):
        starts = {name: max(top // (shrinking or top), 2) for name, top in powers.items()}
        spans = {name: range(starts[name], growth * top + 1) for name, top in powers.items()}
        yield {name: span if len(span) > 1 else span[0] for name, span in spans.items()}


def _digest(model: TorchModel) -> str:
    """Of all that the code depends on, for the cache."""
    nodes = model.module.graph.nodes
    dtypes = [getattr(x, "dtype", None) for node in nodes for x in examples_of(node)]
    ports = [*model.given.items(), *model.results.items()]
    shapes = [x.shape for x in model.inputs]
    facts: list[object] = [torch.__version__, model.module.code, dtypes, shapes, ports]
    stored = {x: getattr(model.module, x.target) for x in nodes if x.op == "get_attr"}
    for node, tensor in {**model.constants, **stored}.items():
        array = np.asarray(array_of(tensor), order="C")
        facts += node.name, array.shape, hashlib.sha256(array.data).hexdigest()
    return hashlib.sha256(repr(facts).encode()).hexdigest()
