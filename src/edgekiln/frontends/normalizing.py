"""The statistics that normalisation layers divide by."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.frontends.windows import pad_axis
from edgekiln.ir import require
from edgekiln.symbolic import upper


def inverse_magnitude(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """One over the root of the mean square."""
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    return 1 / ((x * x).mean(axes) + epsilon).map("sqrt")


def standardize(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with mean 0 and variance 1, then the mean and the inverse deviation that it had."""
    wide = x.widened()
    mean = wide.mean(axes)
    centred = wide - mean  # The one-pass formula would cancel when the mean is large.
    inverse = inverse_magnitude(centred, axes, epsilon)
    return (centred * inverse).cast(x.dtype), mean, inverse


def softmax(x: Tensor, axis: int) -> Tensor:
    """Half precision is rounded at each step, as ONNX defines it, unless its sum could overflow."""
    if x.dtype != DType.f16 or upper(x.shape[axis]) > int(np.finfo(np.float16).max):
        return apply(ops.Softmax(axis), x)
    powers = (x - x.reduce("max", [axis])).map("exp")
    return powers / powers.reduce("sum", [axis])


def log_partition(shifted: Tensor, axes: Sequence[int]) -> Tensor:
    """`log(Σ exp(shifted))`, where the greatest element is 0.

    Its term, 1, stays out of the sum, so that a probability near 1 keeps its digits.
    """
    wide = shifted.widened()
    is_top = wide.map("equal", 0)
    lesser = is_top.select(wide.scalar(0), wide.map("exp")).reduce("sum", axes)
    ties = is_top.cast(wide.dtype).reduce("sum", axes) - 1
    return (lesser + ties).map("log1p").cast(shifted.dtype)


def log_softmax(x: Tensor, axes: Sequence[int]) -> Tensor:
    shifted = x.widened() - x.widened().reduce("max", axes)
    return (shifted - log_partition(shifted, axes)).cast(x.dtype)


def batch_norm(
    x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """As one scale and one shift, which passes fold into weights. The operands broadcast."""
    scale = gain / (variance + epsilon).map("sqrt")
    return x * scale + (bias - mean * scale)


def neighbours_squared(x: Tensor, axis: int, size: int) -> Tensor:
    """The sum of the `size` squares around each element. An even size reaches further ahead."""
    extent = x.shape[axis]
    # Neighbours further off than the last element would all be padding.
    below, above = (min(reach, upper(extent)) for reach in ((size - 1) // 2, size // 2))
    squares = pad_axis(x * x, axis, below, above)
    return reduce(
        Tensor.__add__, (squares.slice(axis, i, extent) for i in range(below + 1 + above))
    )
