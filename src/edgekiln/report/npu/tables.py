"""The figures in words and tables, which the terminal and the page share."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from edgekiln.backends.partition import Fallback
from edgekiln.report.document import Table
from edgekiln.report.npu.figures import Cost, LayerCost, Totals, Variant
from edgekiln.targets.npu import Npu
from edgekiln.wording import byte_size

CAVEAT = "Cycles are a model's estimates, and leave out the CPU's layers."

_COSTS = ">Cycles", ">MAC use", ">Off chip", ">µJ"
_SWEPT = {"macs": "MACs", "sram_bytes": "SRAM", "bus_latency": "Bus latency"}


def describe(npu: Npu) -> str:
    return (
        f"{npu.name} has {npu.array} MACs at {npu.clock_hz / 1e6:g} MHz, "
        f"{byte_size(npu.sram_bytes)} of SRAM, and a bus of {npu.bus_bytes:g} bytes a cycle with "
        f"a latency of {npu.bus_latency}."
    )


def of_layers(layers: Sequence[LayerCost]) -> Table:
    rows = [
        (*_cells(x), str(x.group), x.kind, "×".join(map(str, x.shape)), manner, x.name)
        for _, members in groupby(layers, lambda x: x.group)
        for position, x in enumerate(members)
        for manner in ["" if position else x.manner]
    ]
    headings = *_COSTS, ">Group", "Kind", "Result", "The group runs", "Layer"
    return Table("Layers on the NPU", headings, rows)


def of_fallbacks(fallbacks: Sequence[Fallback]) -> Table:
    rows = [(f"{x.macs:,}", x.name, x.reason) for x in fallbacks]
    return Table("Layers on the CPU", (">MACs", "On the CPU", "Because"), rows)


def of_schedules(schedules: Mapping[str, Totals | None]) -> Table:
    rows = [
        (*_cells(x), byte_size(x.sram_bytes), f"{x.ms:.3f}", name)
        if x
        else (*["-"] * (len(_COSTS) + 2), f"{name} does not fit")
        for name, x in schedules.items()
    ]
    return Table("Totals", (*_COSTS, ">SRAM", ">ms", "Schedule"), rows, CAVEAT)


def of_sweeps(variants: Sequence[Variant]) -> Iterator[Table]:
    headings = ">Layer by layer: cycles", ">Off chip", ">Fused: cycles", ">Off chip", ">MAC use"
    for changed, alike in groupby(variants, lambda x: x.changed):
        rows = [
            (x.label, *_brief(x.layer_by_layer), *_brief(x.fused), _use(x.fused)) for x in alike
        ]
        yield Table(f"Other designs: {_SWEPT[changed]}", (_SWEPT[changed], *headings), rows)


def _cells(cost: Cost) -> tuple[str, ...]:
    energy = "-" if cost.microjoules is None else f"{cost.microjoules:,.2f}"
    return f"{cost.cycles:,}", _use(cost), byte_size(cost.offchip_bytes), energy


def _brief(cost: Cost | None) -> tuple[str, str]:
    return (f"{cost.cycles:,}", byte_size(cost.offchip_bytes)) if cost else ("does not fit", "-")


def _use(cost: Cost | None) -> str:
    return f"{cost.mac_utilisation:.1%}" if cost and cost.mac_utilisation else "-"
