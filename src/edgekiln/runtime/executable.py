"""Runs a package natively."""

import ctypes
import os
import weakref
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from edgekiln import host
from edgekiln.dtypes import Array
from edgekiln.errors import CompilerError, TargetError
from edgekiln.package import Layer, Manifest, Package, abi, allocate
from edgekiln.package.abi import Frame
from edgekiln.runtime.code import Code
from edgekiln.runtime.signature import empty_outputs, fixed, match_inputs
from edgekiln.runtime.team import Workers
from edgekiln.symbolic import Symbol

Observer: TypeAlias = Callable[[int, Callable[[Layer], Array]], None]
"""Told how many layers are done, and given a way to copy out the result of the latest."""

_OBSERVER = ctypes.CFUNCTYPE(None, ctypes.c_int64)


class _Context:
    """What one run needs to itself."""

    def __init__(self, package: Package, workers: Workers | None) -> None:
        m = package.manifest
        self.workers = workers
        self.arena = allocate(m.arena_bytes + m.scratch_bytes * (m.threads if workers else 1))
        words = Frame.TENSORS + len(m.inputs) + len(m.outputs) + len(m.symbols)
        self.frame = (ctypes.c_uint64 * words)()
        self.frame[Frame.TEAM] = workers.address if workers else 0
        self.frame[Frame.WEIGHTS] = package.weights.ctypes.data
        self.frame[Frame.ARENA] = self.arena.ctypes.data
        self.address = ctypes.addressof(self.frame)


class Executable:
    """A package, mapped into this process.

    Any number of threads may run it at once. One of them has the workers; the others each run
    alone in an arena of their own, so that cores are not oversubscribed.
    """

    def __init__(self, package: Package) -> None:
        _check_host(package.manifest)
        self.package = package
        self.manifest = package.manifest
        self._code = Code(package.code)
        self._run = self._code.function(self.manifest.entry_points[abi.RUN])
        self._reset()
        _EXECUTABLES.add(self)

    def run(
        self, inputs: Mapping[str, object], observe: Observer | None = None
    ) -> dict[str, Array]:
        m = self.manifest
        arrays, sizes = match_inputs(m.inputs, inputs)
        outputs = empty_outputs(m.outputs, sizes)
        arrays += outputs.values()
        words = [array.__array_interface__["data"][0] for array in arrays]
        words += [sizes[unknown] for unknown in m.symbols]

        home, context = self._claim_context()
        try:
            context.frame[_FIRST_TENSOR:] = words
            status = (
                self._observed(context, arrays, sizes, observe)
                if observe
                else self._run(context.address)
            )
        finally:
            home.append(context)
        if status:
            raise CompilerError(f"the compiled code failed with {abi.Status(status).name}")
        return outputs

    def _reset(self) -> None:
        self._leading: list[_Context] = []
        self._alone: list[_Context] = []
        self._unstarted = [self.manifest.entry_points.get(abi.WORK)]

    def _claim_context(self) -> tuple[list[_Context], _Context]:
        """A context and the list to return it to. Lists need no lock, which a fork could strand."""
        for home in (self._leading, self._alone):
            try:
                return home, home.pop()
            except IndexError:
                pass
        try:
            work = self._unstarted.pop()
        except IndexError:
            return self._alone, _Context(self.package, None)
        workers = None if work is None else Workers(self._code, work, self.manifest.threads)
        return self._leading, _Context(self.package, workers)

    def _observed(
        self, context: _Context, tensors: list[Array], sizes: dict[Symbol, int], observe: Observer
    ) -> int:
        def result_of(layer: Layer) -> Array:
            at, dtype = layer.location, layer.result.dtype.numpy
            memory = context.arena if at.base == Frame.ARENA else tensors[at.base - Frame.TENSORS]
            shape = [fixed(dim, sizes) for dim in layer.result.shape]
            strides = [fixed(stride, sizes) * dtype.itemsize for stride in at.strides]
            offset = at.offset + fixed(at.origin, sizes) * dtype.itemsize
            return np.ndarray(shape, dtype, memory, offset, strides).copy()

        faults: list[BaseException] = []

        def hook(done: int) -> None:
            try:
                if not faults:
                    observe(done, result_of)
            except BaseException as fault:  # It cannot unwind through native code.
                faults.append(fault)

        callback = _OBSERVER(hook)
        context.frame[Frame.OBSERVER] = ctypes.cast(callback, ctypes.c_void_p).value or 0
        try:
            status = self._run(context.address)
        finally:
            context.frame[Frame.OBSERVER] = 0
        if faults:
            raise faults[0]
        return status


_FIRST_TENSOR = int(Frame.TENSORS)
_EXECUTABLES: weakref.WeakSet[Executable] = weakref.WeakSet()


def _forget_threads() -> None:
    """A forked child has only the thread that forked, so it starts workers of its own."""
    for executable in _EXECUTABLES:
        executable._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def _check_host(manifest: Manifest) -> None:
    if manifest.abi != abi.VERSION:
        raise TargetError(f"the code has entry ABI {manifest.abi}; this runtime has {abi.VERSION}")
    if not host.runs_native_code() or manifest.architecture != host.architecture():
        raise TargetError(
            f"code for {manifest.target} needs 64-bit Linux on {manifest.architecture}, "
            f"and this is {host.description()}"
        )
    if missing := sorted(set(manifest.requires) - host.features()):
        raise TargetError(f"this CPU cannot run {manifest.target}: it lacks {', '.join(missing)}")
