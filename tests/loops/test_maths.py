"""The elementary functions, against float64, held to the errors that their docstrings state."""

import math

import numpy as np
import pytest

from edgekiln.dtypes import DType
from edgekiln.loops import Span, maths
from tests.loops.functions import call, start

F32 = np.finfo(np.float32)

EXACT = {
    maths.exp: np.exp,
    maths.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    maths.log: np.log,
    maths.log1p: np.log1p,
    maths.tanh: np.tanh,
    maths.erf: np.vectorize(math.erf),
    maths.power: np.power,
    maths.maximum: np.maximum,
    maths.minimum: np.minimum,
    maths.absolute: np.abs,
}


def both(function, target, *arrays):
    """The compiled function's results, and the true ones."""
    arrays = [np.float32(array).ravel() for array in arrays]
    b, out, *pointers = start(1 + len(arrays))
    with b.denormals_flushed():
        for i, lanes in b.tiles(Span(0, len(arrays[0])), target.lanes(DType.f32)):
            b.store(out, i, function(*(b.load(x, i, DType.f32, lanes) for x in pointers)))
    actual, *_ = call(b, target, np.zeros_like(arrays[0]), *arrays)
    with np.errstate(all="ignore"):
        return actual, EXACT[function](*(array.astype(np.float64) for array in arrays))


def relative_errors(actual, exact):
    """Zero where the true result is not a normal f32."""
    is_normal = (abs(exact) >= F32.tiny) & (abs(exact) <= F32.max)
    with np.errstate(all="ignore"):
        return np.where(is_normal, abs(actual / exact - 1), 0)


@pytest.fixture
def sweep(full):
    """Numbers of every magnitude, and many more where the polynomials and their joins are."""
    count = 1_000_000 if full else 100_000
    sizes = np.geomspace(float(F32.tiny), float(F32.max), count)
    return np.concatenate([sizes, -sizes, *(np.linspace(-end, end, count) for end in (1.5, 5, 90))])


@pytest.mark.parametrize(
    ("name", "bound"),
    [
        ("exp", 2e-7),
        ("sigmoid", 1e-5),
        ("log", 3e-7),
        ("log1p", 5e-7),
        ("tanh", 3e-7),
        ("erf", 3e-7),
    ],
)
def test_relative_error(target, sweep, name, bound):
    errors = relative_errors(*both(getattr(maths, name), target, sweep))
    assert errors.max() < bound, f"at {sweep[errors.argmax()]}"


def test_absolute_error_of_sigmoid(target, sweep):
    actual, exact = both(maths.sigmoid, target, sweep)
    assert abs(actual - exact).max() < 2e-7


def test_relative_error_of_power(target):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 700), np.linspace(0.01, 4, 700)])
    x, y = np.meshgrid([*sizes, *-sizes[::10]], [*np.linspace(-30, 30, 300), *range(-9, 10)])
    errors = relative_errors(*both(maths.power, target, x, y))
    assert (errors / (1 + abs(y * np.log(abs(x)))).ravel()).max() < 3e-7


@pytest.mark.parametrize("function", EXACT, ids=lambda function: function.__name__)
def test_special_values(target, function):
    """Wherever the true result is 0, 1, infinite or NaN as an f32, so is the computed one."""
    sizes = np.array([0, 1, 0.5, 2, 3, 200, 1e30, np.inf])
    arity = 2 if function in (maths.power, maths.maximum, maths.minimum) else 1
    actual, exact = both(function, target, *np.meshgrid(*[[*sizes, *-sizes, np.nan]] * arity))
    with np.errstate(over="ignore"):
        expected = exact.astype(np.float32)
    is_special = np.isin(abs(expected), [0, 1]) | ~np.isfinite(expected)
    np.testing.assert_array_equal(actual[is_special], expected[is_special])
    assert np.isfinite(actual[~is_special]).all()
