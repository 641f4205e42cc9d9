"""Wraps each step's kernel in a function that runs any range of its tasks.

task_count = function(frame, arguments, scratch, first_task, stop_task)
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from edgekiln.dtypes import DType
from edgekiln.kernels import Argument, Site, make_kernel
from edgekiln.loops import POINTER, WORD, Builder, Function, Span, maths
from edgekiln.ops import unflatten
from edgekiln.schedule import Step
from edgekiln.schedule.tiles import LEAST_TASK_CYCLES
from edgekiln.symbolic import Symbol, ceil_div, product, upper
from edgekiln.targets import Target

PARAMETERS = POINTER, POINTER, POINTER, WORD, WORD

_LEAST_CYCLES_PER_THREAD = 2 * LEAST_TASK_CYCLES


@dataclass(frozen=True)
class StepCode:
    function: Function
    arguments: list[Argument]
    scratch_bytes: int
    threads: int
    description: str


def generate_step(
    step: Step, target: Target, threads: int, symbol_slots: Mapping[Symbol, int]
) -> StepCode:
    b = Builder(*PARAMETERS)
    frame, arguments, scratch, first, stop = b.parameters
    for unknown, slot in symbol_slots.items():
        b.bind(unknown, b.load(frame, slot, DType.i64))
    site = Site(b, target, threads, frame, arguments, scratch)
    operands = [site.bind(view) for view in step.operands]
    kernel = make_kernel(site, step.op, operands, site.bind(step.result))

    # Tasks are numbered in the result's memory order, so a thread's share is one stretch of it.
    shape, order = step.result.shape, step.result.layout
    counts = tuple(ceil_div(shape[axis], kernel.task[axis]) for axis in order)
    count, most = product(counts), prod(map(upper, counts))
    stop = maths.minimum(stop, b.word(count))
    for task in b.loop(b.index(first, 0, most), b.index(stop, 0, most)):
        numbers = {
            axis: b.index(b.word(number), 0, upper(limit) - 1)
            for axis, number, limit in zip(order, unflatten(task, counts), counts, strict=True)
        }
        kernel.compute(
            tuple(Span.chunk(numbers[a], kernel.task[a], dim) for a, dim in enumerate(shape))
        )
    width = max(1, min(threads, most, kernel.cycles // _LEAST_CYCLES_PER_THREAD))
    return StepCode(b.finish(count), site.arguments, site.scratch_bytes, width, kernel.description)
