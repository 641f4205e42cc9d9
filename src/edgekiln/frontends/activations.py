"""Activation functions of floats, as formulas that fuse into the kernel before them."""

import math

from edgekiln.frontends.tensor import Operand, Tensor
from edgekiln.ir import require


def leaky_ramp(x: Tensor, alpha: float) -> Tensor:
    return x.map("max", x * alpha) if 0 < alpha <= 1 else (x < 0).select(x * alpha, x)


def exponential_unit(x: Tensor, exponent: Tensor, alpha: Operand) -> Tensor:
    return (x < 0).select((exponent.map("exp") - 1) * alpha, x)


def smooth_ramp(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, arranged so that the exponential cannot overflow."""
    return x.map("max", 0) + (-abs(x)).map("exp").map("log1p")


def gaussian_unit(x: Tensor, *, approximate: bool) -> Tensor:
    wide = x.widened()  # The gate cancels against 1.
    if approximate:
        gate = ((wide + wide * wide * wide * 0.044715) * math.sqrt(2 / math.pi)).map("tanh")
    else:
        gate = (wide * math.sqrt(0.5)).map("erf")
    return (wide * 0.5 * (gate + 1)).cast(x.dtype)


def parametric_ramp(x: Tensor, slope: Tensor) -> Tensor:
    y = (x < 0).select(x * slope, x)
    require(y.shape == x.shape, f"the slope {slope.type} does not fit {x.type}")
    return y


def hard_sigmoid(x: Tensor, slope: Operand = 1 / 6, offset: Operand = 0.5) -> Tensor:
    return (x * slope + offset).clip(0, 1)


def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x)


def swish(x: Tensor, beta: float = 1.0) -> Tensor:
    return x * (x if beta == 1 else x * beta).map("sigmoid")


def mish(x: Tensor) -> Tensor:
    return x * smooth_ramp(x).map("tanh")


def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)
