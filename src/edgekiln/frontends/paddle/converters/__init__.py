"""One converter for each operator, in either format. Importing a module registers its own."""

from edgekiln.frontends.paddle.converters import (  # noqa: F401
    activations,
    arithmetic,
    boxes,
    constants,
    control,
    indexing,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    resize,
    shapes,
    slicing,
    sliding,
    suppression,
)
from edgekiln.frontends.paddle.converters.registry import CONVERTERS, supported_ops

__all__ = ["CONVERTERS", "supported_ops"]
