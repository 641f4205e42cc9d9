"""Rounding a layer's weights and bias to integers."""

from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.ranges import Range

_MOST = 127
_MOST_BIAS = 2**29  # This leaves room in an i32 for the sum, and for correcting the bias.
_LEAST_SCALE = 2.0**-60


@dataclass(frozen=True)
class Weights:
    """Shaped as `Layer.matrix` and `Layer.bias` are."""

    matrix: Array
    scales: Array
    bias: Array
    """In units of the input's scale times the weights'."""


def round_weights(layer: Layer, input: Range) -> Weights:
    scales = np.maximum(
        abs(layer.matrix).max((2, 3)) / _MOST, abs(layer.bias) / input.scale / _MOST_BIAS
    )
    scales = np.maximum(scales, _LEAST_SCALE).astype(np.float32)
    matrix = np.rint(layer.matrix / scales[..., None, None]).astype(np.int8)
    return Weights(matrix, scales, np.rint(layer.bias / (scales * input.scale)).astype(np.int32))
