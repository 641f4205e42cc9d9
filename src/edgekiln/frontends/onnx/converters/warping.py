"""Ops that interpolate at coordinates which are themselves data."""

from functools import reduce

import numpy as np

from edgekiln.frontends import warping
from edgekiln.frontends.onnx.converters import sliding
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.windows import POINT, convolve
from edgekiln.ir import require


@converts("GridSample")
def grid_sample(node: Node) -> Tensor:
    mode = node.choice("mode", ["linear", "nearest", "cubic", "bilinear", "bicubic"])
    edge = node.choice("padding_mode", ["zeros", "border", "reflection"])
    on_corners = node.flag("align_corners")
    x, grid = node.inputs(2)
    return warping.sample_grid(x, grid, mode.removeprefix("bi"), edge, on_corners=on_corners)


@converts("RoiAlign")
def roi_align(node: Node) -> Tensor:
    averages, scale = node.choice("mode", ["avg", "max"]) == "avg", node.real("spatial_scale", 1.0)
    rule = node.choice("coordinate_transformation_mode", ["half_pixel", "output_half_pixel"])
    is_centred = rule == "half_pixel" and node.opset >= 16
    bins = node.integer("output_height", 1), node.integer("output_width", 1)
    ratio = node.integer("sampling_ratio", 0)
    refuse_if(ratio <= 0, "a sampling_ratio that adapts to each region is not supported")
    x, regions, images = node.inputs(3)
    fits = x.rank == 4 and images.rank == 1 and regions.shape == (*images.shape, 4)
    require(fits and min(bins) >= 1, f"the regions {regions.type} do not fit {x.type}")
    corners = regions.widened() * scale - 0.5 * is_centred

    coordinates, is_near = [], []  # Each is [region, row, sample, column, sample].
    for axis, count in enumerate(bins):
        start, stop = (corners.slice(1, first - axis, 1).along(0, 5) for first in (1, 3))
        length = stop - start if is_centred else (stop - start).map("max", 1)
        shares = (np.arange(count * ratio).reshape(count, ratio) + 0.5) / (count * ratio)
        at = start + length * node.constant(shares).cast(start.dtype).along(1 + 2 * axis, 5)
        size = at.size(x.shape[2 + axis])
        coordinates.append(at.clip(0, size - 1))
        is_near.append((at >= -1) & (at <= size))
    images = images.as_positions(x.shape[0], from_end=False).along(0, 5)
    taps = warping.weighted_taps(x.widened(), images, coordinates, "linear", "border")
    # The standard's maximum is over the weighted taps, not over the samples that they add up to.
    samples = reduce(lambda a, b: a.map("add" if averages else "max", b), taps)
    samples = (is_near[0] & is_near[1]).along(0, 6).select(samples, 0)
    y = samples.mean([2, 4]) if averages else samples.reduce("max", [2, 4])
    return y.squeeze([2, 4]).move_axis(-1, 1).cast(x.dtype)


@converts("DeformConv")
def deformable_convolution(node: Node) -> Tensor:
    """Every tap is sampled into a channel of its own, and a pointwise convolution mixes them."""
    groups, shifts = node.integer("group", 1), node.integer("offset_group", 1)
    x, weights, offsets = node.inputs(3)
    refuse_if(x.rank != 4, "only two spatial dimensions are supported")
    windows, _ = sliding.declared_windows(node, sliding.kernel_of(node, weights))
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
    if mask := node.optional(4):
        require(mask.shape == (batch, shifts * taps, *counts), f"the mask is {mask.type}")
        seen *= mask.widened().reshape(*seen.shape[:-1], 1)
    columns = seen.move_axis(-1, 1).reshape(batch, channels * taps, *counts).cast(x.dtype)
    flat = weights.reshape(weights.shape[0], weights.shape[1] * taps, 1, 1)
    return sliding.biased(convolve(columns, flat, [POINT, POINT], groups), node.optional(3))
