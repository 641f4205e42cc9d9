"""From a float graph and samples to the ranges and integer weights of all its layers."""

from collections.abc import Sequence
from typing import NamedTuple

from edgekiln.dtypes import Array
from edgekiln.ir import Graph, Value
from edgekiln.quantizer import calibration
from edgekiln.quantizer.channels import axis_of, number_channels
from edgekiln.quantizer.emitting import Plan
from edgekiln.quantizer.equalizing import choose_gains
from edgekiln.quantizer.gains import Scaled, with_gains
from edgekiln.quantizer.layers import Layer, find_layers, name_of
from edgekiln.quantizer.placement import Placement, place
from edgekiln.quantizer.ranges import Usage
from edgekiln.quantizer.running import Host
from edgekiln.quantizer.samples import Spool
from edgekiln.quantizer.settings import Settings
from edgekiln.quantizer.stored import stored_maps
from edgekiln.quantizer.weights import round_weights


class Calibrated(NamedTuple):
    """Its layers and values are those of `plan.graph`, which is the equalised graph."""

    plan: Plan
    layers: list[Layer]
    usage: dict[Value, Usage]
    gains: dict[Value, Array]
    names: dict[Value, str]
    """Of the placement's sources, in the source model."""
    inputs: set[Value]
    """The model's inputs, with their gains."""


def calibrate(
    graph: Graph, layers: Sequence[Layer], settings: Settings, host: Host, spool: Spool
) -> Calibrated:
    able = [layer for layer in layers if not layer.obstacle]
    stored = stored_maps(graph, able)
    first = place(graph, able, stored)
    graph, values, gains = _equalized(graph, able, first, settings, host, spool)

    successors = dict(zip(layers, find_layers(graph), strict=True))
    able = [successors[layer] for layer in able]
    placement = place(graph, able, {values[x]: successors[y] for x, y in stored.items()})
    probe = host.probe(graph, [*placement.sources, *(layer.input for layer in able)])
    ranges = calibration.measure_ranges(probe, spool, placement.groups, settings)
    moments, usage = calibration.measure_rounding(probe, spool, able, placement.sources, ranges)
    weights = {}
    for layer in able:
        weights[layer] = round_weights(layer, ranges[layer.input], moments.pop(layer), settings)
        host.progress("Rounding weights", len(weights), len(able))
    return Calibrated(
        Plan(graph, placement, ranges, weights),
        list(successors.values()),
        usage,
        {values[x]: gain for x, gain in gains.items()},
        {values[x]: name_of(x) for x in first.sources},
        {values[x] for x in values if not x.producer},
    )


def _equalized(
    graph: Graph,
    layers: Sequence[Layer],
    placement: Placement,
    settings: Settings,
    host: Host,
    spool: Spool,
) -> Scaled:
    numbered = {
        group: numbers
        for group in placement.groups
        if (settings.equalize or len(group.sources) > 1) and (numbers := number_channels(group))
    }
    gains: dict[Value, Array] = {}
    if axes := {x: axis_of(x, group) for group in numbered for x in group.sources}:
        statistics = calibration.measure_channels(host.probe(graph, axes), spool, axes)
        for group, numbers in numbered.items():
            found = [statistics[x] for x in group.sources]
            gains |= choose_gains(group, numbers, found, by_channel=settings.equalize)
    return with_gains(graph, gains, layers, placement.moves)
