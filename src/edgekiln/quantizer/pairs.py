"""Keeps each pair of neighbouring weights small enough for their products to add up in 16 bits.

An x86 without VNNI does that in its fastest instruction, and saturates. With safe pairs, edgekiln
can prove that instruction exact, and runtimes that use it unchecked give right answers too.
"""

import numpy as np

from edgekiln.dtypes import Array

MOST_PAIR = 128
"""255 times this fits an i16."""


def largest_pair(matrix: Array) -> Array:
    """For each output channel of `[groups, outputs, inputs, taps]`."""
    return np.asarray(abs(_pairs(matrix).sum(-1)).max(-1))


def with_safe_pairs(matrix: Array) -> Array:
    """Whole weights, with any excess that rounding has given a pair taken from its larger one."""
    pairs = _pairs(matrix)
    total = pairs.sum(-1, keepdims=True)
    is_larger = np.arange(2) == abs(pairs).argmax(-1, keepdims=True)
    pairs -= is_larger * (total - total.clip(-MOST_PAIR, MOST_PAIR))
    groups, outputs, inputs, taps = matrix.shape
    terms = pairs.reshape(groups, outputs, -1)[..., : inputs * taps]
    return terms.reshape(groups, outputs, taps, inputs).mT


def _pairs(matrix: Array) -> Array:
    """Kernels run through the input channels of one tap, and then those of the next."""
    terms = matrix.mT.reshape(*matrix.shape[:2], -1)
    return np.pad(terms, [(0, 0), (0, 0), (0, terms.shape[2] % 2)]).reshape(*terms.shape[:2], -1, 2)
