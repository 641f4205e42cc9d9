"""Decoding a detector's boxes."""

import math

import numpy as np

from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require


def _corners(centres: Tensor, sizes: Tensor) -> list[Tensor]:
    return [centres - sizes * 0.5, centres + sizes * 0.5]


@converts("yolo_box", inputs="X ImgSize", outputs="Boxes Scores")
def yolo_box(node: Node) -> Results:
    x, classes = node.floats(rank=4), node.integer("class_num")
    anchors = x.constant(np.array(node.reals("anchors"), x.dtype.numpy).reshape(1, -1, 1, 1, 2))
    (batch, channels, height, width), count = x.shape, anchors.shape[1]
    overlaps = count if node.flag("iou_aware") else 0  # Their channels come first.
    cells = x.slice(1, overlaps, channels - overlaps)
    cells = cells.reshape(batch, count, 5 + classes, height, width).move_axis(2, -1)
    confidence = cells.slice(4, 4, 1).map("sigmoid")
    if overlaps:
        share = node.real("iou_aware_factor")
        overlap = x.slice(1, 0, overlaps).along(0, 5).map("sigmoid")
        confidence = confidence.map("pow", 1 - share) * overlap.map("pow", share)

    # Each of these has x and y along its last axis.
    picture = node.input("ImgSize").reshape(batch, 1, 1, 1, 2).flipped(4).cast(x.dtype)
    grid = concat([x.size(width).reshape(1), x.size(height).reshape(1)], 0)
    places = [cells.positions(axis).broadcast((1, 1, height, width, 1)) for axis in (3, 2)]
    spread = node.real("scale_x_y", default=1)
    offsets = cells.slice(4, 0, 2).map("sigmoid") * spread - (spread - 1) / 2
    centres = (offsets + concat(places, 4).cast(x.dtype)) * picture / grid
    sizes = (
        cells.slice(4, 2, 2).map("exp") * anchors * picture / (grid * node.real("downsample_ratio"))
    )
    low, high = _corners(centres, sizes)
    if node.flag("clip_bbox", default=True):
        low, high = low.map("max", 0), high.map("min", picture - 1)
    results = concat([low, high], 4), cells.slice(4, 5, classes).map("sigmoid") * confidence
    is_kept = confidence >= node.real("conf_thresh")
    return [
        is_kept.select(y, 0).reshape(batch, count * height * width, y.shape[4]) for y in results
    ]


@converts("prior_box", inputs="Input Image", outputs="Boxes Variances")
def prior_box(node: Node) -> Results:
    x, image = node.floats("Input", rank=4), node.floats("Image", rank=4)
    picture = concat([x.size(extent).reshape(1) for extent in image.shape[:1:-1]], 0)
    shape = (*x.shape[2:], 1, 1)
    steps = node.real("step_w", default=0), node.real("step_h", default=0)
    centres = []
    for axis, step in zip((3, 2), steps, strict=True):
        stride = step if all(steps) else x.size(image.shape[axis]) / x.size(x.shape[axis])
        along = (x.counting(x.shape[axis]) + node.real("offset")) * stride
        centres.append(along.along(axis - 2, 4).broadcast(shape))
    sizes = x.constant(np.array(_prior_sizes(node), x.dtype.numpy).reshape(-1, 2))
    boxes = concat([corner / picture for corner in _corners(concat(centres, 3), sizes)], 3)
    variances = x.constant(np.array(node.reals("variances"), x.dtype.numpy))
    return [boxes.clip(0, 1) if node.flag("clip") else boxes, variances.broadcast(boxes.shape)]


def _prior_sizes(node: Node) -> list[tuple[float, float]]:
    """The width and height of each of a cell's boxes."""
    ratios = [1.0]
    for ratio in node.reals("aspect_ratios"):
        require(0 < ratio < math.inf, f"an aspect ratio is {ratio}")
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if node.flag("flip") else [ratio]
    sizes, largest = [], node.reals("max_sizes")
    for i, side in enumerate(node.reals("min_sizes")):
        own = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            between = math.sqrt(side * largest[i])
            own.insert(
                1 if node.flag("min_max_aspect_ratios_order") else len(own), (between, between)
            )
        sizes += own
    return sizes


@converts("box_coder", inputs="PriorBox PriorBoxVar TargetBox", outputs="OutputBox")
def box_coder(node: Node) -> Tensor:
    node.choice("code_type", ["decode_center_size"])
    priors, deltas = node.floats("PriorBox", rank=2), node.floats("TargetBox", rank=3)
    variances = node.optional("PriorBoxVar")
    if variances is None:
        variances = deltas.constant(np.array([node.reals("variance") or [1]], deltas.dtype.numpy))
    if node.integer("axis", default=0):  # The priors go along the first axis, and not the second.
        priors, variances = (y.reshape(y.shape[0], 1, y.shape[1]) for y in (priors, variances))
    last, pixel = priors.rank - 1, 0 if node.flag("box_normalized", default=True) else 1
    origins = priors.slice(last, 0, 2)
    extents, deltas = priors.slice(last, 2, 2) - origins + pixel, deltas * variances
    centres = deltas.slice(2, 0, 2) * extents + (origins + extents * 0.5)
    low, high = _corners(centres, deltas.slice(2, 2, 2).map("exp") * extents)
    return concat([low, high - pixel], 2)
