"""Resizing NHWC maps."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.frontends import limits, resizing
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.resizing import Grid
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.converters.sliding import channels_first, channels_last
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require
from edgekiln.symbolic import Dim, lower, upper

_HALF = Fraction(1, 2)
_LONGEST_SIDE = 1 << 20
"""Each side gets a table, which a damaged size must not make huge."""


def _step(extent: Dim, size: Dim, align_corners: bool) -> Fraction:
    """The distance between samples, rounded as TFLite rounds it."""
    if align_corners and size != 1:
        extent, size = extent - 1, size - 1
    if isinstance(extent, int) and isinstance(size, int):
        return Fraction(float(np.float32(extent) / np.float32(size)))
    if isinstance(factor := size // extent, int) and factor * extent == size:
        return Fraction(1, factor)
    return Fraction(fixed(extent, "a resized axis"), fixed(size, "the new size"))


def _grids(
    node: Node, settings: options.ResizeBilinear | options.ResizeNearest
) -> tuple[Tensor, dict[int, Grid]]:
    """The map as NCHW, and its samples as distances from the edge."""
    x, sizes = node.input(), node.dims(1, "size")
    fits = x.rank == 4 and len(sizes) == 2 and min(map(lower, (*sizes, *x.shape))) >= 1
    require(fits and max(map(upper, sizes)) <= _LONGEST_SIDE, f"cannot resize {x.type} to {sizes}")
    x = channels_first(x)
    limits.check_tensor(replace(x.type, shape=(*x.shape[:2], *sizes)))
    grids = {}
    for axis, size in enumerate(sizes, 2):
        step = _step(x.shape[axis], size, settings.align_corners)
        grids[axis] = Grid(size, step * _HALF * settings.half_pixel_centers, step)
    return x, grids


def _from_centres(grids: dict[int, Grid]) -> dict[int, Grid]:
    return {axis: replace(grid, start=grid.start - _HALF) for axis, grid in grids.items()}


@converts("RESIZE_BILINEAR")
def bilinear(node: Node) -> Tensor:
    settings = node.options(options.ResizeBilinear)
    is_torn = settings.align_corners and settings.half_pixel_centers
    require(not is_torn, "it has both align_corners and half_pixel_centers")
    x, grids = _grids(node, settings)
    grids = _from_centres(grids) if settings.half_pixel_centers else grids
    changed = {axis: grid for axis, grid in grids.items() if grid.size != x.shape[axis]}
    # A single row or column is only repeated.
    single = {axis: grid for axis, grid in changed.items() if x.shape[axis] == 1}
    y = resizing.interpolate(x, {a: changed[a] for a in changed.keys() - single}, resizing.LINEAR)
    return channels_last(y.broadcast((*x.shape[:2], grids[2].size, grids[3].size)))


@converts("RESIZE_NEAREST_NEIGHBOR")
def nearest(node: Node) -> Tensor:
    settings = node.options(options.ResizeNearest)
    x, grids = _grids(node, settings)

    def rounding(coordinates: Array) -> Array:
        return np.floor(coordinates + (1 if settings.align_corners else 0.5))

    return channels_last(resizing.nearest(x, _from_centres(grids), dict.fromkeys(grids, rounding)))
