"""Polynomials that stand in for functions over a short range."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import count

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from edgekiln.loops.builder import Value
from edgekiln.loops.maths.floats import FORMATS


def series(x: Value, coefficient: Callable[[int], float], radius: float) -> Value:
    """A power series whose sum is near 1, with as many terms as matter while |x| <= `radius`."""
    negligible = FORMATS[x.dtype].epsilon / 8
    terms = next(n for n in count() if abs(coefficient(n)) * radius**n < negligible)
    return _horner(x, [coefficient(n) for n in range(terms)])


def fitted(
    x: Value, function: Callable[[float], float], lo: float, hi: float, degree: int
) -> Value:
    """A Chebyshev interpolant, which is close to the best polynomial, and shorter than a series."""
    return _horner(x, _interpolant(function, lo, hi, degree))


@cache
def _interpolant(
    function: Callable[[float], float], lo: float, hi: float, degree: int
) -> list[float]:
    def through(values: Callable[[float], float]) -> Polynomial:
        fit = Chebyshev.interpolate(np.vectorize(values), degree, (lo, hi))
        return Polynomial(fit.convert(kind=Polynomial).coef)

    # The second fit takes out the rounding errors of the first, which would show in f64.
    rough = through(function)
    return [float(c) for c in (rough + through(lambda x: function(x) - float(rough(x)))).coef]


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total
