"""Watching the compiled code between its layers."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from edgekiln.dtypes import Array
from edgekiln.package import Layer
from edgekiln.runtime import Executable, Runner


class Trace(NamedTuple):
    """What one run computed. `layers` holds those whose result is a tensor of the source model."""

    layers: list[tuple[Layer, Array]]
    outputs: dict[str, Array]


def trace(runner: Runner, inputs: Mapping[str, Array]) -> Trace:
    """An emulator shows only its outputs."""
    if not isinstance(runner, Executable):
        return Trace([], runner.run(inputs))
    layers = runner.manifest.layers
    results = []

    def keep(done: int, result_of: Callable[[Layer], Array]) -> None:
        if done and (layer := layers[done - 1]).result.name:
            results.append((layer, result_of(layer)))

    return Trace(results, runner.run(inputs, keep))


def timestamps(executable: Executable, inputs: Mapping[str, Array]) -> list[float]:
    """The clock at the start of one run, and after each of its layers."""
    stamps: list[float] = []
    executable.run(inputs, lambda done, result_of: stamps.append(time.perf_counter()))
    return stamps
