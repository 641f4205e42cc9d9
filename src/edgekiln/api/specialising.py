"""Running a model whose shapes are known only from its inputs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from edgekiln.api.job import Family, Job
from edgekiln.api.settled import Allowance, Answers, Calls, Engine, mapped
from edgekiln.api.shapes import Size
from edgekiln.dtypes import Array
from edgekiln.errors import InputError, ValuesNeeded
from edgekiln.package import Package
from edgekiln.runtime.pool import WeightPool
from edgekiln.runtime.signature import check_names, checked_array

_MOST_PLANS = 8
_PLANS_BEFORE_WARNING = 6

PlanShapes = tuple[tuple[Size, ...], ...]
"""Of the inputs that have open dimensions."""
_Values = tuple[tuple[str, bytes], ...]


def build(job: Job, mode: str, allowance: Allowance) -> Package:
    """From the cache, or else the compiler."""
    if mode != "throughput":
        return job.cached() or job.compile()
    from edgekiln.api import throughput  # Slow to import.

    return throughput.build(job, allowance.within(throughput.all_cores))


class Specialiser:
    """Compiles a plan for each new set of shapes, and of values that decide shapes.

    It keeps the latest few. They share their weights, and any kernels that they have in common.
    """

    def __init__(
        self,
        job: Job,
        mode: str,
        allowance: Allowance,
        compiled: Mapping[tuple[PlanShapes, _Values], Package] | None = None,
    ) -> None:
        self._mode, self._allowance = mode, allowance
        self._inputs, self._open = job.source.model.inputs, job.open_inputs()
        self._job = job = replace(job, family=Family())
        # With its shape, since an input that is small in one call may be bulk data in the next.
        self._deciding: set[tuple[str, tuple[int, ...]]] = set()
        self._compiled = given = compiled or {}
        self._met = set(given)
        self._separable: dict[PlanShapes, tuple[PlanShapes, int]] = {}
        """By a sample's shapes: those of a plan that takes any rows, and up to how many."""
        pool, names = WeightPool(), self._open

        # No reference to `self`, so that dropping the model stops its threads at once.
        @lru_cache(_MOST_PLANS)
        def plan(shapes: PlanShapes, values: _Values) -> Engine:
            settled = job.with_shapes(dict(zip(names, shapes, strict=True)))
            settled = replace(settled, values=dict(values))
            if job.offload:
                from edgekiln.api.simulation import Simulation  # It loads the compiler.

                return Simulation(settled)
            package = given.get((shapes, values)) or build(settled, mode, allowance)
            return allowance.start(package, pool)

        self._plan = plan

    def __reduce__(self) -> tuple[object, ...]:
        """The source goes along, for new shapes. So does the code, if one plan has been enough."""
        job = replace(self._job, source=self._job.source.portable(), family=None)
        is_settled = len(self._met) == 1 and not self._deciding and not job.offload
        compiled = dict(zip(self._met, self.packages(), strict=True)) if is_settled else None
        return Specialiser, (job, self._mode, self._allowance, compiled)

    def started(self) -> Engine | None:
        """Compiles now, if that waits for no input."""
        with suppress(ValuesNeeded):
            if not self._open:
                return self._plan((), ())
        return None

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        plan, arrays = self.planned(inputs)
        return plan.run(arrays)

    def map(self, calls: Calls) -> Answers:
        for plan, alike in groupby(map(self.planned, calls), itemgetter(0)):
            yield from mapped(plan, map(itemgetter(1), alike))

    def planned(self, inputs: Mapping[str, object]) -> tuple[Engine, dict[str, Array]]:
        """What runs these inputs, and their checked arrays."""
        check_names(inputs, [x.name for x in self._inputs])
        arrays = {x.name: checked_array(x.name, inputs[x.name], x.dtype) for x in self._inputs}
        shapes = tuple([arrays[name].shape for name in self._open])
        return self._plan_for(self._served_by(shapes), arrays), arrays

    def _plan_for(self, key: PlanShapes, arrays: Mapping[str, Array]) -> Engine:
        while True:
            deciding = (name for name, x in arrays.items() if (name, x.shape) in self._deciding)
            values = tuple((name, arrays[name].tobytes()) for name in deciding)
            try:
                plan = self._plan(key, values)
            except ValuesNeeded as need:
                shapes = {name: arrays[name].shape for name in self._open}
                needed = {name: arrays[name] for name in need.inputs}
                self._job.with_shapes(shapes).with_values(needed)  # Refuses a wrong shape.
                self._deciding.update((name, array.shape) for name, array in needed.items())
            else:
                self._count(key, values)
                if rows := plan.manifest.separable_rows:
                    self._separable[tuple(shape[1:] for shape in key)] = key, rows
                return plan

    def _served_by(self, shapes: tuple[tuple[int, ...], ...]) -> PlanShapes:
        if not self._separable:
            return shapes
        served, most = self._separable.get(tuple(shape[1:] for shape in shapes), (shapes, 0))
        return served if all(shape and 0 < shape[0] <= most for shape in shapes) else shapes

    def packages(self) -> Sequence[Package]:
        """The one plan that its runs have needed or, before any, that its file suggests."""
        self._job.require_cpu()
        if self._deciding or not self._open:
            raise InputError("the model cannot be saved, since values of its inputs decide shapes")
        job = self._job if self._met else self._job.with_default_shapes()
        if len(self._met) == 1:
            ((shapes, values),) = self._met
            if package := self._compiled.get((shapes, values)):
                return [package]
            job = job.with_shapes(dict(zip(self._open, shapes, strict=True)))
        if names := job.open_inputs():
            raise InputError(
                f"the model cannot be saved while dimensions of {', '.join(map(repr, names))} are "
                "unsettled; compile it with shapes=, giving a size or a range for each"
            )
        return [build(job, self._mode, self._allowance)]

    def _count(self, shapes: PlanShapes, values: _Values) -> None:
        if len(self._met) == _PLANS_BEFORE_WARNING:
            return
        self._met.add((shapes, values))
        if len(self._met) < _PLANS_BEFORE_WARNING:
            return
        if len({shapes for shapes, _ in self._met}) > 1:
            cause = f"shapes. {self._remedy()}"
        else:
            names = ", ".join(repr(name) for name, _ in values)
            cause = f"values of {names}, since they decide a shape"
        warnings.warn(f"this model keeps being compiled for new {cause}", stacklevel=6)

    def _remedy(self) -> str:
        example = f"shapes={{{self._open[0]!r}: (1, range(1, 513), ...)}}"
        return f"To compile once, give a range for each size that varies: {example}"
