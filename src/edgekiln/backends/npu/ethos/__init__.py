"""Arm's Ethos-U55 and U65. Vela is imported only once something is built or run."""

from dataclasses import replace
from typing import NamedTuple

from edgekiln.backends.npu.ethos.binary import Binary
from edgekiln.backends.npu.ethos.running import Runner
from edgekiln.backends.npu.scheduling import Schedule, schedule
from edgekiln.backends.npu.timing import estimate
from edgekiln.backends.npu.ways import Objective
from edgekiln.backends.partition import Partition
from edgekiln.targets.npu import Npu

__all__ = ["Built", "Runner", "build"]


class Built(NamedTuple):
    binary: Binary
    schedule: Schedule
    """Of all the streams."""


def build(
    partition: Partition,
    npu: Npu,
    objective: Objective = "cycles",
    sram_bytes: int | None = None,
    *,
    fuses: bool = True,
) -> Built:
    """The partition must keep operators whole, for TFLite Micro to run the CPU's share."""
    from edgekiln.backends.npu.ethos.lowering import lower
    from edgekiln.backends.npu.ethos.machine import EthosMachine

    machine = EthosMachine(npu if sram_bytes is None else replace(npu, sram_bytes=sram_bytes))
    program = schedule(partition, machine, objective, fuses=fuses).program
    binary, slots = lower(program, machine)
    return Built(binary, Schedule(program, estimate(program, slots)))
