"""Turns a float graph into one with `Quantize` and `Dequantize` nodes, and explains the losses."""

from edgekiln.quantizer.losses import Coverage, LayerError, Losses, layer_errors
from edgekiln.quantizer.pipeline import LayerChoice, Quantized, quantize_graph
from edgekiln.quantizer.ranges import Range
from edgekiln.quantizer.settings import METHODS, Budget, Progress, Run, Settings

__all__ = [
    "METHODS",
    "Budget",
    "Coverage",
    "LayerChoice",
    "LayerError",
    "Losses",
    "Progress",
    "Quantized",
    "Range",
    "Run",
    "Settings",
    "layer_errors",
    "quantize_graph",
]
