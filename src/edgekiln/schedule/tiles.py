"""Chooses register tiles, cache blocks and tasks, from a rough model of a core's cycles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod

from edgekiln.targets import Instruction, Target

LEAST_TASK_CYCLES = 4_000
"""Claiming a task costs tens of cycles, and moving it to another core some hundreds."""

_TASKS_PER_THREAD = 8
_FMAS_PER_CYCLE = 2
_LOADS_PER_CYCLE = 2
_FMA_LATENCY = 4
_MOST_ROWS = 14  # Taller tiles gain nothing, and their code grows.
_L2_BYTES_PER_CYCLE = 64  # These two are above the true rates, since most transfers overlap work.
_FAR_BYTES_PER_CYCLE = 32


@dataclass(frozen=True)
class Product:
    """A contraction's sizes: `images × rows × width` pixels by `groups × channels` outputs."""

    images: int
    rows: int
    width: int
    joins_rows: bool
    """Whether a tile may run from the end of one row into the next."""
    groups: int
    channels: int
    taps: int
    depth: int
    input_bytes_per_row: int
    has_fixed_depth: bool = True


@dataclass(frozen=True)
class Tiling:
    pixels: int
    channels: int
    """With `pixels`, the sums that are held in registers. One panel of weights is this wide."""
    depth: int
    """How many input channels of a panel all of a task's tiles use before the next are read."""
    task_rows: int
    task_channels: int
    cycles: int

    def __str__(self) -> str:
        return f"tile {self.pixels}×{self.channels}, depth {self.depth}"


