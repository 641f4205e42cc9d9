"""A matrix instruction that a team of items does together, and its meaning in plain loop IR.

Member `4 g + t` of the team holds, of an m16 n8 k16 instruction and in this order:

    left:  rows g and g + 8 at depths 2t and 2t + 1, and then both at 8 more
    right: column g at depths 2t, 2t + 1, 2t + 8 and 2t + 9
    sums:  rows g and g + 8, at columns 2t and 2t + 1

Any device can run the meaning, so the tiling for tensor cores is tested without them.
"""

from collections.abc import Sequence

from edgekiln.loops import ir
from edgekiln.loops.builder import Value, Variable, joined
from edgekiln.loops.grid import Grid
from edgekiln.symbolic import Dim
from edgekiln.targets import Instruction

SHARERS = 4
"""The members that have one row or column between them."""


def multiply_together(
    grid: Grid, i: Instruction, sums: Variable, left: Value, right: Value
) -> None:
    """Every item of the work-group must take part."""
    if i.name:
        result, pair = ir.Register(sums.type), (left.operand, right.operand)
        sums.set(grid.b.define(ir.MultiplyAccumulate(result, i, sums.operand, (pair,)), result))
        return
    b, both = grid.b, left.joined(right).convert(i.accumulator)
    shared = grid.exchange(both.lanes * both.dtype.size)
    b.store(shared, grid.item * both.lanes, both)
    grid.barrier()
    team, g, t = grid.split(grid.item, (grid.items // i.items, i.n, SHARERS))

    def of(row: Dim, sharer: Dim, lanes: Sequence[int]) -> Value:
        item = team * i.items + row * SHARERS + sharer
        return b.load(shared, item * both.lanes, both.dtype, both.lanes).shuffle(lanes)

    for sharer in b.loop(0, SHARERS):
        for step, first in enumerate((0, 1, 4, 5)):
            columns = joined([of(2 * t + j, sharer, [left.lanes + step]) for j in (0, 1, 0, 1)])
            sums.set(of(g, sharer, [first, first, first + 2, first + 2]).fma(columns, sums))
    grid.barrier()
