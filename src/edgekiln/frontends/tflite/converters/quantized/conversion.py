"""Operators that give numbers another coding."""

from functools import partial

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import integers
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.quantized.coding import (
    ACTIVATIONS,
    Coding,
    rounded,
)
from edgekiln.frontends.tflite.converters.registry import converts_quantized
from edgekiln.frontends.tflite.node import Node


@converts_quantized("QUANTIZE")
def quantize(node: Node) -> Tensor:
    x, dtypes = node.input(), (*ACTIVATIONS, DType.i32)
    if x.dtype == DType.f32:
        target = Coding.of(node.operator.outputs[0])
        # By way of f64, the quotient is the same even if a pass multiplies by the reciprocal.
        return target.nearest((x.cast(DType.f64) / target.scale).cast(DType.f32))
    source, target = (Coding.of(info, dtypes) for info in (node.info(0), node.operator.outputs[0]))
    offset, (least, most) = target.zero - source.zero, target.dtype.limits
    fits = all(least <= end + offset <= most for end in x.dtype.limits)
    if fits and source.scale == target.scale:
        return integers.recoded(x, target.dtype, offset)
    steps = source.steps(x, DType.i64 if x.dtype == DType.i32 and source.zero else DType.i32)
    return target.requantized(steps, source.scale / target.scale)


@converts_quantized("CONCATENATION")
def concatenation(node: Node) -> Tensor:
    settings, target = node.options(options.Concatenation), Coding.of(node.operator.outputs[0])
    refuse_if(settings.activation, "a fused activation is not supported for quantised data")
    axis, parts = resolve_axis(settings.axis, node.input().rank), []
    for index, x in enumerate(node.inputs()):
        source = Coding.of(node.info(index), [target.dtype])
        is_copied = source == target or x.dtype == DType.i16  # As both references do.
        parts.append(x if is_copied else integers.tabulated(partial(_rescaled, source, target), x))
    return concat(parts, axis)


def _rescaled(source: Coding, target: Coding, codes: Tensor) -> Tensor:
    assert codes.data is not None
    with np.errstate(all="ignore"):
        ratio = np.float32(source.scale) * (1 / np.float32(target.scale))
        steps = rounded(codes.data.astype(np.float32) * ratio + -source.zero * ratio)
    return codes.constant(steps + target.zero).cast(target.dtype)
