"""Winograd's 3×3 convolution, by evaluating polynomials at 0, at pairs ±p and at ∞.

Along a line, `of_sums(of_weights(g) * of_data(d))` gives `size` results for `size + 2` multiplies.
The points of a pair share their even and odd terms.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from edgekiln.dtypes import Array
from edgekiln.ir import Index
from edgekiln.kernels.bilinear import F32, BilinearKernel
from edgekiln.kernels.memory import lane
from edgekiln.loops import Value
from edgekiln.symbolic import Dim

# For 4, these magnify rounding errors a quarter as much as the usual 1 and 2.
_PAIRS = {2: (1.0,), 4: (0.625, 1.5), 6: (0.5, 1.0, 2.0)}


class WinogradKernel(BilinearKernel):
    def transformed_weights(self, weights: Array) -> Array:
        return _of_weights(weights, self.scheme.tile[0])

    def transformed_data(self, k: Dim, lanes: int) -> Sequence[Value]:
        side = range(self.scheme.tile[0] + 2)
        columns = [
            _of_data([self.b.load(self.pixel(i, j), k, F32, lanes) for i in side]) for j in side
        ]
        return [vector for row in zip(*columns, strict=True) for vector in _of_data(row)]

    def finish_tile(self, corner: Index, lanes: int, sums: Value, rows: Dim) -> None:
        """The rows of results are a loop, which keeps the pointwise ops' code short."""
        b, side, (image, channel, y, x) = self.b, self.scheme.tile[0] + 2, corner
        halfway = self.site.scratch(4 * side * side * self.lanes)
        for j in range(side):
            column = _of_sums([self.sum_of(sums, i * side + j) for i in range(side)])
            for i, vector in enumerate(column):
                b.store(halfway, (i * side + j) * self.lanes, vector)
        for row in b.loop(0, rows):
            places = ((row * side + j) * self.lanes for j in range(side))
            results = _of_sums([b.load(halfway, at, F32, self.lanes) for at in places])
            line = image, channel + lane(lanes), y + row
            self.finish_row(
                [[((*line, x + j), v.shuffle(range(lanes)))] for j, v in enumerate(results)]
            )


def _of_weights(weights: Array, size: int) -> Array:
    """`[outputs, inputs, 3, 3]` as `[outputs, position, inputs]`."""
    points = [0.0, *(sign * p for p in _PAIRS[size] for sign in (1, -1))]
    rows = [np.array([1, p, p * p]) / np.prod([p - q for q in points if q != p]) for p in points]
    matrix = np.array([*rows, [0, 0, 1]])
    both_ways = np.kron(matrix, matrix)
    result = np.empty((len(weights), len(both_ways), weights.shape[1]), weights.dtype)
    for channel, taps in zip(result, weights.reshape(*weights.shape[:2], 9), strict=True):
        channel[...] = both_ways @ taps.T
    return result


def _of_data(line: Sequence[Value]) -> list[Value]:
    pairs = _PAIRS[len(line) - 2]
    whole = polyfromroots(np.square(pairs))
    results = [_weighted(whole, line[0::2])]
    for p in pairs:
        others = polyfromroots([q * q for q in pairs if q != p])
        even, odd = _weighted(others, line[2::2]), _weighted(others, line[1:-1:2])
        results += [_weighted((p, 1), (odd, even)), _weighted((-p, 1), (odd, even))]
    return [*results, _weighted(whole, line[1::2])]


def _of_sums(line: Sequence[Value]) -> list[Value]:
    size, (first, *middle, last) = len(line) - 2, line
    pairs = list(zip(middle[0::2], middle[1::2], strict=True))
    halves = [plus + minus for plus, minus in pairs], [plus - minus for plus, minus in pairs]
    ends = {0: [first], size - 1: [last]}
    return [
        _weighted([p**i for p in _PAIRS[size]] + [1] * (i in ends), halves[i % 2] + ends.get(i, []))
        for i in range(size)
    ]


def _weighted(weights: Sequence[float] | Array, values: Sequence[Value]) -> Value:
    """A term of weight 1 goes first, since it needs no multiply."""
    terms = sorted(zip(map(float, weights), values, strict=True), key=lambda term: term[0] != 1)
    (weight, total), *rest = terms
    total = total if weight == 1 else total * weight
    for weight, x in rest:
        total = total + x if weight == 1 else total - x if weight == -1 else x.fma(weight, total)
    return total
