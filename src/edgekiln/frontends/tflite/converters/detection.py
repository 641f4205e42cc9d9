"""The last step of detectors: decoding boxes, and keeping the best that do not overlap."""

import math
from dataclasses import MISSING, dataclass, fields
from typing import Any

from edgekiln.dtypes import DType
from edgekiln.frontends import selection
from edgekiln.frontends.addressing import gather_elements
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.flatbuffer import flex_map
from edgekiln.frontends.tflite.node import Node, dequantized
from edgekiln.ir import require
from edgekiln.symbolic import minimum, upper

_MOST_DETECTIONS = 1 << 20


@dataclass(frozen=True)
class _Settings:
    num_classes: int
    max_detections: int
    max_classes_per_detection: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    detections_per_class: int = 100
    use_regular_nms: int = False

    @property
    def rows(self) -> int:
        return self.max_detections * self.max_classes_per_detection


def _settings(node: Node) -> _Settings:
    given = flex_map(node.operator.custom_options.tobytes())
    values: dict[str, Any] = {}
    for field in fields(_Settings):
        value = given.pop(field.name, field.default)
        if value is None or value is MISSING or not math.isfinite(value):
            raise ValueError(f"its option {field.name!r} is missing or is not a number")
        values[field.name] = int(value) if field.type is int else float(value)
    for name in given:  # Those with an underscore are notes to the converter.
        refuse_if(not name.startswith("_"), f"its option {name!r} is not supported")
    s = _Settings(**values)
    counts = s.num_classes, s.max_detections, s.max_classes_per_detection, s.detections_per_class
    require(min(counts) >= 1 and s.rows <= _MOST_DETECTIONS, "its counts are out of range")
    require(0 < s.nms_iou_threshold <= 1, "its overlap threshold is out of range")
    return s


@converts("TFLite_Detection_PostProcess", custom=True, weights=[0, 1, 2])
def detection_post_process(node: Node) -> list[Tensor]:
    """Gives boxes, classes, scores and their count. Rows beyond the count are zero."""
    settings = _settings(node)
    codes, scores, anchors = (dequantized(node.input(i), node.info(i)) for i in range(3))
    fits = (
        {codes.dtype, scores.dtype, anchors.dtype} == {DType.f32}
        and (codes.rank, scores.rank, anchors.shape[1:]) == (3, 3, (4,))
        and codes.shape[:2] == scores.shape[:2] == (1, anchors.shape[0])
        and anchors.shape[0] != 0
        and (background := scores.shape[2] - settings.num_classes) in (0, 1)
    )
    require(fits, f"{codes.type}, {scores.type} and {anchors.type} do not fit together")
    boxes = _decoded(codes.squeeze([0]), anchors, settings)
    scores = scores.squeeze([0]).slice(1, background, settings.num_classes)
    choose = _best_of_each_class if settings.use_regular_nms else _best_of_all_classes
    *columns, count = choose(boxes, scores, settings)

    def laid_out(column: Tensor) -> Tensor:
        """From `[detections, classes of each, ...]` to rows."""
        column = (column.positions(0) < count).select(column.cast(DType.f32), 0)
        found, each, *rest = map(upper, column.shape)
        per_detection = 1 if settings.use_regular_nms else settings.max_classes_per_detection
        column = column.pad([0] * column.rank, [0, per_detection - each, *[0] * len(rest)])
        column = column.reshape(1, found * per_detection, *rest)
        spare = settings.rows - found * per_detection
        return column.pad([0] * column.rank, [0, spare, *[0] * len(rest)])

    return [*map(laid_out, columns), count.cast(DType.f32)]


def _decoded(codes: Tensor, anchors: Tensor, settings: _Settings) -> Tensor:
    """From offsets against anchors, both (y, x, height, width), to (top, left, bottom, right)."""
    centres, halves = [], []
    for axis, (shift_scale, size_scale) in enumerate(
        [(settings.y_scale, settings.h_scale), (settings.x_scale, settings.w_scale)]
    ):
        centre, size = anchors.slice(1, axis, 1), anchors.slice(1, 2 + axis, 1)
        centres.append(codes.slice(1, axis, 1) / shift_scale * size + centre)
        halves.append((codes.slice(1, 2 + axis, 1) / size_scale).map("exp") * 0.5 * size)
    centre, half = concat(centres, 1), concat(halves, 1)
    return concat([centre - half, centre + half], 1)


