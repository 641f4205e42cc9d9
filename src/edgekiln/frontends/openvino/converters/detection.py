"""The last steps of detectors: decoding boxes, and keeping the best that do not overlap."""

import math

import numpy as np

from edgekiln import ops
from edgekiln.frontends import addressing, normalizing, padding, selection
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply_many, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim, minimum, product, upper

_CODES = ["caffe.priorboxparameter.corner", "caffe.priorboxparameter.center_size"]


@converts("NonMaxSuppression", since=5)
def non_max_suppression(node: Node) -> list[Tensor]:
    """Rows of an image, a class and a box; the same with the score for the box; and their count."""
    given, boxes, scores = node.attributes, node.floats(), node.floats(1)
    fits = scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4)
    require(fits, f"the boxes {boxes.type} do not fit the scores {scores.type}")
    refuse_if(node.has_input(5) and node.real(5, "sigma"), "soft suppression is not supported")
    if given.choice("box_encoding", ["corner", "center"], "corner") == "center":
        boxes = _around(boxes.slice(2, 0, 2), boxes.slice(2, 2, 2))
    most, overlap, least = ((node.optional(i) or scores.scalar(0)).reshape() for i in (2, 3, 4))
    # Here an overlap that equals the threshold suppresses too.
    just_under = (overlap > 0).select(overlap * (1 - 2**-24), -1)
    rows = selection.listed_boxes(
        selection.suppress(boxes, scores, scores > least, just_under, most)
    )
    kept = addressing.gather_nd(scores, rows)
    if given.flag("sort_result_descending", True):
        kept, order = selection.top_k(kept, 0, kept.shape[0])
        rows = rows.gather(0, order)
    scored = concat([rows.slice(1, 0, 2).cast(kept.dtype), kept.along(0, 2)], 1)
    dtype = node.dtype("output_type", "i64")
    return [rows.cast(dtype), scored, rows.size(rows.shape[0]).reshape(1).cast(dtype)]


def _around(centres: Tensor, sizes: Tensor) -> Tensor:
    return concat([centres - sizes * 0.5, centres + sizes * 0.5], 2)


@converts("DetectionOutput")
def detection_output(node: Node) -> Tensor:
    """Rows of an image, a class, a score and four corners. A -1 follows the last."""
    given = node.attributes
    is_usual = given.flag("share_location", True) and given.flag("normalized", False)
    refuse_if(not is_usual, "only normalised boxes that all classes share are supported")
    is_other = node.has_input(3) or given.flag("decrease_label_id", False)
    refuse_if(is_other, "only Caffe's form, with three inputs, is supported")
    boxes = _decoded(node)
    images, count, _ = boxes.shape
    scores = node.floats(1)
    scores = scores.reshape(images, count, scores.shape[-1] // count).transpose(0, 2, 1)
    classes, candidates = scores.shape[1], given.integer("top_k", -1)
    most = given.integers("keep_top_k")[0]
    each = most if most > 0 else classes * (candidates if candidates > 0 else count)
    overlap, limit = boxes.scalar(given.real("nms_threshold")), node.constant(np.array(upper(each)))
    survivors = selection.suppress(boxes, scores, _eligible(node, scores), overlap, limit)

    places = survivors.shape[2]
    chosen = survivors.map("max", 0)
    contest = (survivors >= 0).select(addressing.gather_elements(scores, 2, chosen), -math.inf)
    contest, chosen = (x.reshape(images, classes * places) for x in (contest, chosen))
    found = minimum(each, classes * places)
    _, winners = selection.top_k(contest, 1, found)
    winners, _ = selection.top_k(winners, 1, found, largest=False)  # By class, and then by score.
    best, chosen = (addressing.gather_elements(x, 1, winners) for x in (contest, chosen))
    corners = addressing.gather_nd(boxes, chosen.along(0, 3), 1)
    corners = corners.clip(0, 1) if given.flag("clip_after_nms", False) else corners
    labels = winners.positions(0).broadcast(winners.shape), winners / winners.size(places), best
    rows = concat([*(x.cast(boxes.dtype).along(0, 3) for x in labels), corners], 2)
    return _packed(rows.reshape(images * found, 7), best > -math.inf, images * each).with_rank(4)


def _decoded(node: Node) -> Tensor:
    """The corners of each box, as `[images, boxes, 4]`."""
    given, codes, table = node.attributes, node.floats(), node.floats(2)
    require(codes.rank == 2 and table.rank == 3, f"{codes.type} does not fit {table.type}")
    count = table.shape[2] // 4
    require(count != 0, "it has no priors")
    codes = codes.reshape(codes.shape[0], count, 4)
    priors = table.slice(1, 0, 1).reshape(table.shape[0], count, 4)
    if not given.flag("variance_encoded_in_target", False):
        codes *= table.slice(1, 1, 1).reshape(*priors.shape)
    if given.choice("code_type", _CODES, _CODES[0]) == _CODES[0]:
        boxes = priors + codes
    else:
        low, high = priors.slice(2, 0, 2), priors.slice(2, 2, 2)
        centres = codes.slice(2, 0, 2) * (high - low) + (low + high) * 0.5
        boxes = _around(centres, codes.slice(2, 2, 2).map("exp") * (high - low))
    return boxes.clip(0, 1) if given.flag("clip_before_nms", False) else boxes


def _eligible(node: Node, scores: Tensor) -> Tensor:
    """Those above the threshold and among their class's best, but for the background's."""
    given = node.attributes
    is_object = ~scores.positions(1).map("equal", given.integer("background_label_id", 0))
    eligible = (scores > given.real("confidence_threshold", 0.0)) & is_object
    count = given.integer("top_k", -1)
    if count < 0 or count >= upper(scores.shape[2]):
        return eligible
    best = selection.sort_order(scores, 2, minimum(count, scores.shape[2]), descending=True)
    none, marks = eligible.full(scores.shape, False), eligible.full(best.shape, True)
    return eligible & addressing.scatter_elements(none, 2, best, marks, "replace")


def _packed(rows: Tensor, is_real: Tensor, length: Dim) -> Tensor:
    """The real rows first, then one that starts with -1, and zeros up to `length`."""
    positions, count = selection.packed_positions(is_real.reshape(rows.shape[0]))
    rows = padding.padded(rows.gather(0, positions), [0, 0], [length - rows.shape[0], 0])
    is_mark = rows.positions(0).map("equal", count) & (rows.positions(1) < 1)
    return (rows.positions(0) < count).select(rows, is_mark.select(rows.scalar(-1), 0))


@converts("RegionYolo")
def yolo_region(node: Node) -> Tensor:
    """Each anchor has its centre, its size, its objectness and its classes as channels."""
    given, x = node.attributes, node.floats()
    coordinates, classes = given.integer("coords"), given.integer("classes")
    has_softmax = given.flag("do_softmax", True)
    anchors = given.integer("num") if has_softmax else len(given.integers("mask"))
    require(x.rank == 4 and min(coordinates - 1, classes) >= 1, f"it cannot take {x.type}")
    fields = x.reshape(x.shape[0], anchors, coordinates + 1 + classes, *x.shape[2:])
    centre, size, is_object, kinds = apply_many(
        ops.Split(2, (2, coordinates - 2, 1, classes)), fields
    )
    kinds = normalizing.softmax(kinds, 2) if has_softmax else kinds.map("sigmoid")
    y = concat([centre.map("sigmoid"), size, is_object.map("sigmoid"), kinds], 2)
    if not has_softmax:
        return y.reshape(*x.shape)
    first, last = (resolve_axis(given.integer(name), 4) for name in ("axis", "end_axis"))
    return y.reshape(*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :])
