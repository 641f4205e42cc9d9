"""One converter for each operation. Importing a module registers those that it holds."""

from edgekiln.frontends.openvino.converters import (  # noqa: F401
    activations,
    arithmetic,
    control,
    detection,
    gathering,
    normalization,
    priors,
    products,
    quantization,
    recurrent,
    reductions,
    resize,
    shapes,
    slicing,
    sliding,
)
from edgekiln.frontends.openvino.converters.registry import (
    NEWEST_OPSET,
    find_converter,
    supported_ops,
)

__all__ = ["NEWEST_OPSET", "find_converter", "supported_ops"]
