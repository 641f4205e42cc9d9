"""NVIDIA's GPUs, through the driver alone: it assembles PTX itself, so no toolkit is needed."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from edgekiln.dtypes import Array
from edgekiln.errors import TargetError
from edgekiln.gpus.device import Command, Copy, Facts, Launch

_ADVICE = "install NVIDIA's driver (JetPack on a Jetson), and cuda-bindings of its CUDA version"
_REMEDIES = {
    "CUDA_ERROR_OUT_OF_MEMORY": "; use smaller shapes or fp16, or free the GPU's memory",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "; update the driver, or compile for cuda-sm70",
}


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

    def open(self, source: str, size: int, staged: int, *, overlaps: bool) -> "CudaSession":
        # The primary context is the one that PyTorch and others in this process use too.
        context = _call(cu.cuDevicePrimaryCtxRetain, self._handle)
        with _current(context):
            return CudaSession(context, source, size, staged, overlaps)


class CudaSession:
    """Commands are recorded once as a CUDA graph, which one call then replays."""

    def __init__(self, context: object, source: str, size: int, staged: int, overlaps: bool):
        self._context, self._overlaps = context, overlaps
        self._module = self._own(
            self, cu.cuModuleUnload, cu.cuModuleLoadData, f"{source}\0".encode()
        )
        self._memory = int(self._own(self, cu.cuMemFree, cu.cuMemAlloc, size))
        flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._stream = self._own(self, cu.cuStreamDestroy, cu.cuStreamCreate, flags)
        pinned = int(_call(cu.cuMemAllocHost, max(staged, 1)))
        block = (ctypes.c_uint8 * staged).from_address(pinned)
        self._release(block, cu.cuMemFreeHost, pinned)
        self.staging: Array = np.ctypeslib.as_array(block)

    def write(self, offset: int, data: Array) -> None:
        self._copy(cu.cuMemcpyHtoDAsync, self._memory + offset, data.ctypes.data, data.nbytes)

    def read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        self._copy(cu.cuMemcpyDtoHAsync, data.ctypes.data, self._memory + offset, size)
        return data

    def prepare(self, commands: Sequence[Command]) -> Callable[[], None]:
        def enqueue() -> None:
            for before, command in zip([None, *commands], commands, strict=False):
                if isinstance(command, Copy):
                    self._stage(command)
                else:
                    self._launch(command, is_early=self._overlaps and isinstance(before, Launch))

        return self._recorded(enqueue)

    def seconds(self, launches: Sequence[Launch]) -> list[float]:
        """Reading the clock between two kernels keeps them from overlapping."""

        def enqueue() -> None:
            flags = cu.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
            for event, launch in zip(events, [*launches, None], strict=True):
                _call(cu.cuEventRecordWithFlags, event, self._stream, flags)
                if launch:
                    self._launch(launch, is_early=False)

        with _current(self._context):
            create = partial(self._own, enqueue, cu.cuEventDestroy, cu.cuEventCreate, 0)
            events = [create() for _ in range(len(launches) + 1)]
            self._recorded(enqueue)()
            return [1e-3 * _call(cu.cuEventElapsedTime, *pair) for pair in pairwise(events)]

    def _recorded(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        def replay() -> None:
            with _current(self._context):
                _call(cu.cuGraphLaunch, runnable, self._stream)
                _call(cu.cuStreamSynchronize, self._stream)

        with _current(self._context):
            # Relaxed, since the garbage collector may free another model's memory meanwhile.
            mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            _call(cu.cuStreamBeginCapture, self._stream, mode)
            try:
                enqueue()
            except BaseException:
                cu.cuGraphDestroy(cu.cuStreamEndCapture(self._stream)[1] or 0)
                raise
            graph = _call(cu.cuStreamEndCapture, self._stream)
            runnable = self._own(replay, cu.cuGraphExecDestroy, cu.cuGraphInstantiate, graph, 0)
            _call(cu.cuGraphDestroy, graph)
        return replay

    def _launch(self, launch: Launch, *, is_early: bool) -> None:
        config = cu.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.groups, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.items, 1, 1
        config.hStream = self._stream
        if is_early:
            early = cu.CUlaunchAttribute()
            early.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [early], 1
        function = _call(cu.cuModuleGetFunction, self._module, launch.kernel.encode())
        types = ctypes.c_void_p, *[ctypes.c_int32] * len(launch.arguments)
        _call(cu.cuLaunchKernelEx, config, function, ((self._memory, *launch.arguments), types), 0)

    def _stage(self, copy: Copy) -> None:
        here, there = self.staging.ctypes.data + copy.offset, self._memory + copy.offset
        if copy.to_device:
            _call(cu.cuMemcpyHtoDAsync, there, here, copy.size, self._stream)
        else:
            _call(cu.cuMemcpyDtoHAsync, here, there, copy.size, self._stream)

    def _copy(self, function: Callable[..., Any], to: int, source: int, size: int) -> None:
        with _current(self._context):
            _call(function, to, source, size, self._stream)
            _call(cu.cuStreamSynchronize, self._stream)

    def _own(
        self, owner: object, free: Callable[..., Any], make: Callable[..., Any], *arguments: object
    ) -> Any:
        """Makes something that lasts as long as `owner`."""
        self._release(owner, free, made := _call(make, *arguments))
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
