"""How a GPU's work-groups share out a matrix product.

A *team* is one item, or the items that do a matrix instruction together. It holds a tile of sums in
registers. A work-group is teams side by side, and *slices* of those that each take a part of the
depth, which is how a layer with few results still fills the device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from math import ceil
from typing import NamedTuple

from edgekiln.targets import Gpu, Instruction

WAVE = 32
"""The items that a unit steps together. Mali has fewer and Adreno more, which matters little."""
_CANDIDATES = 12
_SPARE_REGISTERS = 40  # For addresses, and for the epilogue.
_MOST_UNROLLED = 8
_MOST_WAVES_ON_A_UNIT = 64
_FILES_ON_A_UNIT = 1  # Of the registers of a work-group that has the most items.
_SLICES = 1, 2, 3, 4, 6, 8, 9, 12, 16, 32


class Product(NamedTuple):
    """`matrices` of rows × depth, each by depth × channels."""

    matrices: int
    rows: int
    channels: int
    depth: int
    element_bytes: int
    piece: int
    """How many neighbours along the depth one load can take."""
    is_padded: bool
    instruction: Instruction | None

    def __str__(self) -> str:
        sizes = f"{self.matrices}×{self.rows}×{self.channels}×{self.depth}"
        data = f"{8 * self.element_bytes}-bit, in {self.piece}s{', padded' * self.is_padded}"
        return (
            f"work-groups of {sizes}, {data}{f', by {i.name}' if (i := self.instruction) else ''}"
        )


@dataclass(frozen=True)
class Tiling:
    instruction: Instruction | None
    run: int
    """The neighbours along the depth that an item loads in a step."""
    width: int
    """The neighbouring channels whose sums an item holds."""
    fragments: int
    """A team's rows, in units of those that it loads at once."""
    across: int
    down: int
    slices: int
    unrolled: int = 1

    @property
    def team_items(self) -> int:
        return self.instruction.items if self.instruction else 1

    @property
    def fragment_rows(self) -> int:
        return self.instruction.n if self.instruction else 1

    @property
    def team_rows(self) -> int:
        return self.fragments * self.fragment_rows

    @property
    def team_channels(self) -> int:
        return self.width * self.fragment_rows

    @property
    def step_depth(self) -> int:
        return self.run * self.team_items // self.fragment_rows

    @property
    def items(self) -> int:
        return self.team_items * self.across * self.down * self.slices

    @property
    def sums(self) -> int:
        """Of an item."""
        return self.team_rows * self.team_channels // self.team_items

    def __str__(self) -> str:
        name = f" by {self.instruction.name}" if self.instruction else ""
        teams = f"{self.down}×{self.across}×{self.slices}"
        return f"tile {self.team_rows}×{self.team_channels}{name}, teams {teams}"


@lru_cache(1024)
def ranked_tilings(p: Product, gpu: Gpu) -> Sequence[Tiling]:
    return sorted(tilings(p, gpu), key=lambda t: cycles(p, t, gpu))[:_CANDIDATES]


def tilings(p: Product, gpu: Gpu) -> Iterator[Tiling]:
    """All that fit the device, and whose teams are not mostly idle."""
    i = p.instruction
    run = 16 // p.element_bytes if i else min(p.piece, 4)
    widths, lengths = ((2, 4, 8), (1, 2, 4, 7, 8)) if i else ((1, 2, 4, 8), (1, 2, 4, 8))
    sides = (1, 2, 4) if i else (1, 2, 4, 8, 16, 32)
    for shape in product(widths, lengths, sides, sides, _SLICES):
        t = Tiling(i, run, *shape)
        if t.items > gpu.most_items or (t.slices > 1 and 4 * t.sums * t.items > gpu.local_bytes):
            continue
        is_wide = t.width * t.across > widths[0] and t.team_channels * t.across >= 2 * p.channels
        is_tall = t.fragments * t.down > 1 and t.team_rows * t.down >= 2 * p.rows
        steps = ceil(p.depth / t.step_depth)
        is_deep = t.slices > 1 and (t.slices - 1) * ceil(steps / t.slices) >= steps
        most = (gpu.registers - _SPARE_REGISTERS - t.sums) * 4 // (_loaded(t) * p.element_bytes)
        if most > 0 and not (is_wide or is_tall or is_deep):
            steps = max(1, ceil(steps / t.slices))
            most = 1 if gpu.is_emulated else min(most, _MOST_UNROLLED)  # It only slows compiling.
            yield replace(t, unrolled=ceil(steps / ceil(steps / most)))


def _loaded(t: Tiling) -> int:
    """The elements that an item loads in a step."""
    return t.run * (t.fragments + t.width)


class Work(NamedTuple):
    """What one unit does for a product. Each kind has a price in cycles."""

    waits: float
    """For memory, one after the other."""
    barriers: float
    chained: float
    """The instructions of one wave, which no other can speed up."""
    issued: float
    """Those of all waves."""
    accesses: float
    """Lines of the nearest cache."""
    fetched: float
    """Bytes from beyond that."""
    groups: float


_CYCLES = Work(350, 150, 1.5, 0.25, 0.5, 0.016, 20)


def work(p: Product, t: Tiling, gpu: Gpu) -> Work:
    rows, channels = t.team_rows * t.down, t.team_channels * t.across
    groups = ceil(p.matrices * ceil(p.rows / rows) * ceil(p.channels / channels) / gpu.units)
    waves, steps = ceil(t.items / WAVE), ceil(p.depth / t.step_depth / t.slices)
    registers = _SPARE_REGISTERS + t.sums + t.unrolled * _loaded(t) * p.element_bytes / 4
    file = _FILES_ON_A_UNIT * gpu.registers * gpu.most_items
    resident = min(_MOST_WAVES_ON_A_UNIT // waves, file // (registers * WAVE * waves))
    rounds = ceil(groups / max(1, resident))

    loads = t.fragments * ceil(t.run / p.piece)
    products = t.fragments * t.width * (2 if t.instruction else t.run)
    weight_loads = t.width if t.instruction else t.run * ceil(t.width * p.element_bytes / 16)
    step = loads * (8 if p.is_padded else 1) + weight_loads + products
    instructions = steps * step + t.sums * (6 / t.slices + (t.slices > 1)) + 10 * t.fragments
    lines: float
    stores: float
    if t.instruction:
        lines, stores = loads * t.fragment_rows + weight_loads * 4, t.fragments * 8
    else:
        apart = min(WAVE, t.items) / min(WAVE, t.across)  # The rows or slices in one wave.
        line = max(1, t.across * t.width * p.element_bytes / 128)
        lines = apart * loads + weight_loads * line * max(1, apart / t.down)
        stores = apart * line * t.fragments
    return Work(
        waits=rounds * (1 + ceil(steps / t.unrolled)),
        barriers=rounds * (t.slices > 1),
        chained=rounds * instructions,
        issued=groups * waves * instructions,
        accesses=groups * waves * (steps * lines + stores / t.slices + 2 * t.sums * (t.slices > 1)),
        fetched=groups * (rows + channels) * steps * t.slices * t.step_depth * p.element_bytes,
        groups=groups,
    )


def cycles(p: Product, t: Tiling, gpu: Gpu) -> float:
    return sum(amount * price for amount, price in zip(work(p, t, gpu), _CYCLES, strict=True))
