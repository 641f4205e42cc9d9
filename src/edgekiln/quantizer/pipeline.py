"""The way from a float graph to a quantised one."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from edgekiln.ir import Graph
from edgekiln.passes import PORTABLE, run_passes
from edgekiln.quantizer.emitting import Plan
from edgekiln.quantizer.layers import Layer, find_layers, name_of
from edgekiln.quantizer.placement import place
from edgekiln.quantizer.ranges import Range
from edgekiln.quantizer.running import Host
from edgekiln.quantizer.samples import sizes_in, spooled
from edgekiln.quantizer.settings import Progress, Sample, Settings, silent
from edgekiln.quantizer.weights import round_weights
from edgekiln.runtime.frames import largest


@dataclass(frozen=True)
class LayerChoice:
    name: str
    """As the source model has it."""
    kind: str
    macs: int
    """For the first sample."""
    reason: str
    """Why it stays float. Empty if it does not."""

    @property
    def precision(self) -> str:
        return "fp32" if self.reason else "int8"


@dataclass(frozen=True)
class Quantized:
    graph: Graph
    layers: list[LayerChoice]
    ranges: dict[str, Range]
    """Of the tensors that are rounded to bytes, by name."""
    samples: int
    settings: Settings
    plan: Plan = field(repr=False)
    choices: dict[Layer, LayerChoice] = field(repr=False)

    @property
    def int8_share(self) -> float:
        """Of the multiply-accumulates, from 0 to 1."""
        int8 = sum(layer.macs for layer in self.layers if not layer.reason)
        return int8 / max(sum(layer.macs for layer in self.layers), 1)


def quantize_graph(
    graph: Graph,
    samples: Iterable[Sample],
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Quantized:
    """The result has the same inputs and outputs. `samples` is read once."""
    settings = settings or Settings()
    graph = run_passes(graph, [step for step in PORTABLE if step.name != "lower"])
    layers = find_layers(graph)
    int8 = [layer for layer in layers if not layer.obstacle]
    placement = place(graph, int8)
    with spooled(graph, samples, progress) as spool:
        sizes = sizes_in(graph, next(iter(spool)))
        ends = {x: (0.0, 0.0) for group in placement.groups for x in group.sources}
        probe = Host(settings.threads, progress).probe(graph, ends)
        for sample in spool.during("Calibrating"):
            for x, array in probe(sample).items():
                ends[x] = float(array.min(initial=ends[x][0])), float(array.max(initial=ends[x][1]))
    ranges = {}
    for group in placement.groups:
        found = np.array([ends[x] for x in group.sources])
        ranges.update(dict.fromkeys(group.values, Range.over(found.min(), found.max())))
    weights = {layer: round_weights(layer, ranges[layer.input]) for layer in int8}
    plan = Plan(graph, placement, ranges, weights)
    choices = {
        x: LayerChoice(x.name, x.kind, largest(x.node.macs, sizes), x.obstacle) for x in layers
    }
    named = {name_of(x): ranges[x] for x in ends}
    return Quantized(
        plan.emit(int8), [*choices.values()], named, len(spool), settings, plan, choices
    )
