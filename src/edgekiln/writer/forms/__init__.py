"""The ONNX form of each core op, within the element types for which runtimes have kernels."""

from edgekiln.writer.forms import (
    control,
    elementwise,
    fixed_point,
    movement,
    products,
    quantized,
    reductions,
    resizing,
    sequential,
)

__all__ = [
    "control",
    "elementwise",
    "fixed_point",
    "movement",
    "products",
    "quantized",
    "reductions",
    "resizing",
    "sequential",
]
