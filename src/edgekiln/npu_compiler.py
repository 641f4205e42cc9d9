"""The way through the compiler for an NPU, from a graph in fixed point to a checked program."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from edgekiln.backends.npu import ethos, hazards, running
from edgekiln.backends.npu.ethos.binary import Binary
from edgekiln.backends.npu.machines import ArrayMachine
from edgekiln.backends.npu.partition import partition
from edgekiln.backends.npu.running import CpuTurn
from edgekiln.backends.npu.scheduling import Schedule, oversized, schedule
from edgekiln.backends.npu.stripes import layer_of
from edgekiln.backends.npu.ways import Objective
from edgekiln.backends.partition import Partition
from edgekiln.ir import Graph
from edgekiln.passes import for_npu
from edgekiln.targets.npu import Npu

_POOLS = "max_pool", "average_pool", "depthwise"  # A mean can be the last.


class Compiled(NamedTuple):
    schedule: Schedule
    binary: Binary | None = None
    """What an Ethos-U runs. Any other NPU's instructions are the schedule's own."""

    def runner(self, on_cpu: Sequence[CpuTurn]) -> CpuTurn:
        if self.binary:
            return ethos.Runner(self.binary, on_cpu)
        program = self.schedule.program
        return partial(running.run, program, running.simulated_turns(program), on_cpu)


def share_out(graph: Graph, npu: Npu) -> Partition:
    """A pool that the scheduler cannot fit goes to the CPU, rather than failing the model."""
    graph = for_npu(graph)
    shares = partition(graph, npu, {}, keeps_operators=npu.is_ethos)
    if npu.reads_offchip:
        return shares
    pools = (x for x in oversized(shares, ArrayMachine(npu)) if layer_of(x).kind in _POOLS)
    barred = {name: "its rows do not fit in the SRAM" for x in pools for name in x.origins}
    return partition(graph, npu, barred) if barred else shares


def compile(shares: Partition, npu: Npu, objective: Objective, *, fuses: bool = True) -> Compiled:
    if npu.is_ethos:
        built = ethos.build(shares, npu, objective, fuses=fuses)
        return Compiled(built.schedule, built.binary)
    found = schedule(shares, ArrayMachine(npu), objective, fuses=fuses)
    hazards.check(found.program)
    return Compiled(found)
