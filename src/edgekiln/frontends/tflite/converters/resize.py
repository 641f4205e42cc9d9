"""Resizing NHWC maps.

TFLite works out coordinates in single precision. So does this, to pick the same pixel at a tie.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends import limits, resizing
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.converters.sliding import channels_first, channels_last
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require
from edgekiln.symbolic import Dim, lower, maximum, upper

_Settings = options.ResizeBilinear | options.ResizeNearest

_HALF = Fraction(1, 2)
_LONGEST_SIDE = 1 << 20
"""Each side gets a table, which a damaged size must not make huge."""


def map_and_sizes(node: Node) -> tuple[Tensor, dict[int, Dim]]:
    """The input as NCHW, and the new size of each spatial axis."""
    x, sizes = node.input(), node.dims(1, "size")
    fits = x.rank == 4 and len(sizes) == 2 and min(map(lower, (*sizes, *x.shape))) >= 1
    require(fits and max(map(upper, sizes)) <= _LONGEST_SIDE, f"cannot resize {x.type} to {sizes}")
    x = channels_first(x)
    limits.check_tensor(replace(x.type, shape=(*x.shape[:2], *sizes)))
    return x, dict(enumerate(sizes, 2))


def _step(x: Tensor, axis: int, size: Dim, settings: _Settings) -> Tensor:
    """The distance between samples. With only one, corners cannot be aligned."""
    one, extent = x.constant(np.ones((), np.float32)), x.shape[axis]
    plain = one.size(extent) / one.size(size)
    if not settings.align_corners:
        return plain
    return (one.size(size) > 1).select(one.size(extent - 1) / one.size(maximum(size - 1, 1)), plain)


def _grid(step: Array, size: Dim, settings: _Settings, shift: Fraction) -> resizing.Grid:
    exact = Fraction(step.item())
    return resizing.Grid(size, exact * _HALF * settings.half_pixel_centers + shift, exact)


def _coordinates(step: Tensor, size: Dim, settings: _Settings) -> Tensor:
    """For sizes that vary. These count from the edge."""
    return ((step.counting(size) + settings.half_pixel_centers / 2) * step).cast(DType.f64)


def bilinear_settings(node: Node) -> options.ResizeBilinear:
    settings = node.options(options.ResizeBilinear)
    is_torn = settings.align_corners and settings.half_pixel_centers
    require(not is_torn, "it has both align_corners and half_pixel_centers")
    return settings


@converts("RESIZE_BILINEAR")
def bilinear(node: Node) -> Tensor:
    settings, (x, sizes) = bilinear_settings(node), map_and_sizes(node)
    shift = -_HALF * settings.half_pixel_centers
    grids, varying = {}, {}
    for axis, size in sizes.items():
        if x.shape[axis] not in (1, size):  # A single row or column is only repeated.
            step = _step(x, axis, size, settings)
            if step.data is not None:
                grids[axis] = _grid(step.data, size, settings, shift)
            else:
                varying[axis] = _coordinates(step, size, settings) + float(shift)
    y = resizing.interpolate(x, grids, resizing.LINEAR)
    y = resizing.interpolate_at(y, varying, "linear", slope=0)
    return channels_last(y.broadcast((*x.shape[:2], *sizes.values())))


@converts("RESIZE_NEAREST_NEIGHBOR", takes_quantized=True)
def nearest(node: Node) -> Tensor:
    settings, (x, sizes) = node.options(options.ResizeNearest), map_and_sizes(node)
    nudge = 0.5 * settings.align_corners

    def rounding(from_centre: Array) -> Array:
        return np.floor(from_centre + 0.5 + nudge)

    factors = [1, 1, *(size // x.shape[axis] for axis, size in sizes.items())]
    is_multiple = all(x.shape[axis] * factors[axis] == size for axis, size in sizes.items())
    if is_multiple and not settings.align_corners and (exact := _powers_of_two(factors)):
        return channels_last(apply(ops.Repeat(exact), x))
    for axis, size in sizes.items():
        step = _step(x, axis, size, settings)
        if step.data is not None:
            grid = _grid(step.data, size, settings, -_HALF)
            x = resizing.nearest(x, {axis: grid}, {axis: rounding})
        else:
            x = resizing.nearest_at(x, axis, _coordinates(step, size, settings) + nudge, "floor")
    return channels_last(x)


def _powers_of_two(factors: Sequence[Dim]) -> tuple[int, ...] | None:
    """With such factors, no coordinate is rounded at any size."""
    exact = tuple(n for n in factors if isinstance(n, int) and n.bit_count() == 1)
    return exact if len(exact) == len(factors) else None
