"""The ways to choose a range, against the same worked out directly from the values."""

import numpy as np
import pytest

from edgekiln.quantizer import METHODS, Range, Settings
from edgekiln.quantizer.histograms import Histogram


def chosen(values, **settings):
    histogram = Histogram()
    for part in np.array_split(np.float32(values), 5):
        histogram.add(part)
    return histogram.range(Settings(**settings))


def squared_error(values, range):
    return np.mean((range.steps(values / range.scale) * range.scale - values) ** 2)


@pytest.mark.seeds(3)
def test_percentiles_are_numpys_however_the_values_arrive(seed):
    values = np.random.default_rng(seed).laplace(0.5, 10.0**seed, 100_000)
    for ordered in (values, values[abs(values).argsort()]):
        found = chosen(ordered, method="percentile", percentile=99)
        assert [found.lo, found.hi] == pytest.approx(
            np.percentile(values, [1, 99]), abs=found.scale
        )


@pytest.mark.parametrize("least", [0, -np.inf])
def test_mse_is_as_good_as_a_search_over_the_values(least):
    values = np.random.default_rng(0).standard_t(12, 200_000).clip(least)
    values[0] = 30
    ends = [
        (lo, hi) for lo in np.linspace(values.min(), values.min() / 2, 4) for hi in range(4, 31, 2)
    ]
    best = min(squared_error(values, Range.over(*pair)) for pair in set(ends))
    assert squared_error(values, chosen(values)) < 1.12 * best


def test_mse_clips_a_long_tail():
    values = np.random.default_rng(0).laplace(size=1_000_000)
    widest = chosen(values, method="minmax")
    assert squared_error(values, chosen(values)) < 0.9 * squared_error(values, widest)


def test_entropy_drops_an_outlier_and_keeps_the_bulk():
    values = np.append(np.random.default_rng(0).standard_normal(200_000).clip(0), 60)
    assert 3 < chosen(values, method="entropy").hi < 20
    assert chosen(values, method="minmax").hi == pytest.approx(60)


def test_pixels_stay_exact():
    pixels = np.random.default_rng(0).normal(120, 40, 100_000).round().clip(0, 255)
    assert chosen(pixels) == Range(1.0, 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0, 3, -3, 1e-40, 1e30])
def test_a_constant_survives(method, value):
    found = chosen(np.full(50, value), method=method)
    assert found.scale > 0 and 0 <= found.zero <= 255
    assert squared_error(np.float64(value), found) <= (value / 200) ** 2 + 1e-70
