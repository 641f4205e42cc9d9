"""One converter for each operator. Importing a module registers those that it holds."""

from edgekiln.frontends.tflite.converters import (  # noqa: F401
    activations,
    arithmetic,
    control,
    detection,
    indexing,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    shapes,
    slicing,
    sliding,
    spectra,
)
from edgekiln.frontends.tflite.converters.registry import (
    find_converter,
    is_convertible,
    quantized_ops,
    supported_ops,
)

__all__ = ["find_converter", "is_convertible", "quantized_ops", "supported_ops"]
