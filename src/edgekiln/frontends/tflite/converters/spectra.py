"""Fourier transforms, as products with their matrices. Complex tensors come as their two parts."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends.products import matmul
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require

_LONGEST = 2048
"""The matrix grows as the square of the length."""


def _matrix(x: Tensor, length: int, inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
    """The real and the imaginary part of what each input adds to each output."""
    responses = np.fft.fft(np.eye(inputs), length)[:, :outputs]
    return x.constant(responses.real).cast(x.dtype), x.constant(responses.imag).cast(x.dtype)


@converts("RFFT2D")
def real_fourier_transform(node: Node) -> list[Tensor]:
    """Over the last two axes, which are cut or padded with zeros to the given lengths."""
    x, lengths = node.floats(), node.integers(1, "lengths")
    require(x.rank >= len(lengths) == 2 and min(lengths) >= 1, f"{lengths} do not fit {x.type}")
    refuse_if(max(lengths) > _LONGEST, f"transforms of over {_LONGEST} points are not supported")
    height, width = lengths
    rows, columns = map(min, lengths, (fixed(dim, "a transformed axis") for dim in x.shape[-2:]))
    # A direct sum loses more bits than a fast transform, and logarithms of quiet bins show it.
    x = x.slice(x.rank - 2, 0, rows).slice(x.rank - 1, 0, columns).cast(DType.f64)
    real, imaginary = (matmul(x, part) for part in _matrix(x, width, columns, width // 2 + 1))
    if (rows, height) != (1, 1):
        cosines, sines = (part.transpose(1, 0) for part in _matrix(x, height, rows, height))
        real, imaginary = (
            matmul(cosines, real) - matmul(sines, imaginary),
            matmul(cosines, imaginary) + matmul(sines, real),
        )
    return [real.cast(DType.f32), imaginary.cast(DType.f32)]


@converts("REAL", "IMAG", "COMPLEX_ABS")
def from_complex(node: Node) -> Tensor:
    real, imaginary = node.floats(), node.floats(1)
    if node.kind == "COMPLEX_ABS":
        return (real * real + imaginary * imaginary).map("sqrt")
    return real if node.kind == "REAL" else imaginary
