"""What a quantised tensor's integers stand for, and the ways to and from them."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends import integers
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import storage
from edgekiln.frontends.tflite.converters.activations import UNBOUNDED, Range
from edgekiln.frontends.tflite.node import Node, zero_point
from edgekiln.frontends.tflite.parsing import TensorInfo
from edgekiln.ir import InvalidGraph, require

BYTES = DType.i8, DType.u8
ACTIVATIONS = *BYTES, DType.i16


@dataclass(frozen=True)
class Coding:
    """`real = scale * (stored - zero)`. The difference is called a number of steps."""

    dtype: DType
    scale: float
    zero: int = 0

    @staticmethod
    def of(info: TensorInfo, dtypes: Collection[DType] = ACTIVATIONS) -> "Coding":
        dtype = storage.dtype_of(info)
        refuse_if(dtype not in dtypes, f"it is not supported for {dtype.value} in {info.name!r}")
        zero = zero_point(info)
        return Coding(dtype, scales_of(info).item(), zero)

    def steps(self, x: Tensor, dtype: DType = DType.i32) -> Tensor:
        return integers.recoded(x, dtype, -self.zero)

    def limits(self, within: Range = UNBOUNDED) -> tuple[int, int]:
        """The stored numbers that are nearest to two real ones."""
        ends = rounded(single(np.divide(within, self.scale))) + self.zero
        least, most = np.clip(ends, *self.dtype.limits)
        return int(least), int(most)

    def stored(self, steps: Tensor, within: Range = UNBOUNDED) -> Tensor:
        least, most = self.limits(within)
        held = steps.clip(least - self.zero, most - self.zero)
        return integers.recoded(held, self.dtype, self.zero)

    def nearest(self, steps: Tensor, within: Range = UNBOUNDED) -> Tensor:
        """Of floats. Ties go away from zero, where the core's `Quantize` takes them to even."""
        # Adding a whole half would round the greatest float below it up to one.
        half = np.nextafter(np.array(0.5, steps.dtype.numpy), 0, dtype=steps.dtype.numpy).item()
        nudge = (steps < 0).select(steps.scalar(-half), half)
        return self.stored((steps + nudge).cast(DType.i32), within)

    def requantized(
        self,
        x: Tensor,
        scale: npt.ArrayLike,
        within: Range = UNBOUNDED,
        rounding: ops.Rounding = "twice",
    ) -> Tensor:
        """What is stored for `x * scale` steps."""
        return integers.requantized(x, scale, rounding, self.dtype, self.zero, self.limits(within))


def operand(
    node: Node, index: int = 0, dtypes: Collection[DType] = ACTIVATIONS, *, rank: int | None = None
) -> tuple[Tensor, Coding]:
    x, coding = node.input(index), Coding.of(node.info(index), dtypes)
    require(rank in (None, x.rank), f"its input {x.type} must have {rank} axes")
    return x, _symmetric_if_wide(coding)


def result(node: Node, like: Coding) -> Coding:
    """Of an operator that keeps its operand's type."""
    return _symmetric_if_wide(Coding.of(node.operator.outputs[0], [like.dtype]))


def _symmetric_if_wide(coding: Coding) -> Coding:
    require(coding.dtype != DType.i16 or coding.zero == 0, "int16 must have a zero point of 0")
    return coding


def require_coding(actual: Coding, scale: float, zero: int) -> None:
    """For a result whose coding the format fixes. Some converters are a little off in the scale."""
    fits = actual.zero == zero and math.isclose(actual.scale, scale, rel_tol=1e-3)
    require(fits, f"its result must have the scale 1/{1 / scale:g} and the zero point {zero}")


def scales_of(info: TensorInfo) -> Array:
    if info.quantization is None:
        raise InvalidGraph(f"{info.name!r} has no scale")
    scales = np.array(info.quantization.scales)
    is_sound = np.isfinite(scales).all() and (scales >= 0).all()
    require(is_sound, f"a scale of {info.name!r} is negative or not finite")
    return scales


def single(x: npt.ArrayLike) -> Array:
    """Rounded to single precision, for the steps of a scale's formula that a reference so takes."""
    with np.errstate(over="ignore"):
        return np.asarray(x, np.float32).astype(np.float64)


def rounded(x: Array) -> Array:
    """With ties away from zero, as in C. Exact for an f32."""
    return np.asarray(np.trunc(x.astype(np.float64) + np.copysign(0.5, x)), x.dtype)
