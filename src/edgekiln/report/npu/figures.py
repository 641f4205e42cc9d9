"""The cycle model's estimates, in the units that people ask for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgekiln import npu_compiler
from edgekiln.backends.npu.scheduling import Schedule
from edgekiln.backends.npu.stripes import layer_of
from edgekiln.backends.npu.timing import Usage
from edgekiln.backends.npu.ways import Objective
from edgekiln.backends.partition import Partition
from edgekiln.errors import InputError
from edgekiln.ir import Node
from edgekiln.targets.npu import NPUS, MacArray, Npu
from edgekiln.wording import byte_size

_USUAL_LATENCY = 100


@dataclass(frozen=True)
class Cost:
    cycles: int
    ms: float
    mac_utilisation: float
    offchip_bytes: int
    microjoules: float | None

    @staticmethod
    def of(usage: Usage, npu: Npu) -> "Cost":
        ms, joules = 1e3 * usage.cycles / npu.clock_hz, usage.joules(npu)
        energy = None if joules is None else 1e6 * joules
        return Cost(round(usage.cycles), ms, usage.utilisation(npu), usage.offchip_bytes, energy)


@dataclass(frozen=True)
class Totals(Cost):
    sram_bytes: int


@dataclass(frozen=True)
class LayerCost(Cost):
    name: str
    nodes: tuple[str, ...]
    kind: str
    shape: tuple[int, ...]
    macs: int
    group: int
    manner: str
    """How its group runs."""


class Variant(NamedTuple):
    """The NPU with one thing changed. A schedule that does not fit has no totals."""

    changed: str
    value: int
    label: str
    layer_by_layer: Totals | None
    fused: Totals | None


def name_of(node: Node) -> str:
    return node.origins[0] if node.origins else layer_of(node).kind


def totals(schedule: Schedule) -> Totals:
    cost = Cost.of(schedule.estimate.total, schedule.program.npu)
    return Totals(**vars(cost), sram_bytes=schedule.program.sram_bytes)


def layer_costs(schedule: Schedule) -> list[LayerCost]:
    program, usages = schedule.program, schedule.estimate.layers
    return [
        LayerCost(
            **vars(Cost.of(usages[node], program.npu)),
            name=name_of(node),
            nodes=node.origins,
            kind=layer_of(node).kind,
            shape=tuple(layer_of(node).shape),
            macs=usages[node].macs,
            group=number,
            manner=group.manner,
        )
        for number, group in enumerate(program.groups, 1)
        for node in group.nodes
    ]


def attempt(shares: Partition, npu: Npu, objective: Objective, *, fuses: bool) -> Totals | None:
    try:
        return totals(npu_compiler.compile(shares, npu, objective, fuses=fuses).schedule)
    except InputError:
        return None


def sweep(shares: Partition, npu: Npu, objective: Objective) -> list[Variant]:
    changes = list(_changes(npu))
    results = {
        each: [attempt(shares, each, objective, fuses=fuses) for fuses in (False, True)]
        for each in {change[-1] for change in changes}
    }
    return [Variant(what, value, label, *results[each]) for what, value, label, each in changes]


def _changes(npu: Npu) -> Iterator[tuple[str, int, str, Npu]]:
    for each in _resized(npu):
        yield "macs", each.array.macs, f"{each.array.macs:,} ({each.array})", each
    for size in (npu.sram_bytes * n // 4 for n in (1, 2, 4, 8, 16)):
        yield "sram_bytes", size, byte_size(size), replace(npu, sram_bytes=size)
    usual = npu.bus_latency or _USUAL_LATENCY
    for cycles in () if npu.is_ethos else (0, usual, 4 * usual, 16 * usual):  # Vela's are set.
        yield "bus_latency", cycles, f"{cycles:,}", replace(npu, bus_latency=cycles)


def _resized(npu: Npu) -> list[Npu]:
    """An Ethos-U comes in set sizes. Any other array is kept as near to a cube as can be."""
    if npu.is_ethos:
        family = (x for x in NPUS.values() if x.has_arena == npu.has_arena)
        return [replace(npu, name=x.name, array=x.array) for x in family]
    larger = _scaled(npu.array, min(npu.array), 2)
    smaller, largest = _scaled(npu.array, max(npu.array), 0.5), _scaled(larger, min(larger), 2)
    return [replace(npu, array=x) for x in dict.fromkeys((smaller, npu.array, larger, largest))]


def _scaled(array: MacArray, side: int, factor: float) -> MacArray:
    sides = list(array)
    sides[sides.index(side)] = max(1, int(side * factor))
    return MacArray(*sides)
