"""`Reindex.source` and `inverse`, against each op's NumPy reference."""

import math
import random

import numpy as np
import pytest

from edgekiln import ops
from edgekiln.symbolic import Symbol, substitute


def random_shape(rng, least_rank=0):
    return tuple(rng.choice([1, 1, 2, 3, 4]) for _ in range(rng.randint(least_rank, 4)))


def reshape(rng):
    old = random_shape(rng)
    new, left = [1] * rng.randint(0, 1), math.prod(old)
    while left > 1:
        new.append(rng.choice([d for d in range(1, left + 1) if left % d == 0]))
        left //= new[-1]
    return ops.Reshape(tuple(rng.sample(new, len(new)))), old


def transpose(rng):
    shape = random_shape(rng)
    return ops.Transpose(tuple(rng.sample(range(len(shape)), len(shape)))), shape


def sliced(rng):
    shape = random_shape(rng, 1)
    axis, step = rng.randrange(len(shape)), rng.choice([-2, -1, 1, 2])
    start = rng.randrange(shape[axis])
    count = rng.randint(0, len(range(shape[axis])[start::step]))
    return ops.Slice(axis, start, count, step), shape


def broadcast(rng):
    shape = random_shape(rng)
    return ops.Broadcast(shape), tuple(rng.choice([1, dim]) for dim in shape)


def repeat(rng):
    shape = random_shape(rng)
    return ops.Repeat(tuple(rng.randint(1, 3) for _ in shape)), shape


def cases(generate):
    rng = random.Random(0)
    for _ in range(100):
        op, shape = generate(rng)
        x = np.arange(math.prod(shape)).reshape(shape)
        yield op, x, op.reference(x)


@pytest.mark.parametrize("generate", [reshape, transpose, sliced, broadcast, repeat])
def test_source_agrees_with_the_reference(generate):
    for op, x, y in cases(generate):
        assert op.result_shape(x.shape) == y.shape
        loops = [Symbol(f"i{axis}", 0, max(dim - 1, 0)) for axis, dim in enumerate(y.shape)]
        formula = op.source(tuple(loop.dim for loop in loops), x.shape)
        for index in np.ndindex(y.shape):
            expected = np.unravel_index(y[index], x.shape)
            point = dict(zip(loops, index, strict=True))
            assert op.source(index, x.shape) == expected, (op, x.shape)
            assert tuple(substitute(i, point) for i in formula) == expected, (op, x.shape)


@pytest.mark.parametrize("generate", [reshape, transpose])
def test_inverse_undoes_the_op(generate):
    for op, x, y in cases(generate):
        inverse = op.inverse(x.shape)
        np.testing.assert_array_equal(inverse.reference(y), x, strict=True)
        for index in np.ndindex(x.shape):
            assert op.source(inverse.source(index, y.shape), x.shape) == index


@pytest.mark.parametrize("generate", [sliced, broadcast, repeat])
def test_dropping_or_copying_elements_has_no_inverse(generate):
    assert all(op.inverse(x.shape) is None for op, x, y in cases(generate) if x.size != y.size)
