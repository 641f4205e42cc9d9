"""Running a model whose shapes keep changing, for callers who cannot say how."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

from edgekiln.api.job import Job
from edgekiln.api.settled import Allowance, Engine
from edgekiln.api.shapes import Size
from edgekiln.api.specialising import PlanShapes, Specialiser
from edgekiln.dtypes import Array
from edgekiln.errors import Error, InputError
from edgekiln.runtime.signature import match_inputs

_EXACT_PLANS = 2
_MOST_FAILURES = 2
_MOST_WIDENINGS = 8
_HEADROOM_BITS = 2
"""Shared among the axes that vary, since memory is planned for the top of every range."""
_MOST_ROOMY_ELEMENTS = 1 << 24
_FLOORS = (0, 0.25, 1)
"""Where a range starts, as a share of the least size. Windows need some room."""
_STEPS = (1, 8, 32, 128)
"""A network that halves and doubles its maps needs one."""

_Sizes = Sequence[Sequence[set[int]]]
"""Those that each axis of each open input has had."""


class Widener(Specialiser):
    """Specialises for the first shapes, and then compiles for ranges of the sizes that vary.

    A size beyond the ranges widens them. If the model takes none, every shape gets its own plan.
    """

    def __init__(self, job: Job, allowance: Allowance) -> None:
        super().__init__(job, "latency", allowance)
        self._exact: set[PlanShapes] = set()
        self._seen: list[list[tuple[int, ...]]] = []
        self._ranges: PlanShapes | None = None
        self._failures = 0

    @property
    def _has_given_up(self) -> bool:
        widenings = len(self._seen) - _EXACT_PLANS
        return self._failures >= _MOST_FAILURES or widenings >= _MOST_WIDENINGS

    def _plan_for(self, key: PlanShapes, arrays: Mapping[str, Array]) -> Engine:
        if key in self._exact:
            return super()._plan_for(key, arrays)
        if plan := self._ranged(arrays):
            return plan
        if self._has_given_up:
            return super()._plan_for(key, arrays)
        shapes = [arrays[name].shape for name in self._open]
        is_early = len(self._exact) < _EXACT_PLANS
        if not is_early and (plan := self._widened(shapes, arrays)):
            return plan
        plan = super()._plan_for(key, arrays)  # A shape that the model refuses leaves no trace.
        self._exact.add(key)
        if is_early:
            self._seen.append(shapes)
        else:
            self._failures += 1
        return plan

    def _ranged(self, arrays: Mapping[str, Array]) -> Engine | None:
        if self._ranges is None:
            return None
        try:
            plan = super()._plan_for(self._ranges, arrays)
        except Error:  # New values of an input that decides shapes may not suit the ranges.
            self._ranges = None
            return None
        return plan if _takes(plan, arrays) else None

    def _widened(self, shapes: list[tuple[int, ...]], arrays: Mapping[str, Array]) -> Engine | None:
        alike = [x for x in self._seen if list(map(len, x)) == list(map(len, shapes))]
        inputs = zip(shapes, *alike, strict=True)
        sizes = [[set(axis) for axis in zip(*each, strict=True)] for each in inputs]
        varying = {name for name, axes in zip(self._open, sizes, strict=True) if _varying([axes])}
        if not varying or any(name in varying for name, _ in tuple(self._deciding)):
            return None
        for ranges in dict.fromkeys(_candidates(sizes)):
            with suppress(Error):
                plan = super()._plan_for(ranges, arrays)
                if not _takes(plan, arrays):  # The model ties sizes together that differ here.
                    return None
                self._ranges = ranges
                self._seen.append(shapes)
                return plan
        return None

    def _count(self, shapes: PlanShapes, values: tuple[tuple[str, bytes], ...]) -> None:
        """Widening ends by itself, so it is nothing to warn of."""
        if values or self._has_given_up:
            super()._count(shapes, values)

    def _remedy(self) -> str:
        return "To compile less often, pad or resize its inputs to a few sizes"


def _takes(plan: Engine, arrays: Mapping[str, Array]) -> bool:
    try:
        match_inputs(plan.manifest.inputs, arrays)
    except InputError:
        return False
    return True


def _varying(sizes: _Sizes) -> int:
    return sum(len(axis) > 1 for axes in sizes for axis in axes)


def _candidates(sizes: _Sizes) -> Iterator[PlanShapes]:
    """From the widest ranges to the narrowest that hold all of the sizes. A batch has no step."""
    headrooms = [*range(max(1, _HEADROOM_BITS // _varying(sizes)), -1, -1), None]
    for headroom, floor, step in product(headrooms, _FLOORS, _STEPS):
        shapes = tuple(
            tuple(_span(x, headroom, floor, step if axis else 1) for axis, x in enumerate(axes))
            for axes in sizes
        )
        tops = ([x if isinstance(x, int) else x[-1] for x in shape] for shape in shapes)
        if not headroom or max(map(math.prod, tops)) <= _MOST_ROOMY_ELEMENTS:
            yield shapes


def _span(sizes: set[int], headroom: int | None, floor: float, step: int) -> Size:
    """Up to a power of two, where tables of positions tend to end, and `headroom` doublings on."""
    least, most = min(sizes), max(sizes)
    if least == most:
        return least
    step = math.gcd(step, *sizes)
    start = min(least, step * max(1, int(least * floor / step)))
    top = most if headroom is None else 1 << ((most - 1).bit_length() + headroom)
    return range(start, top + 1, step)
