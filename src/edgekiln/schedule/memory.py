"""Packs the buffers of a run into one arena, reusing the space of those that are dead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from edgekiln.ir import Value
from edgekiln.ops import Fused, Pointwise
from edgekiln.schedule.steps import Compute, Jump, Step
from edgekiln.schedule.views import Buffer

ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class MemoryPlan:
    offsets: dict[Buffer, int]
    size: int
    peak_live: int
    """The most bytes that are live at one step, which no plan of these buffers can beat."""


@dataclass(eq=False)
class _Tenancy:
    """Space that is in use from step `first` to `last`, by buffers that overwrite each other."""

    size: int
    first: int
    last: int
    buffers: list[Buffer] = field(default_factory=list)

    @property
    def steps(self) -> range:
        return range(self.first, self.last + 1)


def plan_memory(steps: Sequence[Step]) -> MemoryPlan:
    tenancies = _tenancies(steps)
    changes = [0] * (len(steps) + 1)
    for tenancy in tenancies:
        changes[tenancy.first] += tenancy.size
        changes[tenancy.last + 1] -= tenancy.size
    live = list(accumulate(changes))

    # Packing is NP-hard, and each of these greedy orders has graphs on which it alone is tight.
    orders: list[Callable[[_Tenancy], tuple[int, ...]]] = [
        lambda t: (-t.size, t.first),
        lambda t: (-max(live[t.first : t.last + 1]), -t.size),
        lambda t: (-t.size * len(t.steps),),
        lambda t: (-len(t.steps), -t.size),
        lambda t: (t.first,),
    ]
    plans = []
    for order in orders:
        placed = _pack(sorted(tenancies, key=order), len(steps))
        size = max((offset + t.size for t, offset in placed.items()), default=0)
        offsets = {buffer: offset for t, offset in placed.items() for buffer in t.buffers}
        plans.append(MemoryPlan(offsets, size, max(live)))
        if size == max(live):
            break
    return min(plans, key=lambda plan: plan.size)


def _pack(tenancies: Sequence[_Tenancy], step_count: int) -> dict[_Tenancy, int]:
    """Put each in turn at the lowest offset that is free for all of its steps."""
    taken: list[list[tuple[int, int]]] = [[] for _ in range(step_count)]
    offsets = {}
    for tenancy in tenancies:
        offset = 0
        for start, stop in sorted({span for step in tenancy.steps for span in taken[step]}):
            if start - offset >= tenancy.size:
                break
            offset = max(offset, stop)
        offsets[tenancy] = offset
        for step in tenancy.steps:
            taken[step] = _merged(taken[step], offset, offset + tenancy.size)
    return offsets


def _merged(spans: list[tuple[int, int]], start: int, stop: int) -> list[tuple[int, int]]:
    """Joining neighbours keeps the lists short when many buffers are live at once."""
    apart = []
    for span in spans:
        if span[1] == start or span[0] == stop:
            start, stop = min(start, span[0]), max(stop, span[1])
        else:
            apart.append(span)
    return [*apart, (start, stop)]


def _tenancies(steps: Sequence[Step]) -> list[_Tenancy]:
    homes: dict[Buffer, _Tenancy] = {}
    lifetimes = _lifetimes(steps)
    for buffer, (first, last) in lifetimes.items():
        step = steps[first]
        overwritable = (
            _overwritable(step)
            if isinstance(step, Compute) and buffer is step.result.buffer
            else []
        )
        donor = next((b for b in overwritable if b in homes and lifetimes[b][1] == first), None)
        home = homes[buffer] = (
            homes[donor] if donor else _Tenancy(aligned(buffer.size), first, last)
        )
        home.buffers.append(buffer)
        home.last = last
    return list(dict.fromkeys(homes.values()))


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, tuple[int, int]]:
    """The first and last step at which each buffer of the arena matters, in order of first use."""
    spans: dict[Buffer, tuple[int, int]] = {}
    for number, step in enumerate(steps):
        for buffer in (view.buffer for view in step.views if view.buffer.kind == "arena"):
            spans[buffer] = spans.get(buffer, (number,))[0], number
    # What crosses into or out of a loop must last through every trip.
    for end, step in enumerate(steps):
        if isinstance(step, Jump) and (head := end + step.distance) < end:
            for buffer in (view.buffer for inner in steps[head:end] for view in inner.views):
                first, last = spans.get(buffer, (head, end))
                if first < head or last > end:
                    spans[buffer] = min(first, head), max(last, end)
    return spans


def _overwritable(step: Compute) -> list[Buffer]:
    """The buffers that the step reads only at the very address that it is about to write."""
    if not isinstance(step.op, Fused):
        return []
    anchor = step.op.anchor
    read_widely: set[Value] = set(anchor.inputs if anchor else ())
    for node in reversed(step.op.body.nodes):
        if isinstance(node.op, Pointwise) and node.result in read_widely:
            read_widely.update(node.inputs)
    result = step.result
    verdicts: dict[Buffer, bool] = {}
    for parameter, view in zip(step.op.body.inputs, step.operands, strict=True):
        lines_up = (view.shape, view.address, view.dtype.size, view.buffer.size) == (
            result.shape,
            result.address,
            result.dtype.size,
            result.buffer.size,
        )
        is_safe = lines_up and parameter not in read_widely
        verdicts[view.buffer] = is_safe and verdicts.get(view.buffer, True)
    return [buffer for buffer, is_safe in verdicts.items() if is_safe]
