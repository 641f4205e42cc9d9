"""Writes each step's kernel.

kernel(memory, the value of each symbol..., where each argument lies in that memory...)
"""

from collections.abc import Sequence
from typing import NamedTuple

from edgekiln.backends.gpu.sources import Sources
from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.kernels import Argument
from edgekiln.kernels.grid import GridSite, generator_for
from edgekiln.loops import POINTER, Builder, Type
from edgekiln.ops import Fused
from edgekiln.schedule import Compute
from edgekiln.symbolic import Dim, Symbol
from edgekiln.targets import Target


class Written(NamedTuple):
    step: Compute
    name: str
    description: str
    groups: Dim
    items: int
    arguments: list[Argument]
    has_checks: bool


class Kernels:
    def __init__(self, target: Target, symbols: Sequence[Symbol], choices: Choices) -> None:
        self._target, self._symbols, self._choices = target, symbols, choices
        self.sources = Sources(target)
        self.faults: dict[str, int] = {}
        """The first check to fail leaves its number at the start of the memory. The rest go on."""

    def write(self, step: Compute) -> Written:
        b, failures = Builder(POINTER), []
        for unknown in self._symbols:
            b.bind(unknown, b.parameter(Type(DType.i32)))

        def fail(message: str) -> None:
            """A kernel's items race here, and any of them may win."""
            failures.append(self.faults.setdefault(message, len(self.faults) + 1))
            with b.when(b.load(b.parameters[0], 0, DType.i32).equals(0)):
                b.store(b.parameters[0], 0, b.literal(failures[-1], DType.i32))

        assert isinstance(step.op, Fused)
        site = GridSite(b, self._target, self._choices, fail)
        operands = [site.bind(view) for view in step.operands]
        with self._choices.about(step.origins):
            kernel = generator_for(step.op)(site, step.op, operands, site.bind(step.result))
            description = kernel.write()
        name, grid = self.sources.add(description.split()[0].strip(","), b.function), kernel.grid
        return Written(
            step, name, description, grid.groups, grid.items, site.arguments, bool(failures)
        )
