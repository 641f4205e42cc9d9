"""Branches and loops as models state them: with conditions and counts that may be known now."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends.closure import Closure, Step, close_loop
from edgekiln.frontends.known import known
from edgekiln.frontends.refusal import NotConstant, NotForAllSizes, Unsupported
from edgekiln.frontends.tensor import Tensor, apply_many, concat, constant
from edgekiln.ir import Builder, InvalidGraph, require
from edgekiln.symbolic import Dim, maximum, upper

MOST_TRIPS = 2**31 - 1
MOST_OPEN_ROWS = 1 << 14
"""The rows planned for each result of a loop that states no useful bound."""
MOST_OPEN_BYTES = 1 << 30
"""For all its results together. Large rows are fewer."""
MOST_UNROLLED_TRIPS = 256


def branch(condition: Tensor, *graphs: Step) -> Sequence[Tensor]:
    """The results of the first graph if `condition` holds, or else of the second."""
    condition = _flag(condition)
    if condition.data is not None:
        return graphs[not _is_true(condition)]([], None)
    then, otherwise = (Closure(condition.builder.origins) for _ in graphs)
    # A branch may suit only the shapes that come with its condition, which must then be known.
    try:
        yes, no = graphs[0]([], then), graphs[1]([], otherwise)
    except (InvalidGraph, NotForAllSizes) as fault:
        reason = f"its condition must be constant, as a branch does not fit the shapes: {fault}"
        raise NotConstant(reason, condition.value) from None
    require([x.dtype for x in yes] == [x.dtype for x in no], "its branches' results differ in type")
    if [x.shape for x in yes] != [x.shape for x in no]:
        reason = "its condition must be constant, as its branches' results differ in shape"
        raise NotConstant(reason, condition.value)
    captured = then.captured | otherwise.captured
    op = ops.If(then.finish(yes, captured), otherwise.finish(no, captured))
    return apply_many(op, condition, *captured.values())


@dataclass(frozen=True)
class Loop:
    """At most `limit` trips, an i64, while a condition holds. Either may be absent.

    The body takes the trip's number, true and the states. It gives whether to go on, the next
    states, and then any rows.
    """

    builder: Builder
    body: Step
    limit: Tensor | None
    condition: Tensor | None
    """Whether to start. Without one, the body's verdict is ignored too."""

    def run(self, carried: Sequence[Tensor], *, has_rows: bool) -> list[Tensor]:
        """The last states, and then the rows of all trips along a new first axis."""
        try:
            return self._rolled(carried, has_rows)
        except Unsupported:
            # Trip by trip, the counter is a constant and a state may change its shape.
            if self.limit and (results := self._unrolled(carried, self.limit)):
                return results
            raise

    def _constant(self, data: Array) -> Tensor:
        return constant(self.builder, data)

    def _rolled(self, carried: Sequence[Tensor], has_rows: bool) -> list[Tensor]:
        """The core loop's states are whether to go on, the trips so far, and then the model's."""
        limit, inside = self.limit, Closure(self.builder.origins)
        require(limit is None or limit.type.size == 1, "its trip count must be one integer")
        trips = _planned_trips(limit, has_rows)
        start = self._constant(np.array(0, np.int64))
        may_start = _flag(self.condition) if self.condition else self._constant(np.array(True))

        _, trip, *states = (inside.parameter(x.type) for x in (may_start, start, *carried))
        true = constant(inside.builder, np.array(True))
        verdict, *results = self.body([trip, true, *states], inside)
        goes_on = _flag(verdict) if self.condition else true
        if trips is None and limit is not None:
            may_start = may_start.map("and", start < limit.reshape())
            goes_on = goes_on.map("and", trip + 1 < inside.capture(limit).reshape())
        can_stop = not (_is_true(may_start) and _is_true(goes_on))
        require(can_stop or trips is not None, "it never ends")

        bound = _open_trips(results[len(carried) :]) if trips is None else trips
        is_unfinished, count, *outputs = close_loop(
            inside,
            [goes_on, trip + 1, *results],
            bound,
            [may_start, start, *carried],
            can_stop=can_stop,
        )
        finals, stacks = outputs[: len(carried)], outputs[len(carried) :]
        if trips is None:
            problem = f"the loop did not end within {bound} trips"
            finals = [x.checked(~is_unfinished, problem) for x in finals]
            count = count.checked(~is_unfinished, problem)
        return [*finals, *(x.trimmed(0, count) if can_stop else x for x in stacks)]

    def _unrolled(self, carried: Sequence[Tensor], limit: Tensor) -> list[Tensor] | None:
        """None unless the trips are few and known."""
        if self.condition and not known(self.condition, "condition").item():
            return None
        trips, true = _trip_count(limit), self._constant(np.array(True))
        if not isinstance(trips, int) or not 0 < trips <= MOST_UNROLLED_TRIPS:
            return None
        states, rows = list(carried), []
        for trip in range(trips):
            verdict, *results = self.body(
                [self._constant(np.array(trip, np.int64)), true, *states], None
            )
            states = results[: len(carried)]
            rows.append(results[len(carried) :])
            if self.condition and not _is_true(_flag(verdict)):
                if verdict.data is None:
                    return None
                break
        return [*states, *map(stack, zip(*rows, strict=True))]


def _planned_trips(limit: Tensor | None, has_rows: bool) -> Dim | None:
    """The stated trip count, unless it is better tested as the loop runs."""
    if limit is None or (limit.data is None and not has_rows):
        return None
    trips = maximum(_trip_count(limit), 0)
    # Exporters write a while loop with the largest count that they can think of.
    return trips if upper(trips) < MOST_TRIPS else None


def _trip_count(limit: Tensor) -> Dim:
    require(limit.dtype == DType.i64, "its trip count must be int64")
    count: Dim = known(limit, "trip count").item()
    return count


def _open_trips(rows: Sequence[Tensor]) -> int:
    """As many trips as there is room for, if each adds these rows."""
    size = max(sum(upper(row.type.size) * row.dtype.size for row in rows), 1)
    return min(max(MOST_OPEN_BYTES // size, 1), MOST_OPEN_ROWS) if rows else MOST_TRIPS


def stack(rows: Sequence[Tensor]) -> Tensor:
    return concat([row.reshape(1, *row.shape) for row in rows], 0)


def _flag(x: Tensor) -> Tensor:
    require((x.dtype, x.type.size) == (DType.bool, 1), f"a condition cannot be {x.type}")
    return x.reshape()


def _is_true(flag: Tensor) -> bool:
    return flag.data is not None and bool(flag.data.item())
