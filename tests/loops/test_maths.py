"""The elementary functions, against wider floats, held to the errors that they state."""

import math

import numpy as np
import pytest

from edgekiln.dtypes import DType
from edgekiln.loops import Span, maths
from tests.loops.functions import call, start

TRUE = {
    maths.exp: np.exp,
    maths.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    maths.log: np.log,
    maths.log1p: np.log1p,
    maths.erf: np.vectorize(math.erf),
    maths.sin: np.sin,
    maths.cos: np.cos,
    maths.tan: np.tan,
    maths.asin: np.arcsin,
    maths.acos: np.arccos,
    maths.atan: np.arctan,
    maths.sinh: np.sinh,
    maths.cosh: np.cosh,
    maths.tanh: np.tanh,
    maths.asinh: np.arcsinh,
    maths.acosh: np.arccosh,
    maths.atanh: np.arctanh,
    maths.power: np.power,
    maths.remainder: np.fmod,
    maths.maximum: np.maximum,
    maths.minimum: np.minimum,
    maths.absolute: np.abs,
}
BINARY = (maths.power, maths.remainder, maths.maximum, maths.minimum)

EPSILONS = {
    "exp": 1.6,
    "sigmoid": 3,
    **dict.fromkeys(["log", "erf", "tanh", "sin", "cos", "atan"], 2.5),
    **dict.fromkeys(["log1p", "tan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh"], 4),
}


@pytest.fixture(params=[DType.f32, DType.f64], ids=str)
def dtype(request):
    return request.param


def both(function, target, dtype, *arrays):
    """The compiled function's results, and the true ones."""
    arrays = [np.asarray(array, dtype.numpy).ravel() for array in arrays]
    b, out, *pointers = start(1 + len(arrays))
    with b.denormals_flushed():
        for i, lanes in b.tiles(Span(0, len(arrays[0])), target.lanes(dtype)):
            b.store(out, i, function(*(b.load(x, i, dtype, lanes) for x in pointers)))
    actual, *_ = call(b, target, np.zeros_like(arrays[0]), *arrays)
    wide = np.float64 if dtype == DType.f32 else np.longdouble
    with np.errstate(all="ignore"):
        return actual, TRUE[function](*(array.astype(wide) for array in arrays))


def epsilons(actual, true):
    """Relative errors, or zero where the true result is not a normal number."""
    limits = np.finfo(actual.dtype)
    is_normal = (abs(true) >= limits.tiny) & (abs(true) <= limits.max)
    with np.errstate(all="ignore"):
        return np.where(is_normal, abs((actual - true) / true), 0) / limits.eps


def every_magnitude(dtype, count):
    """Normal numbers of both signs, evenly spread over their encodings."""
    limits, integer = np.finfo(dtype.numpy), f"i{dtype.size}"
    least, most = np.array([limits.tiny, limits.max]).view(integer)
    sizes = np.random.default_rng(0).integers(least, most, count, integer).view(dtype.numpy)
    return np.concatenate([sizes, -sizes, [limits.max]])


@pytest.fixture
def sweep(full, dtype):
    """Numbers of every magnitude, and many more where the polynomials and their joins are."""
    count = 1_000_000 if full else 100_000 if dtype == DType.f32 else 20_000
    spans = (np.linspace(-end, end, count) for end in (1.5, 5, 90, 711))
    beside_one = 1 + np.outer([-1, 1], np.geomspace(1e-16, 1, 1000)).ravel()
    return np.concatenate([every_magnitude(dtype, count), *spans, beside_one, -beside_one])


@pytest.mark.parametrize("name", EPSILONS)
def test_relative_error(target, dtype, sweep, name):
    errors = epsilons(*both(getattr(maths, name), target, dtype, sweep))
    bound = 1e-5 * 2**23 if (name, dtype) == ("sigmoid", DType.f32) else EPSILONS[name]
    assert errors.max() < bound, f"at {sweep[errors.argmax()]}"


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_beside_multiples_of_a_quarter_turn(target, dtype, name):
    closest = 16367173 * 2.0**72 if dtype == DType.f32 else 6381956970095103 * 2.0**797
    multiples = np.concatenate([np.arange(700_000), np.geomspace(1e5, 1e15, 10_000).round()])
    angles = np.append(multiples * np.arccos(np.longdouble(0)), closest)
    assert epsilons(*both(getattr(maths, name), target, dtype, angles)).max() < EPSILONS[name]


def test_absolute_error_of_sigmoid(target, dtype, sweep):
    actual, true = both(maths.sigmoid, target, dtype, sweep)
    assert abs(actual - true).max() < 2e-7


def test_relative_error_of_power(target, dtype):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 700), np.linspace(0.01, 4, 700)])
    x, y = np.meshgrid([*sizes, *-sizes[::10]], [*np.linspace(-30, 30, 300), *range(-9, 10)])
    errors = epsilons(*both(maths.power, target, dtype, x, y))
    assert (errors / (1 + abs(y * np.log(abs(x)))).ravel()).max() < 2.5


def test_whole_powers_are_exact(target, dtype):
    actual, true = both(maths.power, target, dtype, *np.meshgrid(range(-12, 13), range(-30, 31)))
    is_held = abs(true) <= 2**24
    is_held &= (true == true.round()) | (abs(np.frexp(true)[0]) == 0.5)
    np.testing.assert_array_equal(actual[is_held], true[is_held])


def test_remainder_is_exact(target, dtype):
    numbers = [*every_magnitude(dtype, 40), *np.linspace(-9, 9, 61)]
    assert (
        epsilons(*both(maths.remainder, target, dtype, *np.meshgrid(numbers, numbers))).max() == 0
    )


@pytest.mark.parametrize("function", TRUE, ids=lambda function: function.__name__)
def test_special_values(target, dtype, function):
    """Wherever the true result rounds to 0, 1, an infinity or NaN, the computed one is that."""
    sizes = np.array([0, 1, 0.5, 2, 3, 200, 1e30, np.inf])
    operands = np.meshgrid(*[[*sizes, *-sizes, np.nan]] * (1 + (function in BINARY)))
    actual, true = both(function, target, dtype, *operands)
    with np.errstate(over="ignore"):
        expected = true.astype(dtype.numpy)
    is_special = np.isin(abs(expected), [0, 1]) | ~np.isfinite(expected)
    np.testing.assert_array_equal(actual[is_special], expected[is_special])
    assert np.isfinite(actual[~is_special]).all()
