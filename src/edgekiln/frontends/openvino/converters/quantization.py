"""Finding the integers in a quantised model, which the format describes in floats.

FakeQuantize becomes a Quantize and a Dequantize, and Convert, Subtract and Multiply a Dequantize.
The passes find the integer layers between those.
"""

from typing import NamedTuple

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.quantizing import dequantized, quantized
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_MOST_LEVELS = 256
_WHOLE = 1e-3
"""How far from a whole step a zero point may lie. Rounding limits to f32 moves it by 1e-4."""


class _Grid(NamedTuple):
    """Evenly spaced numbers, one of which is zero: code `i` stands for `(i - zero) * scale`."""

    scale: Array
    zero: Array

    def operands(self, x: Tensor, dtype: DType, first: int) -> tuple[Tensor, Tensor]:
        """For codes that start at `first`."""
        return x.constant(self.scale), x.constant(np.asarray(self.zero + first, dtype.numpy))


def _grid(low: Tensor, high: Tensor, levels: int) -> _Grid | None:
    if low.data is None or high.data is None or low.is_symbolic or high.is_symbolic:
        return None
    with np.errstate(all="ignore"):
        scale = (high.data.astype(np.float64) - low.data) / (levels - 1)
        zero = np.where(low.data == 0, 0, -low.data / scale)
        is_whole = (abs(zero - np.rint(zero)) <= _WHOLE) & (zero > -0.5) & (zero < levels - 0.5)
    is_usable = is_whole.all() and np.isfinite(scale).all()
    return _Grid(np.asarray(scale, np.float32), np.rint(zero)) if is_usable else None


@converts("FakeQuantize")
def fake_quantize(node: Node) -> Tensor:
    levels, x = node.attributes.integer("levels"), node.floats()
    require(levels >= 2, f"it has {levels} levels")
    low, high, bottom, top = (node.floats(position) for position in range(1, 5))
    y = _in_bytes(x, low, high, bottom, top, levels)
    if y is None:
        y = _codes(x, low, high, levels) / (levels - 1) * (top - bottom) + bottom
    require(y.shape == x.shape, f"its limits do not fit {x.type}")
    return y


def _codes(x: Tensor, low: Tensor, high: Tensor, levels: int) -> Tensor:
    """The number of each element's level, as a float."""
    span = high - low
    codes = ((x - low) / span * (levels - 1)).map("round")
    if (rises := (span > 0).data) is not None and rises.all():
        return codes.clip(0, levels - 1)
    codes = (x > low.map("max", high)).select(x.scalar(levels - 1), codes)
    return (x <= low.map("min", high)).select(x.scalar(0), codes)


def _in_bytes(
    x: Tensor, low: Tensor, high: Tensor, bottom: Tensor, top: Tensor, levels: int
) -> Tensor | None:
    """The result as dequantised bytes, if they can stand for it."""
    if levels > _MOST_LEVELS or x.dtype != DType.f32 or not (after := _grid(bottom, top, levels)):
        return None
    dtype, first = (DType.i8, -(levels // 2)) if after.zero.any() else (DType.u8, 0)
    before = _grid(low, high, levels)
    if x.data is None and before and (before.scale > 0).all():
        codes = quantized(x, *before.operands(x, dtype, first))
        codes = codes.clip(first, first + levels - 1) if levels < _MOST_LEVELS else codes
    else:
        codes = (_codes(x, low, high, levels) + first).cast(dtype)
    return dequantized(codes, *after.operands(x, dtype, first))


def converted(x: Tensor, dtype: DType) -> Tensor:
    """`x` in another type. Bytes that pass through floats stay in sight of the passes."""
    if x.data is None and x.dtype in (DType.i8, DType.u8) and dtype == DType.f32:
        return dequantized(x, x.constant(np.ones((), np.float32)), None)
    if isinstance(x.value.op, ops.Dequantize):
        codes, scale, zero = x.value.operands
        is_plain = np.all(scale.constant == 1) and np.all(zero.constant == 0)
        if is_plain and (codes.dtype, codes.shape) == (dtype, x.shape):
            return Tensor(x.builder, codes, dtype)
    return x.cast(dtype)


def scaled_integers(factor: Node, scale: Tensor) -> Tensor | None:
    """The product as one Dequantize, if `factor` gives narrow integers less any zero point."""
    if scale.dtype != DType.f32 or scale.data is None or scale.is_symbolic:
        return None
    zero: Array | None = np.zeros(())
    if factor.kind == "subtract":
        zero, factor = factor.input(1).data, factor.producer()
    if zero is None or factor.kind != "convert" or factor.dtype("destination_type") != DType.f32:
        return None
    codes = factor.input()
    if not (codes.dtype.is_integer and codes.dtype.size <= 2) or zero.dtype == object:
        return None
    least, most = codes.dtype.limits
    if not ((zero == np.rint(zero)) & (zero >= least) & (zero <= most)).all():
        return None
    return dequantized(codes, scale, codes.constant(zero.astype(codes.dtype.numpy)))
