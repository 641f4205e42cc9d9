"""Conversions of f16 are exact, with an instruction or without."""

import numpy as np
import pytest

from edgekiln.dtypes import DType
from edgekiln.loops import Span
from tests.loops.functions import call, start

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)

pytestmark = pytest.mark.parametrize("wide", [DType.f32, DType.f64], ids=str)


def assert_converts(target, array, dtype):
    b, out, source = start(2)
    with b.denormals_flushed():
        for i, lanes in b.tiles(Span(0, len(array)), target.lanes(DType.f32)):
            b.store(out, i, b.load(source, i, DType.of(array), lanes).convert(dtype))
    actual, _ = call(b, target, np.zeros(len(array), dtype.numpy), array)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(actual, array.astype(dtype.numpy))
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(array))


def test_every_half_widens(target, wide):
    assert_converts(target, EVERY_HALF, wide)


def test_narrowing_at_and_beside_every_tie(target, wide):
    steps = np.append(EVERY_HALF[:0x7C00].astype(wide.numpy), wide.numpy.type(2**16))
    ties = (steps[1:] + steps[:-1]) / 2
    extremes = np.array([1e-30, 1e30, np.finfo(wide.numpy).max, np.inf, np.nan], wide.numpy)
    beside = (np.nextafter(ties, ties * factor) for factor in (0, 2))
    sizes = np.concatenate([steps, ties, *beside, extremes])
    assert_converts(target, np.concatenate([sizes, -sizes]), DType.f16)
