"""Symbolic arithmetic, against Python's integers."""

import itertools
import operator
import random

import numpy as np
import pytest

from edgekiln.symbolic import (
    Symbol,
    bounds,
    ceil_div,
    maximum,
    minimum,
    parse_dim,
    slope,
    substitute,
    symbol,
)

A, B, P, Q = SYMBOLS = Symbol("a", -4, 5), Symbol("b", 0, 11), Symbol("p", 1, 4), Symbol("q", 2, 3)
a, b, p, q = (s.dim for s in SYMBOLS)
NAMES = {s.name: s.dim for s in SYMBOLS}
POINTS = [
    dict(zip(SYMBOLS, values, strict=True))
    for values in itertools.product(*(range(s.lo, s.hi + 1) for s in SYMBOLS))
]
DIVISORS = [1, 2, 3, 4, 6, 8, -1, -3, p, q, p + 1, 2 * p, p * q, p + q, 5 - p, p * p + q, q // 2]
EXACT = {minimum: min, maximum: max}


def random_tree(rng, depth):
    """A leaf, or (function, left, right)."""
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([a, b, p, q, a, b, rng.randint(-8, 8), 4 * b + p])
    function = rng.choice([operator.add, operator.sub, operator.mul, minimum, maximum, None, None])
    left = random_tree(rng, depth - 1)
    if function:
        return function, left, random_tree(rng, depth - 1)
    return rng.choice([operator.floordiv, operator.mod]), left, rng.choice(DIVISORS)


def build(tree):
    return tree[0](*map(build, tree[1:])) if isinstance(tree, tuple) else tree


def compute(tree, point):
    if not isinstance(tree, tuple):
        return eval(str(tree), {s.name: value for s, value in point.items()})
    function, left, right = tree
    return EXACT.get(function, function)(compute(left, point), compute(right, point))


@pytest.fixture(scope="module")
def samples():
    rng = random.Random(0)
    trees = [random_tree(rng, rng.randint(1, 3)) for _ in range(600)]
    return [(tree, build(tree), [POINTS[0], POINTS[-1], *rng.sample(POINTS, 8)]) for tree in trees]


def test_values_are_exact_and_within_bounds(samples):
    for tree, dim, points in samples:
        lo, hi = bounds(dim)
        for point in points:
            assert lo <= substitute(dim, point) == compute(tree, point) <= hi, (tree, point)


def test_substituting_expressions_commutes_with_evaluation(samples):
    for _, dim, points in samples:
        changed = substitute(dim, {B: p * q - 1, A: b // 2})
        for point in points[:4]:
            moved = point | {B: point[P] * point[Q] - 1, A: point[B] // 2}
            assert substitute(changed, point) == substitute(dim, moved), (dim, point)


def test_text_parses_back(samples):
    for _, dim, _ in samples:
        parsed = parse_dim(str(dim), NAMES)
        assert (parsed, hash(parsed), str(parsed)) == (dim, hash(dim), str(dim))


def test_a_slope_is_the_growth_of_every_step(samples):
    for (_, dim, points), variable in itertools.product(samples, SYMBOLS):
        if (step := slope(dim, variable)) is not None:
            for point in points[:4]:
                growth = substitute(dim, point) - substitute(dim, point | {variable: variable.lo})
                assert growth == substitute(step, point) * (point[variable] - variable.lo), dim


def test_slopes():
    assert slope(3 * a + a * p + b // 2, A) == p + 3
    assert slope(b // 2, A) == slope(7, A) == 0
    assert [slope(dim, A) for dim in (a * a, a // 2, minimum(a, b))] == [None] * 3


def test_simplifications():
    lane = symbol("lane", 0, 15)
    assert symbol("one", 3, 3) == 3
    assert type(a - a) is type(a * 0) is int
    assert (a + b) * (a - b) == a * a - b * b
    assert b // 4 * 4 + b % 4 == b
    assert a // p * p + a % p == a
    assert (16 * b + lane) // 32 == b // 2
    assert divmod_of(16 * b + lane, 16) == (b, lane)
    assert divmod_of(b * (p + 1) + 1, p + 1) == (b, 1)
    assert b // 2 // 3 == b // 6
    assert b // 12 == 0
    assert ceil_div(4 * b, 4) == b
    assert (minimum(b, b + p), maximum(b, b + p)) == (b, b + p)


def divmod_of(dividend, divisor):
    return dividend // divisor, dividend % divisor


def test_the_order_of_operands_does_not_matter():
    assert a * b * p == p * b * a
    assert a * symbol("a", 0, 1) == symbol("a", 0, 1) * a
    assert minimum(a, b) == minimum(b, a)
    assert maximum(a, 2) == maximum(2, a)


def test_remainders_have_tight_bounds():
    assert bounds(a % 4) == bounds((a + 3 * b) % 4) == (0, 3)
    nested = b % 8 % 6
    assert bounds(nested) == bounds(parse_dim(str(nested), NAMES)) == (0, 5)


def test_division_by_zero():
    with pytest.raises(ZeroDivisionError):
        a // 0


@pytest.mark.parametrize("text", ["", "c", "a +", "a / 2", "1.5", "a // 0", "f(a)", "True"])
def test_what_is_not_a_dimension(text):
    with pytest.raises(ValueError, match="is not a dimension"):
        parse_dim(text, NAMES)


def test_products_and_minima_have_tight_bounds():
    h, w = symbol("h", 3, 64), symbol("w", 3, 64)
    assert bounds((h - 2) * (w - 2)) == (1, 62 * 62)
    assert bounds(h - minimum(h, 10)) == (0, 54)
    assert bounds(maximum(h, w) - minimum(h, w)) == (0, 61)


@pytest.mark.parametrize("seed", range(4))
def test_bounds_of_products_and_minima_hold_at_every_point(seed):
    rng = random.Random(seed)
    grids = np.array([list(point.values()) for point in POINTS]).T
    leaves = list(zip((a, b, p, q), grids, strict=True))

    def line():
        (dim, values), factor, offset = rng.choice(leaves), rng.randint(-2, 2), rng.randint(-5, 5)
        return dim * factor + offset, values * factor + offset

    def term(depth):
        if depth == 0:
            return line()
        ours, theirs = rng.choice(
            [(operator.mul, np.multiply), (minimum, np.minimum), (maximum, np.maximum)]
        )
        dims, values = zip(term(rng.randrange(depth)), term(depth - 1), strict=True)
        return ours(*dims), theirs(*values)

    for _ in range(100):
        terms = [(rng.choice([-2, -1, 1]), *term(rng.randint(0, 2))) for _ in range(3)]
        dim = sum(factor * each for factor, each, _ in terms)
        values = sum(factor * each for factor, _, each in terms)
        lo, hi = bounds(dim)
        assert lo <= values.min() and values.max() <= hi, dim
