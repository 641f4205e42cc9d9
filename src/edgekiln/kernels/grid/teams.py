"""How a team multiplies: which operands and sums each member has, and how weights are packed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from edgekiln.dtypes import Array, DType
from edgekiln.loops import Value, Variable, joined
from edgekiln.loops.grid import Grid
from edgekiln.loops.teams import SHARERS, multiply_together
from edgekiln.schedule.groups import Tiling
from edgekiln.symbolic import Dim


class Team(ABC):
    """One member's view of it. Offsets count from the start of the team's tile, or of a step."""

    row: Dim = 0
    """Of a fragment, the one that it loads."""
    depth: Dim = 0
    channel: Dim = 0
    result_rows: Sequence[Dim] = (0,)
    """Of a fragment, those whose sums it holds."""
    weight_lanes: int

    def __init__(self, grid: Grid, tiling: Tiling) -> None:
        self.grid, self.tiling = grid, tiling

    @abstractmethod
    def packed(self, weights: Array) -> Array:
        """[matrix, tile, channel, step, depth] as [matrix, step, vector, tile, member, lane].

        Neighbouring items then load neighbouring vectors.
        """

    @abstractmethod
    def multiply(self, data: Sequence[Value], weights: Sequence[Value]) -> None:
        """One step, with a run of each fragment's row."""

    @abstractmethod
    def sums(self) -> list[Value]:
        """A vector of channels for each of the `result_rows` of each fragment."""

    def _zeros(self, lanes: int) -> Variable:
        return self.grid.b.variable(self.grid.b.literal(0, DType.f32, lanes))


class Solo(Team):
    """One item, with fused multiply-adds."""

    def __init__(self, grid: Grid, tiling: Tiling) -> None:
        super().__init__(grid, tiling)
        self.weight_lanes = tiling.width
        self._sums = [self._zeros(tiling.width) for _ in range(tiling.fragments)]

    def packed(self, weights: Array) -> Array:
        return weights.transpose(0, 3, 4, 1, 2)[..., None, :]

    def multiply(self, data: Sequence[Value], weights: Sequence[Value]) -> None:
        runs = [x.convert(DType.f32) for x in data]
        for k, vector in enumerate(x.convert(DType.f32) for x in weights):
            for total, run in zip(self._sums, runs, strict=True):
                total.set(run.shuffle([k] * total.lanes).fma(vector, total))

    def sums(self) -> list[Value]:
        return list(self._sums)


class Warp(Team):
    """The items of a matrix instruction, whose left operand is the weights.

    Any order of the depth gives the same sum, and weights can be packed in any order. So each
    member loads 8 neighbours for two instructions, and ends with neighbouring channels. No operand
    passes through local memory.
    """

    weight_lanes = 8

    def __init__(self, grid: Grid, tiling: Tiling, member: Dim) -> None:
        super().__init__(grid, tiling)
        g, t = grid.split(member, (tiling.fragment_rows, SHARERS))
        self.row, self.depth, self.channel = g, t * tiling.run, g * tiling.width
        self.result_rows = 2 * t, 2 * t + 1
        self._pairs = tiling.width // 2
        self._sums = [[self._zeros(4) for _ in range(self._pairs)] for _ in range(tiling.fragments)]

    def packed(self, weights: Array) -> Array:
        matrices, tiles, _, steps, _ = weights.shape
        channel, depth = (self.tiling.fragment_rows, self._pairs, 2), (SHARERS, 2, 2, 2)
        parts = weights.reshape(matrices, tiles, *channel, steps, *depth)
        matrix, tile, g, pair, odd_channel, step, t, half, far, odd_depth = range(parts.ndim)
        ordered = parts.transpose(matrix, step, half, pair, tile, g, t, far, odd_channel, odd_depth)
        members = self.tiling.team_items
        return ordered.reshape(
            matrices, steps, self.tiling.width, tiles, members, self.weight_lanes
        )

    def multiply(self, data: Sequence[Value], weights: Sequence[Value]) -> None:
        assert self.tiling.instruction
        for half in (0, 1):
            for sums, run in zip(self._sums, data, strict=True):
                right = run.shuffle(range(4 * half, 4 * half + 4))
                for total, left in zip(sums, weights[half * self._pairs :], strict=False):
                    multiply_together(self.grid, self.tiling.instruction, total, left, right)

    def sums(self) -> list[Value]:
        return [
            joined([x.shuffle([j, j + 2]) for x in sums]) for sums in self._sums for j in (0, 1)
        ]