def _survivors(boxes: Tensor, scores: Tensor, most: int, settings: _Settings) -> Tensor:
    """For each row of `scores`, the boxes that are kept from best to worst, and then -1."""
    return selection.suppress(
        boxes.with_rank(3),
        scores.with_rank(3),
        scores.with_rank(3) >= settings.nms_score_threshold,
        boxes.scalar(settings.nms_iou_threshold),
        boxes.scalar(most),
    ).squeeze([0])


def _counted(survivors: Tensor) -> Tensor:
    return (survivors >= 0).cast(DType.i32).reduce("sum", range(survivors.rank)).reshape(1)


def _best_of_all_classes(boxes: Tensor, scores: Tensor, settings: _Settings) -> list[Tensor]:
    """Each box competes once, with the score of its best class."""
    best = scores.reduce("max", [1]).transpose(1, 0)
    survivors = _survivors(boxes, best, settings.max_detections, settings).squeeze([0])
    chosen, (places,) = survivors.map("max", 0), survivors.shape
    each = min(settings.max_classes_per_detection, settings.num_classes)
    top_scores, classes = selection.top_k(scores.gather(0, chosen), 1, each)
    corners = boxes.gather(0, chosen).reshape(places, 1, 4)
    return [corners.broadcast((places, each, 4)), classes, top_scores, _counted(survivors)]


def _best_of_each_class(boxes: Tensor, scores: Tensor, settings: _Settings) -> list[Tensor]:
    """Boxes compete within each class, and then the survivors of all classes by score."""
    scores = scores.transpose(1, 0)
    survivors = _survivors(boxes, scores, settings.detections_per_class, settings)
    chosen, (classes, places) = survivors.map("max", 0), survivors.shape
    contest = (survivors >= 0).select(gather_elements(scores, 1, chosen), -math.inf)
    most = minimum(settings.max_detections, classes * places)
    top_scores, winners = selection.top_k(contest.reshape(classes * places), 0, most)
    winners = winners.reshape(most, 1)
    return [
        boxes.gather(0, chosen.reshape(classes * places).gather(0, winners)),
        winners / winners.size(places),
        top_scores.reshape(most, 1),
        _counted(survivors).map("min", settings.max_detections),
    ]


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(node: Node) -> list[Tensor]:
    """Gives positions, in V5 their scores, and their count. Those beyond the count are zero."""
    boxes, scores, most = node.floats(rank=2), node.floats(1, rank=1), node.integer(2, "count")
    overlap, least_score = node.floats(3).reshape(), node.floats(4).reshape()
    require(boxes.shape == (*scores.shape, 4), f"{boxes.type} and {scores.type} do not fit")
    require(0 <= most <= _MOST_DETECTIONS, "its count is out of range")
    refuse_if(scores.shape == (0,), "it has no boxes")
    if has_scores := node.kind.endswith("V5"):
        softness = node.floats(5).data
        refuse_if(softness is None or softness.any(), "soft suppression is not supported")
    # Here an overlap that equals the threshold suppresses too.
    just_under = (overlap > 0).select(overlap * (1 - 2**-24), -1)
    rows = scores.with_rank(3)
    survivors = selection.suppress(
        boxes.with_rank(3), rows, rows > least_score, just_under, boxes.scalar(most)
    ).squeeze([0, 1])
    survivors = concat([survivors, survivors.full((most - survivors.shape[0],), -1)], 0)
    chosen = survivors.map("max", 0)
    their_scores = [(survivors >= 0).select(scores.gather(0, chosen), 0)] if has_scores else []
    return [chosen, *their_scores, _counted(survivors).reshape()]
