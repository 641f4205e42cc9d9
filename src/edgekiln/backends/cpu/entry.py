"""The image's entry point, which walks a table of steps.

A table, where a call for each step would do, keeps the time in LLVM independent of the model's
length. It lies at the start of the weights.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from edgekiln.backends.cpu import threads
from edgekiln.dtypes import DType
from edgekiln.loops import POINTER, WORD, Builder, Function, Value
from edgekiln.package.abi import Frame, Status
from edgekiln.symbolic import Dim, Symbol

_ALL_TASKS = 2**31 - 1
_FAR = 2**48


class Record(IntEnum):
    """The words that describe one step."""

    KERNEL = 0
    THREADS = 1
    ARGUMENTS = 2
    """In bytes from the start of this record."""
    WORDS = 3


def perform(kernels: Sequence[str], arena_bytes: int, scratch_bytes: int) -> Function:
    """`perform(frame, record, thread, first_task, stop_task)`, giving the step's task count."""
    b = Builder(POINTER, POINTER, WORD, WORD, WORD)
    frame, record, thread, first, stop = b.parameters
    arguments = b.advance(record, b.index(b.load(record, Record.ARGUMENTS, DType.i64), 0, _FAR))
    own_scratch = arena_bytes + b.index(thread, 0, _FAR) * scratch_bytes
    scratch = b.advance(b.load(frame, Frame.ARENA, None), own_scratch)
    kernel = b.load(record, Record.KERNEL, DType.i64)
    return b.finish(b.dispatch(kernel, kernels, frame, arguments, scratch, first, stop))


def run(step_count: int, symbol_slots: Mapping[Symbol, int], is_threaded: bool) -> Function:
    b = Builder(POINTER)
    (frame,) = b.parameters
    for unknown, slot in symbol_slots.items():
        size = b.load(frame, slot, DType.i64)
        with b.when((size < unknown.lo) | (size > unknown.hi)):
            b.leave(Status.SIZE_OUT_OF_RANGE)
    _observe(frame, 0)
    for step in b.loop(0, step_count):
        record = b.advance(b.load(frame, Frame.WEIGHTS, None), step * Record.WORDS * 8)
        with b.denormals_flushed():
            _run_step(frame, record, is_threaded)
        _observe(frame, step + 1)
    return b.finish(Status.OK)


def _run_step(frame: Value, record: Value, is_threaded: bool) -> None:
    b = frame.builder

    def run_alone() -> None:
        b.call(threads.PERFORM, frame, record, b.word(0), b.word(0), b.word(_ALL_TASKS))

    if not is_threaded:
        run_alone()
        return
    width = b.load(record, Record.THREADS, DType.i64)
    with b.when((width > 1) & ~b.load(frame, Frame.TEAM, DType.i64).equals(0)):
        b.call(threads.LEAD, frame, record, width)
    with b.otherwise():
        run_alone()


def _observe(frame: Value, done: Dim) -> None:
    b = frame.builder
    with b.when(~b.load(frame, Frame.OBSERVER, DType.i64).equals(0)):
        b.call(b.load(frame, Frame.OBSERVER, None), b.word(done))
