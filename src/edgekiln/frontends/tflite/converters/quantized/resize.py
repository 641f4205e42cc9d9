"""Bilinear resizing of the stored integers."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends import integers
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.quantized.coding import operand
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.converters.resize import bilinear_settings, map_and_sizes
from edgekiln.frontends.tflite.converters.sliding import channels_last
from edgekiln.frontends.tflite.node import Node

_BITS = 10
"""After the point of a coordinate, for signed types."""


class _Tap(NamedTuple):
    positions: Array
    weights: Array


@converts_quantized("RESIZE_BILINEAR")
def bilinear(node: Node) -> Tensor:
    operand(node)
    settings, (x, sizes) = bilinear_settings(node), map_and_sizes(node)
    what = "the size of a quantised map that is resized"
    rows, columns = (
        _taps(fixed(x.shape[axis], what), fixed(size, what), settings, x.dtype.is_signed)
        for axis, size in sizes.items()
    )
    return channels_last((_in_fixed_point if x.dtype.is_signed else _in_single)(x, rows, columns))


def _taps(extent: int, size: int, settings: options.ResizeBilinear, is_fixed: bool) -> list[_Tap]:
    spans, gaps = (extent - 1, size - 1) if settings.align_corners and size > 1 else (extent, size)
    one, shift = 1 << _BITS if is_fixed else 1, settings.half_pixel_centers
    at: Array
    if is_fixed:
        step = (spans * one + gaps // 2) // gaps
        at = np.arange(size) * step + shift * (step // 2 - one // 2)
    else:
        centres = np.arange(size, dtype=np.float32) + shift / 2
        at = centres * (np.float32(spans) / gaps) - shift / 2
    # A rounded step can lead past the end, where the reference reads outside the map.
    below, above = (side.clip(0, extent - 1) for side in (at // one, -(-at // one)))
    share = at - below * one
    return [_Tap(below.astype(int), one - share), _Tap(above.astype(int), share)]


def _in_fixed_point(x: Tensor, rows: list[_Tap], columns: list[_Tap]) -> Tensor:
    """Exact until one rounding at the end, so the axes can be taken in turn."""
    y = x
    for axis, taps in (2, rows), (3, columns):
        wide = DType.i64 if (x.dtype, axis) == (DType.i16, 3) else DType.i32
        near, far = (integers.recoded(y.take(axis, tap.positions), wide) for tap in taps)
        share = x.constant(taps[1].weights.astype(wide.numpy)).along(axis, 4)
        y = near * (1 << _BITS) + (far - near) * share
    y = (y + (1 << 2 * _BITS - 1) - (y < 0).cast(y.dtype)).map("shr", 2 * _BITS)
    return integers.recoded(y, x.dtype)


def _in_single(x: Tensor, rows: list[_Tap], columns: list[_Tap]) -> Tensor:
    """Each product is taken in f64 and then rounded, so that no pass merges it with the next."""
    terms = []
    for column in columns:
        for row in rows:
            term = x.take(2, row.positions).take(3, column.positions)
            for axis, tap in (2, row), (3, column):
                weights = x.constant(tap.weights.astype(np.float64)).along(axis, 4)
                term = (term.cast(DType.f64) * weights).cast(DType.f32)
            terms.append(term)
    return (reduce(Tensor.__add__, terms) + 0.5).cast(x.dtype)
