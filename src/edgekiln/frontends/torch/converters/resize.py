"""Resizing, and sampling at given coordinates."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import stretching, warping
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node
from edgekiln.symbolic import Dim, upper

_NEAREST = [
    f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in "123"
]
_SMOOTH = [
    *(f"upsample_{kind}" for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
    *(f"_upsample_{kind}_aa" for kind in ("bilinear2d", "bicubic2d")),
]
RESIZERS = (*_NEAREST, *_SMOOTH)


@converts(*_NEAREST)
def nearest(node: Node, x: Tensor, sizes: Sequence[Dim], *scales: float | None) -> Tensor:
    """Positions are found in single precision, and fall as they do in PyTorch."""
    real = node.tensor(0.5 if "exact" in node.kind else 0, DType.f32)

    def positions(extent: Dim, size: Dim, scale: float | None) -> Tensor:
        step = real.scalar(1 / scale) if scale else real.size(extent) / real.size(size)
        found = ((real.counting(size) + real) * step).map("floor")
        return found.map("min", real.size(extent - 1)).cast(DType.i32)

    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        extent = x.shape[axis]
        if isinstance(times := size // extent, int) and times * extent == size and times:
            longest = positions(upper(extent), upper(size), scale).data
            if np.array_equal(np.asarray(longest), np.arange(upper(size)) // times):
                factors = tuple(times if other == axis else 1 for other in range(x.rank))
                x = apply(ops.Repeat(factors), x) if times > 1 else x
                continue
            refuse_if(times < 3, f"the scale {scale} rounds to a whole one")
        x = x.gather(axis, positions(extent, size, scale))
    return x


@converts(*_SMOOTH)
def interpolate(
    node: Node, x: Tensor, sizes: Sequence[Dim], on_corners: bool, *scales: float | None
) -> Tensor:
    is_blurred = node.kind.endswith("_aa")
    refuse_if(not x.dtype.is_float, f"cannot interpolate {x.dtype.value}")
    refuse_if(is_blurred and on_corners, "antialias with align_corners is not supported")
    stretches = {}
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        stretch = stretching.to_size(x.shape[axis], size)
        if scale and not on_corners:
            refuse_if(size == x.shape[axis] and scale != 1, f"the scale {scale} rounds to 1")
            stretch = stretch._replace(scale=Fraction(scale))
        stretches[axis] = stretch
    method = stretching.Method(
        "cubic" if "cubic" in node.kind else "linear",
        "align_corners" if on_corners else "half_pixel",
        slope=-0.5 if is_blurred else -0.75,
        antialias=is_blurred,
        exclude_outside=is_blurred,
    )
    return stretching.resize(node.operand(x), stretches, method)


@converts("grid_sampler_2d grid_sampler_3d")
def sample_grid(
    node: Node, x: Tensor, grid: Tensor, mode: int, edge: int, on_corners: bool
) -> Tensor:
    modes, edges = ("linear", "nearest", "cubic"), ("zeros", "border", "reflection")
    return warping.sample_grid(x, grid, modes[mode], edges[edge], on_corners=on_corners)
