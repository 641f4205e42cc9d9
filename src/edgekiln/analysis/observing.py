"""Watching the compiled code between its layers."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from edgekiln.dtypes import Array, DType
from edgekiln.names import as_in_source
from edgekiln.package import Layer
from edgekiln.runtime import Runner
from edgekiln.runtime.frames import largest
from edgekiln.runtime.signature import match_inputs


class Trace(NamedTuple):
    """What one run computed. `layers` holds those whose result is a tensor of the source model."""

    layers: list[tuple[Layer, Array]]
    outputs: dict[str, Array]


def trace(runner: Runner, inputs: Mapping[str, Array]) -> Trace:
    layers = runner.manifest.layers
    results = []

    def keep(done: int, result_of: Callable[[Layer], Array]) -> None:
        if done and (layer := layers[done - 1]).result.name:
            name, array = as_in_source(layer.result.name, _widened(result_of(layer)))
            results.append((replace(layer, result=replace(layer.result, name=name)), array))

    return Trace(results, runner.run(inputs, keep))


def _widened(array: Array) -> Array:
    return array.astype(DType.f32.numpy) if DType.of(array) == DType.bf16 else array


def layer_macs(runner: Runner, inputs: Mapping[str, Array]) -> list[int]:
    """Over all the trips of any loop around each layer, and none in a branch that is not taken."""
    layers, trips = runner.manifest.layers, Counter[int]()
    _, sizes = match_inputs(runner.manifest.inputs, inputs)
    runner.run(inputs, lambda layer, result_of: trips.update([layer]))
    return [largest(x.macs, sizes) * trips[number] for number, x in enumerate(layers, 1)]
