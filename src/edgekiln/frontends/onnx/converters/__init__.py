"""One converter for each supported ONNX operator. Importing a module here registers its own.

A converter reads its attributes before its inputs. Downstream of a refused node it is stopped at
the first input that is unknown, and by then it has had the chance to refuse what it can.
"""

from edgekiln.frontends.onnx.converters import (
    activations,
    arithmetic,
    attention,
    constants,
    control,
    gathering,
    indexing,
    integer_products,
    microsoft,
    microsoft_attention,
    microsoft_quantized,
    normalization,
    products,
    quantization,
    recurrent,
    reductions,
    resize,
    selecting,
    shapes,
    sliding,
    spectra,
    warping,
)
from edgekiln.frontends.onnx.converters.registry import CONVERTERS, Converter, supported_ops

__all__ = [
    "CONVERTERS",
    "Converter",
    "activations",
    "arithmetic",
    "attention",
    "constants",
    "control",
    "gathering",
    "indexing",
    "integer_products",
    "microsoft",
    "microsoft_attention",
    "microsoft_quantized",
    "normalization",
    "products",
    "quantization",
    "recurrent",
    "reductions",
    "resize",
    "selecting",
    "shapes",
    "sliding",
    "spectra",
    "supported_ops",
    "warping",
]
