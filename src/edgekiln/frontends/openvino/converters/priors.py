"""The anchor boxes of SSD detectors, which depend only on sizes and so are constants."""

import math
from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends import limits
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import TensorType, require


def _sizes(node: Node) -> tuple[Array, Array]:
    """The width and height of the map, and of the image."""
    cells, image = (np.array(node.integers(i, "sizes")[::-1]) for i in range(2))
    fits = cells.shape == image.shape == (2,) and min(*cells, *image) >= 1
    require(fits, "it takes the height and width of a map and of an image")
    return cells, image


def _priors(
    node: Node, shapes: Sequence[tuple[float, float]], steps: Array, offset: float
) -> Tensor:
    """A row of the corners of each shape at each cell, and a row of their variances."""
    cells, image = _sizes(node)
    limits.check_tensor(TensorType(DType.f64, (*cells.tolist(), len(shapes), 8)))
    grid = np.stack(np.meshgrid(*map(np.arange, cells)), -1)[:, :, None]
    centres, reach = (grid + offset) * steps, np.reshape(shapes, (-1, 2)) / 2
    corners = np.concatenate([(centres - reach) / image, (centres + reach) / image], -1)
    corners = corners.clip(0, 1) if node.attributes.flag("clip", False) else corners
    variances = np.broadcast_to(node.attributes.reals("variance", ()) or [0.1], corners.shape)
    return node.constant(np.stack([corners, variances]).reshape(2, -1).astype(np.float32))


@converts("PriorBoxClustered")
def clustered_priors(node: Node) -> Tensor:
    given, (cells, image) = node.attributes, _sizes(node)
    steps = np.array([given.real(f"step_{x}", 0.0) or given.real("step", 0.0) for x in "wh"])
    shapes = list(zip(given.reals("width"), given.reals("height"), strict=True))
    return _priors(node, shapes, steps if steps.any() else image / cells, given.real("offset"))


@converts("PriorBox")
def priors(node: Node) -> Tensor:
    given, (cells, image) = node.attributes, _sizes(node)
    is_dense = any(given.reals(name, ()) for name in ("density", "fixed_size", "fixed_ratio"))
    is_caffes = given.flag("scale_all_sizes", True) and not is_dense
    refuse_if(not is_caffes, "only sizes that all take every aspect ratio are supported")
    smallest, largest, ratios = given.reals("min_size"), given.reals("max_size", ()), _ratios(node)
    shapes: list[tuple[float, float]] = []
    for place, side in enumerate(smallest):
        squares = [(math.sqrt(side * other),) * 2 for other in largest[place : place + 1]]
        oblongs = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        squares_first = given.flag("min_max_aspect_ratios_order", True)
        shapes += [(side, side), *(squares + oblongs if squares_first else oblongs + squares)]
    if step := given.real("step", 0.0):
        return _priors(node, shapes, np.array(step), given.real("offset"))
    return _priors(node, shapes, image / cells, 0.5)


def _ratios(node: Node) -> list[float]:
    """Each aspect ratio but 1, once."""
    ratios = [1.0]
    for ratio in node.attributes.reals("aspect_ratio", ()):
        require(ratio > 0, f"it has the aspect ratio {ratio}")
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if node.attributes.flag("flip", False) else [ratio]
    return ratios[1:]
