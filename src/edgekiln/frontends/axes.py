"""Axes as models name them, where a negative one counts from the end."""

from collections.abc import Iterable

from edgekiln.ir import require


def resolve_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def resolve_axes(axes: Iterable[int], rank: int) -> list[int]:
    resolved = [resolve_axis(axis, rank) for axis in axes]
    require(len(set(resolved)) == len(resolved), f"axes {resolved} name an axis twice")
    return resolved
