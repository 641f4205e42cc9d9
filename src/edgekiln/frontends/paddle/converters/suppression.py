"""Non-maximum suppression of `[images, n, 4]` boxes with `[images, classes, n]` scores."""

from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import control, selection
from edgekiln.frontends.addressing import gather_elements, scatter_elements, scatter_rows
from edgekiln.frontends.closure import Closure, scan, seen_from
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require
from edgekiln.symbolic import Dim, minimum, product, upper

MOST_CANDIDATES = 4096
"""Of one class in Matrix NMS, which compares every pair of them."""


def _operands(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes, their scores, and which of those make candidates."""
    refuse_if(node.has_input("RoisNum"), "boxes for each class are not supported")
    boxes, scores = node.floats("BBoxes", rank=3), node.floats("Scores", rank=3)
    fits = boxes.shape == (scores.shape[0], scores.shape[2], 4)
    require(fits, f"the boxes {boxes.type} do not fit the scores {scores.type}")
    is_background = scores.positions(1).map("equal", node.integer("background_label"))
    return boxes, scores, (scores > node.real("score_threshold")) & ~is_background


def _pixel(node: Node) -> int:
    """A box in pixels includes those at its far corner."""
    return 0 if node.flag("normalized", default=True) else 1


def _covered(node: Node, boxes: Tensor) -> Tensor:
    return boxes + boxes.constant(np.array([0, 0, 1, 1], boxes.dtype.numpy) * _pixel(node))


def _at_most(node: Node, name: str, extent: Dim) -> Dim:
    limit = node.integer(name)
    return extent if limit < 0 else minimum(extent, limit)


@converts(
    *("multiclass_nms", "multiclass_nms2", "multiclass_nms3"),
    inputs="BBoxes Scores RoisNum",
    outputs="Out Index NmsRoisNum",
)
def greedy(node: Node) -> Results:
    """An image's boxes come in the order of their classes."""
    refuse_if(node.real("nms_eta", default=1) < 1, "an nms_eta under 1 is not supported")
    boxes, scores, eligible = _operands(node)
    most = _at_most(node, "nms_top_k", scores.shape[2])
    if most != scores.shape[2]:
        eligible = _among_the_best(scores, eligible, most)
    kept = node.constant(np.array(upper(_at_most(node, "keep_top_k", most))))
    overlap = scores.scalar(node.real("nms_threshold"))
    chosen = selection.suppress(_covered(node, boxes), scores, eligible, overlap, kept)
    numbers = chosen.map("max", 0)
    survivors = (chosen >= 0).select(gather_elements(scores, 2, numbers), -np.inf)
    best = _best(node, survivors)
    best, _ = selection.top_k(best, 1, best.shape[1], largest=False)
    return _listed(boxes, survivors, numbers, best)


def _among_the_best(scores: Tensor, eligible: Tensor, most: Dim) -> Tensor:
    """Ranking all scores is slow, and a class seldom has so many candidates that it matters."""

    def unchanged(_: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        return [seen_from(closure, eligible)]

    def ranked(_: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        order = selection.sort_order(seen_from(closure, scores), 2, most, descending=True)
        own = seen_from(closure, eligible)
        marks = gather_elements(own, 2, order)
        return [scatter_elements(own.full(own.shape, False), 2, order, marks, "replace")]

    counts = eligible.cast(DType.i32).reduce("sum", [2]).reduce("max", [0, 1])
    return control.branch(counts > counts.size(most), ranked, unchanged)[0]


@converts("matrix_nms", inputs="BBoxes Scores", outputs="Out Index RoisNum")
def soft(node: Node) -> Results:
    """Scores decay by how much better boxes overlap. An image's boxes come best first."""
    boxes, scores, eligible = _operands(node)
    images, classes, length = scores.shape
    wanted = _at_most(node, "nms_top_k", length)
    most = minimum(wanted, MOST_CANDIDATES)
    counts = eligible.cast(DType.i32).reduce("sum", [2])
    if most != wanted:
        counts = counts.checked(
            counts <= MOST_CANDIDATES, f"a class has over {MOST_CANDIDATES} candidates"
        )
    best, numbers = selection.top_k(scores, 2, most)
    corners = _covered(node, boxes).reshape(images * length, 4)
    corners = corners.gather(0, numbers + numbers.positions(0) * numbers.size(length))

    def one_class(rows: Sequence[Tensor], _: Closure | None) -> list[Tensor]:
        own, count = rows
        decays = _decays(node, own.trimmed(0, count))
        return [scatter_rows(own.full((most,), 0), 1, decays.positions(0), decays, "replace")]

    counts = counts.map("min", counts.size(most))
    rows = [x.reshape(images * classes, *x.shape[2:]) for x in (corners, counts)]
    decayed = best * scan(one_class, [], rows)[0].reshape(*best.shape)
    is_kept = (best.positions(2) < counts) & (decayed > node.real("post_threshold"))
    survivors = is_kept.select(decayed, -np.inf)
    return _listed(boxes, survivors, numbers, _best(node, survivors))


def _decays(node: Node, boxes: Tensor) -> Tensor:
    """What each score is multiplied by, for boxes that come best first."""
    count = boxes.shape[0]
    columns = [boxes.slice(1, i, 1) for i in range(4)]
    down, across = columns, [x.reshape(1, count) for x in columns]
    sides = [
        (down[i + 2].map("min", across[i + 2]) - down[i].map("max", across[i])).map("max", 0)
        for i in (0, 1)
    ]
    areas = [(x[2] - x[0]) * (x[3] - x[1]) for x in (down, across)]
    shared = sides[0] * sides[1]
    is_better = shared.positions(1) < shared.positions(0)
    # Boxes that lie less than a pixel apart do not overlap, although their pixels would.
    touch = (shared > 0) & (sides[0].map("min", sides[1]) >= _pixel(node))
    overlaps = (is_better & touch).select(shared / (areas[0] + areas[1] - shared), 0)
    worst = overlaps.reduce("max", [1]).reshape(1, count)
    if node.flag("use_gaussian"):
        decays = ((worst * worst - overlaps * overlaps) * node.real("gaussian_sigma")).map("exp")
    else:
        decays = (-overlaps + 1) / (-worst + 1)
    return (is_better & (decays < 1)).select(decays, 1).reduce("min", [1]).reshape(count)


def _best(node: Node, scores: Tensor) -> Tensor:
    """For each image, the places of its best scores among those of all classes."""
    flat = scores.reshape(scores.shape[0], product(scores.shape[1:]))
    return selection.sort_order(
        flat, 1, _at_most(node, "keep_top_k", flat.shape[1]), descending=True
    )


def _listed(boxes: Tensor, scores: Tensor, numbers: Tensor, places: Tensor) -> Results:
    """Rows of a class, a score and a box; their boxes' numbers; and how many each image has.

    `numbers` says whose each of `scores` is. A score of -inf is no box's.
    """
    images, classes, depth = scores.shape
    places = places + places.positions(0) * places.size(classes * depth)
    flat = scores.reshape(scores.type.size)
    is_found = flat.gather(0, places) > -np.inf
    size = places.type.size
    found = selection.compress(places.reshape(size), 0, is_found.reshape(size))
    image, label, _ = selection.coordinates(found, scores.shape)
    index = image * image.size(boxes.shape[1]) + numbers.reshape(flat.shape[0]).gather(0, found)
    leading = [x.along(0, 2) for x in (label.cast(scores.dtype), flat.gather(0, found))]
    rows = concat([*leading, boxes.reshape(images * boxes.shape[1], 4).gather(0, index)], 1)
    return [rows, index.along(0, 2), is_found.cast(DType.i32).reduce("sum", [1]).reshape(images)]
