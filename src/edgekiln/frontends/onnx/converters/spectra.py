"""Fourier transforms, as products with their matrices.

The sums are in double precision, since a direct sum loses more bits than a fast transform does.
"""

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.products import matmul
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_LONGEST = 2048
"""The matrix grows as the square of the length."""


def _matrix(length: int, count: int, *, inverse: bool, one_sided: bool) -> Array:
    """What each part of `count` complex inputs adds: `[count, 2, outputs, parts]`."""
    require(length >= 1, f"the transform's length is {length}")
    refuse_if(length > _LONGEST, f"transforms of over {_LONGEST} points are not supported")
    impulses = np.eye(count, min(count, length))[:, None] * np.array([[1], [1j]])
    if inverse:
        return np.fft.irfft(impulses, length)[..., None]
    responses = np.fft.fft(impulses, length)[..., : length // 2 + 1 if one_sided else length]
    return np.stack([responses.real, responses.imag], -1)


def _transform(x: Tensor, length: int, *, inverse: bool = False, one_sided: bool) -> Tensor:
    """Along the last axis but one. The last holds the real part, and maybe the imaginary one."""
    *outer, extent, parts = x.shape
    count = min(fixed(extent, "the transformed axis"), length)
    matrix = _matrix(length, count, inverse=inverse, one_sided=one_sided)[:, :parts]
    rows = x.slice(len(outer), 0, count).reshape(*outer, count * parts).cast(DType.f64)
    y = matmul(rows, x.constant(matrix).reshape(count * parts, matrix.shape[2] * matrix.shape[3]))
    return y.reshape(*outer, *matrix.shape[2:]).cast(x.dtype)


def _signal(node: Node) -> Tensor:
    x = node.input()
    is_signal = x.dtype.is_float and x.rank >= 2 and x.shape[-1] in (1, 2)
    require(is_signal, f"{x.type} is not a real or a complex signal")
    return x


def _count(node: Node, position: int, what: str, default: int) -> int:
    return fixed(node.dim(position, what), f"its {what}") if node.has_input(position) else default


@converts("DFT")
def fourier_transform(node: Node) -> Tensor:
    inverse, one_sided = node.flag("inverse"), node.flag("onesided")
    refuse_if(inverse and not one_sided, "the two-sided inverse is not supported")
    axis = node.integer("axis", 1) if node.opset < 20 else _count(node, 2, "axis", -2)
    x = _signal(node)
    axis = resolve_axis(axis, x.rank)
    require(axis < x.rank - 1, "the last axis holds the parts of a number")
    extent = fixed(x.shape[axis], "the transformed axis")
    length = _count(node, 1, "length", 2 * (extent - 1) if inverse else extent)
    y = _transform(x.move_axis(axis, -2), length, inverse=inverse, one_sided=one_sided)
    return y.move_axis(-2, axis)


@converts("STFT")
def short_time_transform(node: Node) -> Tensor:
    one_sided, x, window = node.flag("onesided", True), _signal(node), node.optional(2)
    require(x.rank == 3 and (window is None or window.rank == 1), "its operands differ in rank")
    step = fixed(node.dim(1, "frame step"), "its frame step")
    if node.has_input(3):
        length = fixed(node.dim(3, "frame length"), "its frame length")
    else:
        length = fixed(window.shape[0] if window else x.shape[1], "its frame length")
    require(min(step, length) >= 1, f"it takes frames of {length} samples in steps of {step}")
    offsets = node.constant(np.zeros((), np.int32)).counting(length)
    starts = offsets.counting((x.shape[1] - length) // step + 1).along(0, 2) * step
    frames = x.gather(1, (starts + offsets).as_positions(x.shape[1]))
    frames = frames * window.along(0, 2) if window else frames
    return _transform(frames, length, one_sided=one_sided)
