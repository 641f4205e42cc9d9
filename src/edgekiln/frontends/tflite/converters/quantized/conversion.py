"""Operators that give numbers another coding."""

from functools import partial

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import integers
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.quantized.coding import (
    ACTIVATIONS,
    Coding,
    rounded,
)
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node, resolve_axis

_JUST_UNDER_HALF = 0.5 - 2**-25
"""Adding a whole half would round the greatest f32 below it up to one."""


@converts_quantized("QUANTIZE")
def quantize(node: Node) -> Tensor:
    x, dtypes = node.input(), (*ACTIVATIONS, DType.i32)
    if x.dtype == DType.f32:
        return _from_floats(x, Coding.of(node.operator.outputs[0]))
    source, target = (Coding.of(info, dtypes) for info in (node.info(0), node.operator.outputs[0]))
    offset, (least, most) = target.zero - source.zero, target.dtype.limits
    fits = all(least <= end + offset <= most for end in x.dtype.limits)
    if fits and source.scale == target.scale:
        return integers.recoded(x, target.dtype, offset)
    steps = source.steps(x, DType.i64 if x.dtype == DType.i32 and source.zero else DType.i32)
    return target.requantized(steps, source.scale / target.scale)


def _from_floats(x: Tensor, target: Coding) -> Tensor:
    """Ties go away from zero, where the core's `Quantize` takes them to even."""
    # By way of f64, the quotient is the same even if a pass multiplies by the reciprocal.
    steps = (x.cast(DType.f64) / target.scale).cast(DType.f32)
    nudge = (steps < 0).select(steps.scalar(-_JUST_UNDER_HALF), _JUST_UNDER_HALF)
    return target.stored((steps + nudge).cast(DType.i32))


@converts_quantized("CONCATENATION")
def concatenation(node: Node) -> Tensor:
    settings, target = node.options(options.Concatenation), Coding.of(node.operator.outputs[0])
    refuse_if(settings.activation, "a fused activation is not supported for quantised data")
    axis, parts = resolve_axis(settings.axis, node.input().rank), []
    for index, x in enumerate(node.inputs()):
        source = Coding.of(node.info(index), [target.dtype])
        refuse_if(source != target and x.dtype == DType.i16, "int16 inputs must share one scale")
        parts.append(
            x if source == target else integers.tabulated(partial(_rescaled, source, target), x)
        )
    return concat(parts, axis)


def _rescaled(source: Coding, target: Coding, codes: Tensor) -> Tensor:
    assert codes.data is not None
    with np.errstate(all="ignore"):
        ratio = np.float32(source.scale) * (1 / np.float32(target.scale))
        steps = rounded(codes.data.astype(np.float32) * ratio + -source.zero * ratio)
    return codes.constant(steps + target.zero).cast(target.dtype)
