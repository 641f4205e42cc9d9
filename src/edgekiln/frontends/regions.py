"""Layers that sample a map where the data tells them to."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from edgekiln.frontends import warping
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.windows import POINT, convolve
from edgekiln.ir import require
from edgekiln.ops import Window


def align(
    x: Tensor,
    corners: Tensor,
    images: Tensor,
    bins: Sequence[int],
    ratio: int,
    kind: str,
    *,
    may_be_thin: bool,
) -> Tensor:
    """RoI align, of regions whose `corners` are left, top, right and bottom in pixels.

    Each bin has `ratio` samples a side. `kind` is their "mean", their "max", or the "max of taps"
    that add up to them. Unless it `may_be_thin`, a region is at least a pixel wide and high.
    """
    refuse_if(ratio <= 0, "a sampling_ratio that adapts to each region is not supported")
    fits = x.rank == 4 and images.rank == 1 and corners.shape == (*images.shape, 4)
    require(fits and min(bins) >= 1, f"the regions {corners.type} do not fit {x.type}")

    coordinates, is_near = [], []  # Each is [region, row, sample, column, sample].
    for axis, count in enumerate(bins):
        start, stop = (corners.slice(1, first - axis, 1).along(0, 5) for first in (1, 3))
        length = stop - start if may_be_thin else (stop - start).map("max", 1)
        shares = (np.arange(count * ratio).reshape(count, ratio) + 0.5) / (count * ratio)
        at = start + length * x.constant(shares).cast(start.dtype).along(1 + 2 * axis, 5)
        size = at.size(x.shape[2 + axis])
        coordinates.append(at.clip(0, size - 1))
        is_near.append((at >= -1) & (at <= size))
    images = images.as_positions(x.shape[0], from_end=False).along(0, 5)
    taps = warping.weighted_taps(x.widened(), images, coordinates, "linear", "border")
    samples = reduce(lambda a, b: a.map("max" if kind == "max of taps" else "add", b), taps)
    samples = (is_near[0] & is_near[1]).along(0, 6).select(samples, 0)
    y = samples.mean([2, 4]) if kind == "mean" else samples.reduce("max", [2, 4])
    return y.squeeze([2, 4]).move_axis(-1, 1).cast(x.dtype)


def convolve_deformably(
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    mask: Tensor | None,
    windows: Sequence[Window],
    groups: int,
    shifts: int,
) -> Tensor:
    """Every tap is sampled into a channel of its own, and a pointwise convolution mixes them.

    `shifts` is the number of groups of channels that have offsets of their own.
    """
    require(len(windows) == 2 and min(groups, shifts) >= 1, f"{weights.type} does not fit {x.type}")
    batch, channels, *extents = x.shape
    kernel = [window.size for window in windows]
    counts = [window.positions(extent) for window, extent in zip(windows, extents, strict=True)]
    taps = kernel[0] * kernel[1]
    require(offsets.shape == (batch, shifts * taps * 2, *counts), f"the offsets are {offsets.type}")

    # Each group of channels that shares its offsets is an image of its own.
    images = x.widened().reshape(batch * shifts, channels // shifts, *extents)
    offsets = offsets.widened().reshape(batch * shifts, *kernel, 2, *counts)
    coordinates = []
    for axis, window in enumerate(windows):
        offset = offsets.slice(3, axis, 1).squeeze([3])
        usual = offset.positions(3 + axis) * window.stride - window.before
        usual += offset.positions(1 + axis) * window.dilation
        coordinates.append(offset + usual.cast(offset.dtype))
    seen = warping.sample(images, coordinates[0].positions(0), coordinates, "linear", "zeros")
    if mask:
        require(mask.shape == (batch, shifts * taps, *counts), f"the mask is {mask.type}")
        seen *= mask.widened().reshape(*seen.shape[:-1], 1)
    columns = seen.move_axis(-1, 1).reshape(batch, channels * taps, *counts).cast(x.dtype)
    flat = weights.reshape(weights.shape[0], weights.shape[1] * taps, 1, 1)
    return convolve(columns, flat, [POINT, POINT], groups)
