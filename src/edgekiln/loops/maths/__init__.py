"""Functions of vectors, from arithmetic alone: compiled code has no libm.

Each elementary function takes f32 or f64, and states its relative error for normal results in units
of ε, which is 2**-23 or 2**-52. Denormals count as zero, and NaN passes through.
"""

from edgekiln.loops.maths.exact import (
    absolute,
    divide,
    integer_power,
    maximum,
    minimum,
    remainder,
    shift_left,
    shift_right,
)
from edgekiln.loops.maths.exponential import cubic_sigmoid, erf, exp, log, log1p, power, sigmoid
from edgekiln.loops.maths.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from edgekiln.loops.maths.trigonometric import acos, asin, atan, cos, sin, tan

__all__ = [
    "absolute",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cos",
    "cosh",
    "cubic_sigmoid",
    "divide",
    "erf",
    "exp",
    "integer_power",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "power",
    "remainder",
    "shift_left",
    "shift_right",
    "sigmoid",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
