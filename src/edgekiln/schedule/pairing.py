"""Makes narrow partial sums exact for any weights, by choosing which steps share each sum.

A step is one instruction's k input channels, for a panel of output channels. Steps that could
overflow by themselves are halved, and each then looks for a partner that it cannot overflow with.
The kernel takes the pairs from a list, so every panel has an order of its own.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.targets import Instruction

_ROUNDS = 12
_SAMPLED_PANELS = 8


class Pairs(NamedTuple):
    starts: Array
    """Where the pairs of each run begin, and then where the last ends."""
    steps: Array
    """[pair, 2]: which steps of its run a pair multiplies."""
    weights: Array
    """[pair, 2, channel × k]. A step with no partner is beside zeros."""


def pair_steps(weights: Array, i: Instruction) -> Pairs:
    """`weights` is [run, step, channel × k]. Only the steps of one run may be paired."""
    runs, length, size = weights.shape
    places, pieces, loads = _safe_pieces(weights.reshape(-1, size).astype(np.int16), i)
    first, second = _partners(places // length, loads, _capacity(i))
    is_alone = first == second
    members = np.stack([first, second], 1)
    paired = pieces[members]
    paired[is_alone, 1] = 0
    starts = np.searchsorted(places[first], np.arange(runs + 1) * length)
    return Pairs(starts, places[members] % length, paired)


def growth(weights: Array, i: Instruction) -> float:
    """By what factor pairing adds to the steps of [channel, tap, k], judging from a sample."""
    channels, taps, depth = weights.shape
    width = min(i.n, channels)
    panels = weights[: channels // width * width].reshape(-1, width, taps, depth // i.k, i.k)
    sample = panels[:: -(-len(panels) // _SAMPLED_PANELS)].transpose(0, 2, 3, 1, 4)
    runs = sample.reshape(-1, depth // i.k, width * i.k)
    return float(pair_steps(runs, i).weights.size / runs.size)


def _capacity(i: Instruction) -> int:
    """How much weight of one sign a partial sum can take, if every input is at its greatest."""
    assert i.partial and not i.left.is_signed
    return i.partial.limits[1] // i.left.limits[1]


def _loads(steps: Array, i: Instruction) -> Array:
    """The positive and then the negative weight that each step puts on each partial sum."""
    assert i.partial
    share = i.k * i.partial.size // i.accumulator.size
    terms = [np.ascontiguousarray(steps[:, t::share]) for t in range(share)]
    positive = reduce(np.add, (np.maximum(term, 0) for term in terms))
    return np.concatenate([positive, positive - reduce(np.add, terms)], 1)


def _safe_pieces(steps: Array, i: Instruction) -> tuple[Array, Array, Array]:
    """Pieces that add up to the steps and are safe alone: their places, weights and loads."""
    places, found = np.arange(len(steps)), list[tuple[Array, Array, Array]]()
    while not found or len(steps):
        loads = _loads(steps, i)
        is_safe = (loads <= _capacity(i)).all(1) & (steps <= i.right.limits[1]).all(1)
        found.append((places[is_safe], steps[is_safe].astype(i.right.numpy), loads[is_safe]))
        places, steps = np.tile(places[~is_safe], 2), steps[~is_safe]
        steps = np.concatenate([steps >> 1, steps - (steps >> 1)])
    places, steps, loads = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(places, kind="stable")
    return places[order], steps[order], loads[order]


def _partners(runs: Array, loads: Array, capacity: int) -> tuple[Array, Array]:
    """Neighbours try first, and those left are shuffled again and again. The last stay alone."""
    free, found, random = np.arange(len(runs)), [], np.random.RandomState(0)
    for _ in range(_ROUNDS):
        run = runs[free]
        rank = np.arange(len(free)) - np.searchsorted(run, run)
        tried = np.flatnonzero((rank[:-1] % 2 == 0) & (run[:-1] == run[1:]))
        matched = tried[(loads[free[tried]] + loads[free[tried + 1]] <= capacity).all(1)]
        found.append(np.stack([free[matched], free[matched + 1]]))
        free = np.delete(free, np.concatenate([matched, matched + 1]))
        free = free[np.lexsort((random.random_sample(len(free)), runs[free]))]
    pairs = np.concatenate([*found, np.stack([free, free])], 1)
    first, second = pairs[:, np.argsort(pairs[0])]
    return first, second
