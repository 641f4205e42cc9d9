"""How a GPU's work-groups share out a matrix product.

An item holds a tile of sums in registers. A work-group is tiles side by side, and *slices* of those
that each take a part of the depth, which is how a layer with few results still fills the device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from math import ceil
from typing import NamedTuple

from edgekiln.targets import Gpu

WAVE = 32
"""The items that a unit steps together. Mali has fewer, and Adreno more."""
_CANDIDATES = 12
_SPARE_REGISTERS = 40  # For addresses, and for the epilogue.
_MOST_UNROLLED = 8
_MOST_WAVES_ON_A_UNIT = 64
_LINE_BYTES = 128
_SIDES, _ABREAST, _SLICES = (1, 2, 4, 8), (1, 2, 4, 8, 16, 32), (1, 2, 3, 4, 6, 8, 9, 12, 16, 32)


class Product(NamedTuple):
    """`matrices` of rows × depth, each by depth × channels."""

    matrices: int
    rows: int
    channels: int
    depth: int
    element_bytes: int
    run: int
    """How many neighbours along the depth one load takes, which makes a step."""
    is_padded: bool

    def __str__(self) -> str:
        sizes = f"{self.matrices}×{self.rows}×{self.channels}×{self.depth}"
        data = f"{8 * self.element_bytes}-bit, in {self.run}s{', padded' * self.is_padded}"
        return f"work-groups of {sizes}, {data}"


@dataclass(frozen=True)
class Tiling:
    run: int
    height: int
    width: int
    """The rows and channels of an item's tile."""
    down: int
    across: int
    slices: int
    unrolled: int = 1

    @property
    def items(self) -> int:
        return self.across * self.down * self.slices

    @property
    def sums(self) -> int:
        return self.height * self.width

    @property
    def loaded(self) -> int:
        """The elements that an item loads in a step."""
        return self.run * (self.height + self.width)

    def __str__(self) -> str:
        return f"tile {self.height}×{self.width}, items {self.down}×{self.across}×{self.slices}"


@lru_cache(1024)
def ranked_tilings(p: Product, gpu: Gpu) -> Sequence[Tiling]:
    return sorted(tilings(p, gpu), key=lambda t: _cycles(p, t, gpu))[:_CANDIDATES]


def tilings(p: Product, gpu: Gpu) -> Iterator[Tiling]:
    """All that fit the device, and whose items are not mostly idle."""
    steps = ceil(p.depth / p.run)
    for shape in product(_SIDES, _SIDES, _ABREAST, _ABREAST, _SLICES):
        t = Tiling(p.run, *shape)
        if t.items > gpu.most_items or (t.slices > 1 and 4 * t.sums * t.items > gpu.local_bytes):
            continue
        own = ceil(steps / t.slices)
        is_idle = t.width * t.across >= 2 * p.channels or t.height * t.down >= 2 * p.rows
        most = (gpu.registers - _SPARE_REGISTERS - t.sums) * 4 // (t.loaded * p.element_bytes)
        if most > 0 and not is_idle and (t.slices - 1) * own < steps:
            most = 1 if gpu.is_emulated else min(most, _MOST_UNROLLED)  # It only slows compiling.
            yield replace(t, unrolled=ceil(own / ceil(own / most)))


def _cycles(p: Product, t: Tiling, gpu: Gpu) -> float:
    """For one unit. The prices are estimates, and have been fitted to no device."""
    rows, channels, is_sliced = t.height * t.down, t.width * t.across, t.slices > 1
    groups = ceil(p.matrices * ceil(p.rows / rows) * ceil(p.channels / channels) / gpu.units)
    waves, steps = ceil(t.items / WAVE), ceil(p.depth / t.run / t.slices)
    registers = _SPARE_REGISTERS + t.sums + t.unrolled * t.loaded * p.element_bytes / 4
    fitting = gpu.registers * gpu.most_items // (registers * WAVE * waves)
    rounds = ceil(groups / max(1, min(_MOST_WAVES_ON_A_UNIT // waves, fitting)))

    weight_loads = t.run * ceil(t.width * p.element_bytes / 16)
    step = t.height * (8 if p.is_padded else 1) + weight_loads + t.sums * t.run
    instructions = steps * step + t.sums * (6 / t.slices + is_sliced) + 10 * t.height
    apart = min(WAVE, t.items) / min(WAVE, t.across)  # The rows or slices in one wave.
    line = max(1, channels * p.element_bytes / _LINE_BYTES)
    lines = steps * (apart * t.height + weight_loads * line * max(1, apart / t.down))
    lines += apart * line * t.height / t.slices + 2 * t.sums * is_sliced
    fetched = (rows + channels) * steps * t.slices * t.run * p.element_bytes

    # Work-groups that are resident together hide each other's waits, but share all else.
    waiting = 350 * (1 + ceil(steps / t.unrolled)) + 150 * is_sliced + 1.5 * instructions
    working = waves * (instructions / 4 + lines / 2) + fetched / 64 + 20
    return rounds * waiting + groups * working
