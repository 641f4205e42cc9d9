"""What all kernels for a CPU have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from math import prod
from typing import TypeAlias

from edgekiln.ir import Index
from edgekiln.kernels.fusion import Fusion
from edgekiln.kernels.memory import Memory
from edgekiln.kernels.site import Site
from edgekiln.loops import Builder, Span
from edgekiln.ops import (
    Fused,
    with_axis,
)
from edgekiln.schedule.tiles import split_evenly
from edgekiln.symbolic import typical, upper

Box: TypeAlias = tuple[Span, ...]
"""A range along each axis of a result."""


class Kernel(ABC):
    """A generator of the code for one step.

    The constructor binds memory and chooses a schedule. `compute` then writes the code for a box
    of the result, which is a task on some thread or a strip of rows.
    """

    task: tuple[int, ...]
    """The size of one task along each axis."""
    outer_axis: int | None = None
    """One that tasks move along last of all, wherever it lies in memory."""
    cycles: int
    """An estimate for the whole result on one core."""
    description: str

    @abstractmethod
    def signature(self) -> Hashable:
        """All that `compute` depends on. Kernels with equal signatures share their code."""

    @abstractmethod
    def compute(self, box: Box) -> None:
        """`box` is one task, or some rows of one image with all their channels and columns."""


class FusedKernel(Fusion, Kernel):
    """A kernel for an anchor op and the pointwise ops around it."""

    def __init__(self, site: Site, op: Fused, operands: Sequence[Memory], result: Memory) -> None:
        super().__init__(site, op, operands, result)
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Bind what the anchor reads, and set `task`, `cycles` and `description`."""

    def share_out(
        self, axes: Sequence[int], lanes: int, cycles_per_vector: float, granule: int = 0
    ) -> None:
        """Estimate the cost, and make tasks by cutting `axes`: the last at granules, or vectors."""
        usual = [typical(dim) for dim in self.shape]
        self.cycles = int(prod(usual) / lanes * (cycles_per_vector + self.pointwise_cycles))
        cuts = split_evenly(usual, axes, granule or lanes, self.cycles, self.site.threads)
        self.task = tuple(cuts.get(axis, upper(dim)) for axis, dim in enumerate(self.shape))


def sweep(b: Builder, box: Box, axes: Sequence[int], index: Index | None = None) -> Iterator[Index]:
    """Nested loops over `axes` of a box. The other axes stay as in `index`, or at their start."""
    index = index if index is not None else tuple(span.start for span in box)
    if not axes:
        yield index
        return
    for i in b.over(box[axes[0]]):
        yield from sweep(b, box, axes[1:], with_axis(index, axes[0], i))