@cache
def tile_product(
    product: Product,
    instruction: Instruction,
    target: Target,
    threads: int,
    *,
    packs_alike: bool = False,
) -> Tiling:
    """If it `packs_alike`, the panels' width and depth do not depend on the number of pixels."""
    p, (m, n) = product, (instruction.m, instruction.n)
    steps = p.taps * _ceil(p.depth, instruction.k)
    vectors = _ceil(p.channels, n)

    def cycles(rows: int, tile: tuple[int, int]) -> float:
        """For all channels of so many rows."""
        runs, length = (1, rows * p.width) if p.joins_rows else (rows, p.width)
        per_step = sum(
            tall_count * wide_count * _step_cycles(tall, wide)
            for tall, tall_count in _pieces(_ceil(length, m), tile[0])
            for wide, wide_count in _pieces(vectors, tile[1])
        )
        return p.groups * runs * per_step * (steps + 4)

    tiles = list(_register_tiles(target, instruction))
    if packs_alike:
        large = replace(p, images=1, rows=64, width=64, joins_rows=True)
        wide = tile_product(large, instruction, target, 1).channels // n
        tiles = [tile for tile in tiles if tile[1] == wide]
    tile = min(tiles, key=lambda tile: (cycles(p.rows, tile), tile))
    pixels, channels = tile[0] * m, tile[1] * n
    panels = p.groups * _ceil(p.channels, channels)
    weight_bytes = p.groups * p.channels * p.taps * p.depth * instruction.right.size

    def plan(rows: int) -> tuple[float, int]:
        """The time with tasks of so many rows, and how many panels each then takes."""
        chunks = p.images * _ceil(p.rows, rows)
        work = p.images * sum(count * cycles(size, tile) for size, count in _pieces(p.rows, rows))
        wanted = _ceil(int(LEAST_TASK_CYCLES * panels), max(1, int(cycles(rows, tile))))
        task_panels = panels if threads == 1 or chunks >= threads * _TASKS_PER_THREAD else wanted
        task_panels = min(panels, max(1, task_panels))
        if p.groups > 1:
            task_panels = _ceil(task_panels, panels // p.groups) * (panels // p.groups)
        task = cycles(rows, tile) * task_panels / panels
        idle = (threads - 1) * task / 2 + _ceil(panels, task_panels) * chunks * 100
        traffic = _traffic_cycles(p, target, threads, rows, panels // p.groups, weight_bytes)
        return work + idle + traffic, task_panels

    granule = pixels if p.width == 1 and p.joins_rows else 1
    task_rows = min(
        _chunk_sizes(p.rows, granule, target.l2_bytes // 4 // max(1, channels * 4 * p.width)),
        key=lambda rows: plan(rows)[0],
    )
    task_panels = plan(task_rows)[1]
    task_channels = task_panels * channels
    if p.groups > 1:
        task_channels = task_panels // (panels // p.groups) * p.channels
    has_reuse = (packs_alike or task_rows * p.width > pixels) and p.has_fixed_depth
    block_bytes = p.taps * min(channels, vectors * n) * instruction.right.size
    depth = _block_depth(p.depth, target.l2_bytes // 8 // block_bytes) if has_reuse else p.depth
    return Tiling(
        pixels, channels, depth, task_rows, task_channels, int(p.images * cycles(p.rows, tile))
    )


def _register_tiles(target: Target, instruction: Instruction) -> Iterator[tuple[int, int]]:
    """The (tall, wide) counts of sums that fit beside a row of weights and one operand."""
    size = _ceil(instruction.m * instruction.n * instruction.accumulator.size, target.vector_bytes)
    free = target.registers // size - 1 - max(instruction.spare_registers, not target.has_fma)
    for wide in range(1, 9):
        for tall in range(1, min(_MOST_ROWS, free // wide - 1) + 1):
            yield tall, wide


def _step_cycles(tall: int, wide: int) -> float:
    loads = tall + wide
    bound = max(tall * wide / _FMAS_PER_CYCLE, loads / _LOADS_PER_CYCLE, _FMA_LATENCY)
    # Loads cost a little even when they hide, and those of weights often come from L2.
    return bound + 0.1 * tall + 0.2 * wide


def _traffic_cycles(
    p: Product, target: Target, threads: int, rows: int, panels: int, weight_bytes: int
) -> float:
    """Each chunk of rows reads all the weights, and each panel reads the whole chunk."""
    chunks = p.images * _ceil(p.rows, rows)
    chunk_bytes = rows * p.input_bytes_per_row
    input_bytes = p.images * p.rows * p.input_bytes_per_row

    def rereads(size: int, total: int, times: int, cores: int) -> float:
        far = times if size > target.l2_bytes // 2 else min(times, cores)
        near = times if size > target.l1_bytes // 2 else 1
        return total * (far / _FAR_BYTES_PER_CYCLE + near / _L2_BYTES_PER_CYCLE / 4)

    weights = rereads(weight_bytes, weight_bytes, chunks, threads)
    return weights + rereads(chunk_bytes, input_bytes, panels, _ceil(threads, max(chunks, 1)))


def _block_depth(depth: int, limit: int) -> int:
    """The largest equal share of `depth` within `limit`, unless shares would be too thin."""
    shares = (size for size in range(limit // 16 * 16, 15, -16) if depth % size == 0)
    return depth if depth <= limit else next(shares, depth)


def _chunk_sizes(extent: int, granule: int, limit: int) -> list[int]:
    count = _ceil(extent, granule)
    sizes = {_ceil(count, parts) for parts in range(1, 17)} | {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}
    fitting = [
        size * granule for size in sorted(sizes) if size <= count and size * granule <= limit
    ]
    return fitting or [granule]


def split_evenly(
    shape: Sequence[int], axes: Sequence[int], granule: int, cycles: int, threads: int
) -> dict[int, int]:
    """A task's size along those of `axes` that it cuts, in order. The last is cut at `granule`s."""
    wanted = 1 if threads == 1 else min(threads * _TASKS_PER_THREAD, cycles // LEAST_TASK_CYCLES)
    cuts = {}
    for axis in axes:
        if wanted <= 1 or prod(shape) == 0:
            break
        step = granule if axis == axes[-1] else 1
        cuts[axis] = max(1, _ceil(shape[axis], step) // wanted) * step
        wanted //= _ceil(shape[axis], cuts[axis])
        if cuts[axis] > 1:
            break
    return cuts


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    """The sizes that `total` is cut into, each with its count."""
    return [(size, total // size)] + [(total % size, 1)] * (total % size > 0)


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
