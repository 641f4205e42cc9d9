"""Finds ranges for a model's open dimensions, so that they can stay open in a file made from it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, TypeAlias

from edgekiln.api.job import Job
from edgekiln.api.shapes import Size
from edgekiln.dtypes import Array
from edgekiln.errors import Error, InputError, UnsupportedError, ValuesNeeded
from edgekiln.ir import Graph
from edgekiln.runtime.signature import describe_shape
from edgekiln.symbolic import Dim, upper

_STEPS = (1, 2, 4, 8, 16, 32, 64, 128)
_LEAST_LENGTHS = (1, 8, 32, 64)
_USUAL_LENGTH = 512
_BATCHES = (256, 32, 4, 2)
_MOST_TENSOR_BYTES = 1 << 28  # Calibration's memory is planned for the top of each range.

_Axis: TypeAlias = tuple[str, int]
_Choice: TypeAlias = Mapping[_Axis, Size]
Seen: TypeAlias = list[dict[str, tuple[int, ...]]]
"""The distinct shapes that samples have."""


class Opened(NamedTuple):
    job: Job
    """With every shape settled."""
    graph: Graph
    dim_names: dict[Dim, str]
    """What the source model calls the dimensions that stay open."""
    fixed: list[str]
    """Says, for the user, what could not stay open."""


def opened(job: Job, seen: Seen, first: Mapping[str, Array]) -> Opened:
    """`first` has the values of any small inputs that decide shapes."""
    open_names = job.open_inputs()
    inputs = [x for x in job.source.model.inputs if x.name in open_names]
    sizes: dict[_Axis, set[int]] = {}
    for x in inputs:
        if len({len(shapes[x.name]) for shapes in seen}) > 1:
            raise InputError(f"the samples of input {x.name!r} differ in their number of axes")
        for axis in range(len(seen[0][x.name])):
            if not (x.shape and isinstance(x.shape[axis], int)):
                sizes[x.name, axis] = {shapes[x.name][axis] for shapes in seen}

    search = _Search(job, seen, sizes)
    notes = search.settle_values(first)
    job, graph = search.widest()
    names: dict[Dim, str] = {}
    for x, value in zip(job.source.model.inputs, graph.inputs, strict=True):
        for own, dim in zip(x.shape or (), value.shape, strict=False):
            if isinstance(own, str) and not isinstance(dim, int) and own not in names.values():
                names.setdefault(dim, own)
        if closed := [a for name, a in sizes if name == x.name and isinstance(value.shape[a], int)]:
            notes.append(
                f"Input {x.name!r} now has the shape {describe_shape(value.shape)}. No range "
                f"suits the model on axis {' or '.join(map(str, closed))}, so the size there is "
                "fixed to the data's."
            )
    return Opened(job, graph, names, notes)


@dataclass
class _Search:
    job: Job
    seen: Seen
    sizes: dict[_Axis, set[int]]

    def settle_values(self, first: Mapping[str, Array]) -> list[str]:
        """Also refuses, in the front end's words, a model that no choice of shapes would help."""
        while True:
            job = self._with({axis: self.seen[0][axis[0]][axis[1]] for axis in self.sizes})
            try:
                job.graph()
            except ValuesNeeded as need:
                values = job.with_values({name: first[name] for name in need.inputs}).values
                self.job = replace(self.job, values=values)
            else:
                return [
                    f"Input {name!r} decides a shape or a branch, so it is taken to be "
                    f"{first[name].tolist()} always."
                    for name in job.values
                ]

    def widest(self) -> tuple[Job, Graph]:
        """From the data's own ranges, widen the batch and the other axes while the model agrees."""
        batch = [axis for axis in self.sizes if axis[1] == 0]
        others = [axis for axis in self.sizes if axis[1] != 0]
        base = {axis: _span(min(sizes), max(sizes), 1) for axis, sizes in self.sizes.items()}
        choice: _Choice = base
        if together := self._first(self._raised(base, others)):
            choice = together
        elif len(indices := sorted({index for _, index in others})) > 1:
            for index in indices:
                alone = [axis for axis in others if axis[1] == index]
                choice = self._first(self._raised(choice, alone)) or choice
        choice = self._first(_lowered(choice, others)) or choice
        if batch:
            most = max(max(self.sizes[axis]) for axis in batch)
            wider = (dict.fromkeys(batch, range(1, max(n, most) + 1)) for n in _BATCHES)
            choice = self._first({**choice, **each} for each in wider) or choice
        job = self._with(choice)
        try:
            return job, job.graph()
        except UnsupportedError as refusal:
            shapes = ", ".join(
                f"{name!r} {describe_shape(job.shapes[name])}" for name in job.shapes
            )
            raise InputError(
                f"the samples differ in shape, and no one build serves {shapes}; give samples of "
                f"one shape, or ranges with a step, since {refusal}"
            ) from None

    def _raised(self, base: _Choice, axes: list[_Axis]) -> Iterator[_Choice]:
        """With ever coarser steps, up to powers of two, where tables of positions tend to end."""
        sizes = [size for axis in axes for size in self.sizes[axis]]
        if not sizes or not min(sizes):
            return
        power = 1 << (max(sizes) - 1).bit_length()
        steps = [step for step in _STEPS if math.gcd(*sizes) % step == 0]
        tops = sorted({2 * power, power, max(power, _USUAL_LENGTH)}, reverse=True)
        least = {axis: min(self.sizes[axis]) for axis in axes}
        for top, step in product(tops, steps):
            starts = {axis: min(least[axis], max(top - step, step)) for axis in axes}
            yield {**base, **{axis: _span(starts[axis], top, step) for axis in axes}}
        for step in steps if len(sizes) > len(axes) else ():  # The data's own, if it has any.
            yield {**base, **{a: _span(least[a], max(self.sizes[a]), step) for a in axes}}

    def _first(self, choices: Iterable[_Choice]) -> _Choice | None:
        return next(filter(self._suits, choices), None)

    def _suits(self, choice: _Choice) -> bool:
        try:
            graph = self._with(choice).graph()
        except Error:
            return False
        values = (value for node in graph.nodes if node.inputs for value in node.results)
        varying = (upper(x.type.size) * x.dtype.size for x in values if not x.type.is_static)
        is_small = max(varying, default=0) <= _MOST_TENSOR_BYTES
        return is_small and all(_takes(graph, shapes) for shapes in self.seen)

    def _with(self, choice: _Choice) -> Job:
        shapes = {
            name: tuple(choice.get((name, axis), size) for axis, size in enumerate(shape))
            for name, shape in self.seen[0].items()
        }
        return self.job.with_shapes({name: shapes[name] for name in self.job.open_inputs()})


def _lowered(choice: _Choice, axes: Iterable[_Axis]) -> Iterator[_Choice]:
    """Down to one step, or as near as windows still fit."""
    ranges = {axis: size for axis in axes if isinstance(size := choice[axis], range)}
    for least in _LEAST_LENGTHS if ranges else ():
        starts = {a: min(r.start, max(least, r.step)) for a, r in ranges.items()}
        yield {**choice, **{a: range(starts[a], r.stop, r.step) for a, r in ranges.items()}}


def _span(least: int, most: int, step: int) -> Size:
    return range(least, most + 1, step) if most - least >= step else least


def _takes(graph: Graph, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Equal ranges may have been read as one size, which the data need not bear out."""
    sizes: dict[Dim, int] = {}
    pairs = (pair for x in graph.inputs for pair in zip(x.shape, shapes[x.name], strict=True))
    return all(sizes.setdefault(dim, size) == size for dim, size in pairs)
