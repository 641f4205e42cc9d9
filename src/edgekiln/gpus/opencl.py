"""OpenCL devices, through pyopencl."""

import os
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pyopencl as cl

from edgekiln.dtypes import Array
from edgekiln.errors import TargetError
from edgekiln.gpus.device import Command, Copy, Facts, Launch

_CHOICE = "EDGEKILN_OPENCL_DEVICE"


def find() -> "OpenClDevice":
    """The first GPU, or else any device, among those whose names hold the user's choice."""
    if not (devices := list(_devices())):
        raise TargetError(
            "there is no OpenCL device; install your GPU's OpenCL driver (Arm's libmali for Mali, "
            "or Debian's mesa-opencl-icd), or pocl-opencl-icd to run on the CPU"
        )
    wanted = os.environ.get(_CHOICE, "").strip()
    if not (named := [x for x in devices if wanted.lower() in x.name.lower()]):
        names = ", ".join(repr(x.name.strip()) for x in devices)
        raise TargetError(f"{_CHOICE} is {wanted!r}, and the OpenCL devices are {names}")
    with _blaming():
        return OpenClDevice(min(named, key=lambda x: not x.type & cl.device_type.GPU))


def _devices() -> Iterator[cl.Device]:
    with suppress(cl.Error):  # That is how it says that there are none.
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                yield from (x for x in platform.get_devices() if x.available)


class OpenClDevice:
    def __init__(self, device: cl.Device) -> None:
        self.facts = Facts(
            name=device.name.strip(),
            units=device.max_compute_units,
            most_items=min(device.max_work_group_size, device.max_work_item_sizes[0]),
            local_bytes=device.local_mem_size,
            shares_memory=bool(device.host_unified_memory),
            is_emulated=bool(device.type & cl.device_type.CPU),
        )
        self._context, self._most_bytes = cl.Context([device]), device.max_mem_alloc_size
        self._options = ["-cl-std=CL1.2"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")

    def open(self, source: str, size: int, staged: int) -> "OpenClSession":
        if size > self._most_bytes:
            raise TargetError(
                f"the model needs {size:,} bytes on the GPU, and {self.facts.name} gives at most "
                f"{self._most_bytes:,} in one piece"
            )
        with _blaming(), warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(self._context, source).build(self._options)
            return OpenClSession(self._context, program, size, staged)


class OpenClSession:
    def __init__(self, context: cl.Context, program: cl.Program, size: int, staged: int) -> None:
        self.staging: Array = np.zeros(staged, np.uint8)
        self._program = program
        self._memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
        self._queue = cl.CommandQueue(context)
        # Apart, since reading the clock slows some drivers down.
        self._timed = cl.CommandQueue(context, None, cl.command_queue_properties.PROFILING_ENABLE)

    def write(self, offset: int, data: Array) -> None:
        with _blaming():
            cl.enqueue_copy(self._queue, self._memory, data, dst_offset=offset)
            self._queue.finish()  # The call may return sooner, and the other queue would not wait.

    def read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        with _blaming():
            cl.enqueue_copy(self._queue, data, self._memory, src_offset=offset)
        return data

    def prepare(self, commands: Sequence[Command]) -> Callable[[], None]:
        with _blaming():
            steps = [self._step(self._queue, command) for command in commands]

        def run() -> None:
            with _blaming():
                events = [step() for step in steps]  # Dropping a copy's event would wait for it.
                self._queue.finish()
                events.clear()

        return run

    def seconds(self, launches: Sequence[Launch]) -> list[float]:
        with _blaming():
            steps = [self._step(self._timed, launch) for launch in launches]
            events = [step() for step in steps]
            self._timed.finish()
            return [1e-9 * (event.profile.end - event.profile.start) for event in events]

    def _step(self, queue: cl.CommandQueue, command: Command) -> Callable[[], cl.Event]:
        if isinstance(command, Copy):
            start, staged = command.offset, self.staging[command.offset :][: command.size]
            copy = partial(cl.enqueue_copy, queue, is_blocking=False)
            if command.to_device:
                return partial(copy, self._memory, staged, dst_offset=start)
            return partial(copy, staged, self._memory, src_offset=start)
        kernel = cl.Kernel(self._program, command.kernel)  # One of its own keeps its arguments.
        for number, argument in enumerate([self._memory, *map(np.int32, command.arguments)]):
            kernel.set_arg(number, argument)
        sizes = (command.groups * command.items,), (command.items,)
        return partial(cl.enqueue_nd_range_kernel, queue, kernel, *sizes)


@contextmanager
def _blaming() -> Iterator[None]:
    try:
        yield
    except cl.Error as fault:
        raise TargetError(f"the OpenCL driver refused: {str(fault).strip()[:2000]}") from fault
    except (OSError, sqlite3.Error) as fault:
        raise TargetError(
            f"pyopencl cannot keep its cache ({fault}); "
            "set XDG_CACHE_HOME to a folder that can be written, or set PYOPENCL_NO_CACHE=1"
        ) from fault
