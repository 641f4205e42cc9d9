"""Runs a package on a GPU, in turns with the CPU. Weights and the arena stay on the device."""

import os
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from edgekiln import gpus
from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.gpus import Command, Copy, Launch, Session
from edgekiln.package import Layer, Package
from edgekiln.package.turns import CpuTurn, GpuTurn, Port, Turns
from edgekiln.runtime.frames import largest
from edgekiln.runtime.observing import Observer, layer_seconds, placement
from edgekiln.runtime.signature import match_inputs
from edgekiln.symbolic import Symbol

if TYPE_CHECKING:
    from edgekiln.runtime import Runner

_MOST_SHAPES = 64
_FAULT_BYTES = 4

_Tensors = dict[str, Array]


class _Prepared:
    """A GPU's turn, for one set of sizes."""

    def __init__(
        self, session: Session, turn: GpuTurn, ports: Mapping[str, Port], sizes: dict[Symbol, int]
    ) -> None:
        def staged(name: str) -> Array:
            offset, dtype, shape = ports[name]
            return np.ndarray([largest(x, sizes) for x in shape], dtype.numpy, staging, offset)

        def copies(arrays: _Tensors, to_device: bool) -> list[Command]:
            spans = [(ports[name].offset, x.nbytes) for name, x in arrays.items() if x.size]
            return [
                Copy(*span, to_device) for span in spans + [(0, _FAULT_BYTES)] * turn.has_checks
            ]

        staging, self.sizes = session.staging, sizes
        self.inputs = {name: staged(name) for name in turn.uploads}
        self.outputs = {name: staged(name) for name in turn.downloads}
        self.uploads, self.downloads = copies(self.inputs, True), copies(self.outputs, False)
        self.launches = [
            Launch(kernel, largest(groups, sizes), items, tuple(largest(x, sizes) for x in words))
            for kernel, groups, items, words in turn.calls
        ]
        self.busy = [launch for launch in self.launches if launch.groups > 0]
        self.run = session.prepare([*self.uploads, *self.busy, *self.downloads])


class GpuRunner:
    """Threads that run it at once take turns."""

    def __init__(self, package: Package, load: "Callable[[Package], Runner]") -> None:
        m = self.manifest = package.manifest
        plan = self._plan = Turns.of(package)
        self._on_cpu = {
            number: load(turn.package(package))
            for number, turn in enumerate(plan.turns)
            if isinstance(turn, CpuTurn)
        }
        self._firsts = [0, *accumulate(len(partition.layers) for partition in m.partitions)]
        self._lock, self._owner = threading.Lock(), os.getpid()
        size, device = plan.weights_offset + plan.weight_bytes, gpus.find(m.architecture)
        self.session = device.open(plan.source, size, plan.staged_bytes)
        if plan.weight_bytes:
            self.session.write(plan.weights_offset, package.weights[: plan.weight_bytes])
        self._fault = self.session.staging[:_FAULT_BYTES].view(np.int32)
        self.prepared = lru_cache(_MOST_SHAPES)(partial(_prepare, self.session, plan))

    def run(self, inputs: Mapping[str, object], observe: Observer | None = None) -> _Tensors:
        if observe is None:
            return self._take_turns(inputs, self._run_cpu, self._run_gpu)
        observe(0, lambda layer: np.empty(0))
        on_cpu, on_gpu = partial(self._observe_cpu, observe), partial(self._observe_gpu, observe)
        return self._take_turns(inputs, on_cpu, on_gpu)

    def layer_seconds(self, inputs: Mapping[str, Array]) -> list[float]:
        """The GPU's are by its own clock, and leave the copies out."""
        seconds: list[float] = []

        def on_cpu(number: int, given: _Tensors) -> _Tensors:
            seconds.extend(layer_seconds(self._on_cpu[number], given))
            return self._run_cpu(number, given)

        def on_gpu(number: int, turn: _Prepared) -> None:
            self.session.prepare(turn.uploads)()
            times = iter(self.session.seconds(turn.busy))
            seconds.extend(next(times) if x.groups > 0 else 0.0 for x in turn.launches)
            self.session.prepare(turn.downloads)()

        self._take_turns(inputs, on_cpu, on_gpu)
        return seconds

    def _take_turns(
        self,
        inputs: Mapping[str, object],
        on_cpu: Callable[[int, _Tensors], _Tensors],
        on_gpu: Callable[[int, _Prepared], None],
    ) -> _Tensors:
        m, plan = self.manifest, self._plan
        if os.getpid() != self._owner:
            gpus.find(m.architecture)  # It says what a fork has done.
        arrays, sizes = match_inputs(m.inputs, inputs)
        tensors = {x.name: array for x, array in zip(m.inputs, arrays, strict=True)}
        with self._lock:
            for number, turn in enumerate(plan.turns):
                if isinstance(turn, CpuTurn):
                    shape = [0, *(sizes[s] for s in m.symbols if s in sizes)]
                    tensors[plan.sizes] = np.empty(shape, bool)
                    tensors |= on_cpu(
                        number, {x.name: tensors[x.name] for x in turn.manifest.inputs}
                    )
                    continue
                prepared = self.prepared(number, *sizes.items())
                for name, staged in prepared.inputs.items():
                    staged[...] = tensors[name]
                self._fault[0] = 0
                on_gpu(number, prepared)
                if self._fault[0]:
                    raise InputError(m.faults[self._fault[0] - 1])
                tensors |= prepared.outputs
            return {name: tensors[own].copy() for name, own in plan.outputs.items()}

    def _run_cpu(self, number: int, given: _Tensors) -> _Tensors:
        return self._on_cpu[number].run(given)

    def _run_gpu(self, number: int, turn: _Prepared) -> None:
        turn.run()

    def _observe_cpu(self, observe: Observer, number: int, given: _Tensors) -> _Tensors:
        runner = self._on_cpu[number]

        def shifted(done: int, result_of: Callable[[Layer], Array]) -> None:
            if done:
                own = runner.manifest.layers[done - 1]
                observe(self._firsts[number] + done, lambda layer: result_of(own))

        return runner.run(given, shifted)

    def _observe_gpu(self, observe: Observer, number: int, turn: _Prepared) -> None:
        def result_of(layer: Layer) -> Array:
            shape, offset, strides = placement(layer, turn.sizes)
            dtype = layer.result.dtype.numpy
            if 0 in shape:
                return np.empty(shape, dtype)
            reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
            before, after = -sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
            data = self.session.read(offset - before, before + after + dtype.itemsize)
            return np.ndarray(shape, dtype, data, before, strides).copy()

        self.session.prepare(turn.uploads)()
        for done, launch in enumerate(turn.launches, self._firsts[number] + 1):
            self.session.prepare([launch] if launch.groups > 0 else [])()
            observe(done, result_of)
        self.session.prepare(turn.downloads)()


def _prepare(session: Session, plan: Turns, number: int, *sizes: tuple[Symbol, int]) -> _Prepared:
    turn = plan.turns[number]
    assert isinstance(turn, GpuTurn)
    return _Prepared(session, turn, plan.ports, dict(sizes))
