"""Resizing and warping."""

import math
from collections.abc import Sequence

import numpy as np

from edgekiln.frontends import stretching, warping
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.stretching import Method, Stretch
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import Dim

_MODES = {
    "nearest_interp": "nearest",
    "linear_interp": "linear",
    "bilinear_interp": "linear",
    "trilinear_interp": "linear",
    "bicubic_interp": "cubic",
}


@converts(*_MODES, inputs="X OutSize SizeTensor Scale")
def interpolate(node: Node) -> Tensor:
    x = node.channels_first(node.input())
    stretches = dict(enumerate(_stretches(node, x.shape[2:]), 2))
    method = _method(node)
    if all(stretch.size == stretch.extent for stretch in stretches.values()):
        return node.input()  # Paddle copies it, even if the scales are not 1.
    if method[:2] == ("cubic", "pytorch_half_pixel"):  # Paddle then samples outside the map.
        is_shrunk = any(stretch.size == 1 != stretch.extent for stretch in stretches.values())
        refuse_if(is_shrunk, "bicubic resizing to a single cell needs align_corners")
    return node.in_own_layout(stretching.resize(x, stretches, method))


def _method(node: Node) -> Method:
    mode = _MODES[node.kind]
    if node.flag("align_corners"):
        return Method(mode, "align_corners", "round_prefer_ceil")
    if mode == "nearest" or (mode == "linear" and node.integer("align_mode", default=1) == 1):
        return Method(mode, "asymmetric", "floor")
    return Method(mode, "pytorch_half_pixel")


def _stretches(node: Node, extents: Sequence[Dim]) -> list[Stretch]:
    require(1 <= len(extents) <= 3, "it resizes one to three axes")
    sizes, scales = node.dims("SizeTensor", "OutSize"), node.reals("Scale", "scale")
    if not sizes and min(scales, default=0) > 0:
        require(max(scales) < math.inf, "a scale is infinite")
        scales = scales * len(extents) if len(scales) == 1 else scales
        pairs = zip(extents, scales, strict=True)
        stretches = [stretching.by_scale(extent, float(np.float32(x))) for extent, x in pairs]
        if node.is_pir or node.operator.spelling.endswith("_v2"):
            return stretches
        sizes = [stretch.size for stretch in stretches]  # The first version forgets the scale.
    sizes = sizes or [node.dim(f"out_{axis}") for axis in "dhw"[-len(extents) :]]
    require(len(sizes) == len(extents), f"the size {sizes} does not fit {list(extents)}")
    return list(map(stretching.to_size, extents, sizes))


@converts("grid_sample", inputs="X Grid", outputs="Output")
def grid_sample(node: Node) -> Tensor:
    mode = node.choice("mode", ["bilinear", "nearest"]).removeprefix("bi")
    edge = node.choice("padding_mode", ["zeros", "border", "reflection"])
    on_corners = node.flag("align_corners", default=True)
    return warping.sample_grid(
        node.floats(), node.floats("Grid"), mode, edge, on_corners=on_corners
    )
