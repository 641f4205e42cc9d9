"""The statistics that normalisation layers divide by."""

from collections.abc import Sequence

from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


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
