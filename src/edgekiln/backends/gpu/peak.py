"""A kernel that does nothing but multiply-accumulate, for measuring a GPU's peak."""

from edgekiln.backends.gpu.sources import Sources
from edgekiln.dtypes import DType
from edgekiln.gpus import Launch
from edgekiln.loops import POINTER, Builder
from edgekiln.loops.grid import Grid
from edgekiln.targets import Target

_ROUNDS, _UNROLLED, _CHAINS = 128, 8, 16
_GROUPS_PER_UNIT = 32


def peak_program(target: Target) -> tuple[str, Launch, int]:
    """For zeroed memory of a word for each item: the source, its launch and its work."""
    assert target.gpu
    b, groups, items = Builder(POINTER), target.gpu.units * _GROUPS_PER_UNIT, target.gpu.most_items
    grid, (memory,) = Grid(b, groups, items), b.parameters
    own = grid.group * items + grid.item
    factor = b.load(memory, own, DType.f32)  # Not constant, so that no chain can be folded.
    chains = [b.variable(factor + i) for i in range(_CHAINS)]
    for _ in b.loop(0, _ROUNDS):
        for chain in chains * _UNROLLED:
            chain.set(chain.fma(factor, factor))
    b.store(memory, own, sum(chains[1:], chains[0] + 0))
    sources = Sources(target)
    launch = Launch(sources.add("peak", b.function), groups, items, ())
    return sources.for_driver(), launch, groups * items * _ROUNDS * _UNROLLED * _CHAINS
