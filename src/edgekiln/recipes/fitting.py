"""Resizing an image whose size only the run knows.

The graph works out its own taps, so one compile serves every size. For a fixed size they fold into
constants.
"""

from collections.abc import Callable, Sequence
from math import ceil, floor
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.frontends.closure import Closure, scan, seen_from
from edgekiln.frontends.tensor import Tensor
from edgekiln.recipes.recipe import Resize
from edgekiln.symbolic import upper


class Placement(NamedTuple):
    """Along one axis, the image is scaled, and the model sees a window on the result."""

    extent: Tensor
    scaled: Tensor
    start: Tensor
    """Of the window. It is negative where a border comes first."""
    size: int

    @property
    def step(self) -> Tensor:
        return self.extent / self.scaled

    def source(self, coordinates: Tensor) -> Tensor:
        """From the model's coordinates to the image's. A pixel spans from `i` to `i + 1`."""
        return (coordinates + self.start) * self.step


def place(resize: Resize, extents: Sequence[Tensor], sizes: Sequence[int]) -> list[Placement]:
    """For the rows and the columns, whose `extents` in the image are i64 scalars.

    Sizes and offsets round as in torchvision's centre crop and in YOLOX's letterbox.
    """
    fraction = resize.crop_fraction if resize.mode == "crop" else 1
    targets = [floor(size / fraction) for size in sizes]
    placements = []
    for axis, other in (0, 1), (1, 0):
        extent, size = extents[axis], sizes[axis]
        scaled = extent.scalar(targets[axis])
        if resize.mode != "stretch":
            in_proportion = (extent * targets[other] / extents[other]).map("max", 1)
            scaled = scaled.map("max" if resize.mode == "crop" else "min", in_proportion)
        extent, scaled = extent.cast(DType.f32), scaled.cast(DType.f32)
        start = ((scaled - size) * 0.5).map("round" if resize.mode == "crop" else "ceil")
        is_flush = resize.mode == "letterbox" and resize.align == "top_left"
        placements.append(Placement(extent, scaled, start.scalar(0) if is_flush else start, size))
    return placements


def fitted(image: Tensor, resize: Resize, placements: Sequence[Placement]) -> Tensor:
    """From u8[H, W, C] to u8[C, h, w]."""
    (height, width, depth), (rows, columns) = image.shape, placements
    # A letterbox rounds a thin side down, which can all but double the step along it.
    longest_step = 2 * max(upper(height), upper(width)) / min(rows.size, columns.size)
    # Both passes blend whole rows, since only those fill vectors.
    x = _blended(image.reshape(height, width * depth), resize, rows, longest_step)
    x = x.reshape(rows.size, width, depth).transpose(1, 2, 0).map("copy")
    x = _blended(x.reshape(width, depth * rows.size), resize, columns, longest_step)
    x = x.reshape(columns.size, depth, rows.size).transpose(1, 2, 0)
    if resize.mode != "letterbox":
        return x
    return (_is_covered(rows).along(1, 3) & _is_covered(columns)).select(x, resize.fill)


def _is_covered(axis: Placement) -> Tensor:
    positions = axis.start.counting(axis.size) + axis.start
    return (positions >= 0) & (positions < axis.scaled)


def _blended(x: Tensor, resize: Resize, axis: Placement, longest_step: float) -> Tensor:
    """A matrix of bytes with its rows resampled, one at a time so that no photo is ever floats."""

    def blend(taps: Sequence[Tensor], body: Closure | None) -> list[Tensor]:
        positions, weights = taps
        terms = seen_from(body, x).gather(0, positions).cast(DType.f32) * weights.along(0, 2)
        return [(terms.reduce("sum", [0]) + 0.5).cast(DType.u8).squeeze([0])]

    (result,) = scan(blend, [], _taps(resize, axis, longest_step))
    return result


def _taps(resize: Resize, axis: Placement, longest_step: float) -> tuple[Tensor, Tensor]:
    """Positions and weights, both `[size, taps]`. Shrinking widens the filter, as in Pillow."""
    radius, weight = _FILTERS[resize.filter]
    blur = axis.step.map("max", 1) if resize.antialias else axis.step.scalar(1)
    count = (blur * (2 * radius)).map("ceil").cast(DType.i32)
    if count.data is None:
        offsets = blur.counting(ceil(2 * radius * max(longest_step, 1))).trimmed(0, count)
    else:
        offsets = blur.counting(count.data.item())
    centres = axis.source(blur.counting(axis.size) + 0.5).clip(0, axis.extent).along(0, 2) - 0.5
    positions = (centres - blur * radius).map("floor") + 1 + offsets
    inside = positions.clip(0, axis.extent - 1)
    distances = abs(positions - centres) / blur
    weights = (positions.map("equal", inside) & (distances < radius)).select(weight(distances), 0)
    return inside.cast(DType.i32), weights / weights.reduce("sum", [1])


def _cubic(d: Tensor) -> Tensor:
    """Catmull-Rom."""
    return (d < 1).select((d * 1.5 - 2.5) * d * d + 1, ((d * -0.5 + 2.5) * d - 4) * d + 2)


_FILTERS: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "bilinear": (1, lambda d: -d + 1),
    "bicubic": (2, _cubic),
}
