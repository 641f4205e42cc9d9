"""Ops that interpolate at coordinates which are themselves data."""

from edgekiln.frontends import regions, warping
from edgekiln.frontends.onnx.converters import sliding
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor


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
    x, boxes, images = node.inputs(3)
    corners = boxes.widened() * scale - 0.5 * is_centred
    kind = "mean" if averages else "max of taps"
    return regions.align(x, corners, images, bins, ratio, kind, may_be_thin=is_centred)


@converts("DeformConv")
def deformable_convolution(node: Node) -> Tensor:
    groups, shifts = node.integer("group", 1), node.integer("offset_group", 1)
    x, weights, offsets = node.inputs(3)
    refuse_if(x.rank != 4, "only two spatial dimensions are supported")
    windows, _ = sliding.declared_windows(node, sliding.kernel_of(node, weights))
    y = regions.convolve_deformably(x, weights, offsets, node.optional(4), windows, groups, shifts)
    return sliding.biased(y, node.optional(3))
