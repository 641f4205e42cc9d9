"""NVIDIA's GPUs, through the driver alone: it assembles PTX itself, so no toolkit is needed."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from edgekiln.dtypes import Array
from edgekiln.errors import TargetError
from edgekiln.gpus.device import Command, Copy, Facts, Launch

_ADVICE = "install NVIDIA's driver (JetPack on a Jetson), and cuda-bindings of its CUDA version"
_REMEDIES = {"CUDA_ERROR_OUT_OF_MEMORY": "; use smaller shapes or fp16, or free the GPU's memory"}

_Step = Callable[[], object]


def find() -> "CudaDevice":
    """The first that `CUDA_VISIBLE_DEVICES` leaves."""
    try:
        _call(cu.cuInit, 0)
    except TargetError as fault:
        lack = "driver" if fault.__cause__ else f"device ({fault})"
        raise TargetError(f"there is no CUDA {lack}; {_ADVICE}") from None
    return CudaDevice(_call(cu.cuDeviceGet, 0))


def _call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """The function's result, if it has one."""
    try:
        status, *results = function(*arguments)
    except (RuntimeError, OSError) as fault:  # The bindings found no library, or no such symbol.
        raise TargetError(f"the CUDA driver lacks {function.__name__}; {_ADVICE}") from fault
    if status:
        remedy = _REMEDIES.get(status.name, "")
        raise TargetError(f"the driver answered {function.__name__} with {status.name}{remedy}")
    return results[0] if results else None


class CudaDevice:
    def __init__(self, handle: object) -> None:
        def attribute(name: str) -> int:
            key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_call(cu.cuDeviceGetAttribute, key, handle))

        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.facts = Facts(
            name=_call(cu.cuDeviceGetName, 256, handle).split(b"\0")[0].decode().strip(),
            units=attribute("MULTIPROCESSOR_COUNT"),
            most_items=attribute("MAX_THREADS_PER_BLOCK"),
            local_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
            shares_memory=bool(attribute("INTEGRATED")),
            capability=10 * major + minor,
        )
        self._handle = handle

    def open(self, source: str, size: int, staged: int) -> "CudaSession":
        # The primary context is the one that PyTorch and others in this process use too.
        context = _call(cu.cuDevicePrimaryCtxRetain, self._handle)
        with _current(context):
            return CudaSession(context, source, size, staged)


class CudaSession:
    def __init__(self, context: object, source: str, size: int, staged: int) -> None:
        self._context = context
        self._module = self._own(cu.cuModuleUnload, cu.cuModuleLoadData, f"{source}\0".encode())
        self._memory = int(self._own(cu.cuMemFree, cu.cuMemAlloc, size))
        flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._stream = self._own(cu.cuStreamDestroy, cu.cuStreamCreate, flags)
        pinned = int(_call(cu.cuMemAllocHost, max(staged, 1)))
        block = (ctypes.c_uint8 * staged).from_address(pinned)
        self._release(block, cu.cuMemFreeHost, pinned)
        self.staging: Array = np.ctypeslib.as_array(block)

    def write(self, offset: int, data: Array) -> None:
        places = self._memory + offset, data.ctypes.data
        self._perform([self._copy(cu.cuMemcpyHtoDAsync, *places, data.nbytes)])

    def read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        places = data.ctypes.data, self._memory + offset
        self._perform([self._copy(cu.cuMemcpyDtoHAsync, *places, size)])
        return data

    def prepare(self, commands: Sequence[Command]) -> Callable[[], None]:
        with _current(self._context):
            steps = [*map(self._step, commands)]
        return partial(self._perform, steps)

    def seconds(self, launches: Sequence[Launch]) -> list[float]:
        """A kernel that is quicker than its launch is given the launch's time."""
        with _current(self._context), ExitStack() as stack:
            events = [_call(cu.cuEventCreate, 0) for _ in range(len(launches) + 1)]
            for event in events:
                stack.callback(cu.cuEventDestroy, event)
            steps: list[_Step] = []
            for event, launch in zip_longest(events, launches):
                steps.append(partial(_call, cu.cuEventRecord, event, self._stream))
                steps += [self._step(launch)] if launch else []
            self._perform(steps)
            return [1e-3 * _call(cu.cuEventElapsedTime, *pair) for pair in pairwise(events)]

    def _step(self, command: Command) -> _Step:
        if isinstance(command, Copy):
            here, there = (x + command.offset for x in (self.staging.ctypes.data, self._memory))
            if command.to_device:
                return self._copy(cu.cuMemcpyHtoDAsync, there, here, command.size)
            return self._copy(cu.cuMemcpyDtoHAsync, here, there, command.size)
        function = _call(cu.cuModuleGetFunction, self._module, command.kernel.encode())
        grid = command.groups, 1, 1, command.items, 1, 1
        types = ctypes.c_void_p, *[ctypes.c_int32] * len(command.arguments)
        arguments = (self._memory, *command.arguments), types
        return partial(_call, cu.cuLaunchKernel, function, *grid, 0, self._stream, arguments, 0)

    def _copy(self, function: Callable[..., Any], to: int, source: int, size: int) -> _Step:
        return partial(_call, function, to, source, size, self._stream)

    def _perform(self, steps: Sequence[_Step]) -> None:
        with _current(self._context):
            for step in steps:
                step()
            _call(cu.cuStreamSynchronize, self._stream)

    def _own(self, free: Callable[..., Any], make: Callable[..., Any], argument: object) -> Any:
        """Makes something that lasts as long as this session."""
        self._release(self, free, made := _call(make, argument))
        return made

    def _release(self, owner: object, free: Callable[..., Any], made: object) -> None:
        weakref.finalize(owner, _free, self._context, free, made).atexit = False


@contextmanager
def _current(context: object) -> Iterator[None]:
    _call(cu.cuCtxPushCurrent, context)
    try:
        yield
    finally:
        cu.cuCtxPopCurrent()


def _free(context: object, free: Callable[..., Any], made: object) -> None:
    """There is no one to tell of a failure, as in a forked child."""
    if not cu.cuCtxPushCurrent(context)[0]:
        free(made)
        cu.cuCtxPopCurrent()
