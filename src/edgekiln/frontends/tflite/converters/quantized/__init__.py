"""Operators on quantised data, as integer core ops.

Signed types give the bits of tflite-micro's reference kernels. Where those lack an operator or a
type, as they lack uint8, LiteRT's reference kernels decide. Where a reference would overflow, the
result is what it would give with wider integers.
"""

from edgekiln.frontends.tflite.converters.quantized import (  # noqa: F401
    activations,
    arithmetic,
    conversion,
    layers,
    pooling,
    recurrent,
    resize,
    sigmoids,
    softmax,
)
