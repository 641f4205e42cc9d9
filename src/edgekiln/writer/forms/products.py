"""Convolutions and matrix products, with their bias inside where ONNX has a place for it."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Node, Shape, Value
from edgekiln.ops import Conv, Map, MatMul, Recode, Sliding, Transpose
from edgekiln.ops.bounds import bounds_of
from edgekiln.writer.draft import Wire
from edgekiln.writer.forms.quantized import is_stored, parameter
from edgekiln.writer.scope import Scope, writes


def geometry(op: Sliding) -> dict[str, Any]:
    dilations = {} if op.dilations == (1, 1) else {"dilations": op.dilations}
    return {
        "kernel_shape": op.size,
        "strides": op.strides,
        "pads": op.before + op.after,
    } | dilations


@writes(Conv)
def convolution(s: Scope, op: Conv, node: Node, *bias: Wire) -> Wire:
    x, weights = node.inputs
    attributes = geometry(op) | {"group": op.groups}
    if x.dtype.is_integer:
        return _exactly(s, "ConvInteger", x, weights, weights.shape, attributes)
    return s[x].op("Conv", parameter(s, weights, weights.shape), *bias, **attributes)


@writes(MatMul)
def product(s: Scope, op: MatMul, node: Node, *bias: Wire) -> Wire:
    left, right = node.inputs
    is_one_matrix = all(dim == 1 for dim in right.shape[:-2]) and is_stored(right)
    shape = right.shape[-2:] if is_one_matrix else right.shape
    if left.dtype.is_integer:
        return _exactly(s, "MatMulInteger", left, right, shape, {})
    if not bias:
        return s[left].op("MatMul", parameter(s, right, shape))
    if right.op == Transpose((1, 0)):
        return s[left].op("Gemm", s[right.operands[0]], *bias, transB=1)
    return s[left].op("Gemm", parameter(s, right, shape), *bias)


@writes(Map, first=True)
def with_bias(s: Scope, op: Map, node: Node) -> Wire | None:
    if op != Map("add") or not node.result.dtype.is_float:
        return None
    for sums, bias in node.inputs, node.inputs[::-1]:
        form: Callable[..., Wire] = convolution if isinstance(sums.op, Conv) else product
        takes_bias = isinstance(sums.op, Conv) or (sums.op == MatMul() and sums.type.rank == 2)
        if not (sums.producer and takes_bias and s.used_once(sums) and is_stored(bias)):
            continue
        channels = sums.shape[1]
        if bias.shape[1] == bias.type.size == channels:
            listed = parameter(s, bias, (channels,))
        elif bias.type.size == 1 and bias.constant is not None and isinstance(channels, int):
            listed = s.draft.constant(np.full(channels, bias.constant.item()), bias.dtype)
        else:
            continue
        s.draft.origin = next(iter(sums.producer.origins), s.draft.origin)
        return form(s, sums.op, sums.producer, listed)
    return None


class _Digit(NamedTuple):
    """The part `(codes - zero) * worth` of an integer tensor."""

    codes: Wire
    zero: int
    worth: int = 1


def _exactly(
    s: Scope, kind: str, left: Value, right: Value, shape: Shape, attributes: dict[str, Any]
) -> Wire:
    """Both sides go as u8, since some CPUs' kernels saturate on products of u8 and i8."""
    terms = []
    lefts, rights = _digits(s, left, left.shape), _digits(s, right, shape)
    for x in lefts:
        for y in rights:
            inputs = x.codes, y.codes, x.codes.like(x.zero), y.codes.like(y.zero)
            terms.append(
                s.draft.add(kind, inputs, [DType.i32], **attributes)[0] * (x.worth * y.worth)
            )
    return reduce(Wire.__add__, terms)


def _digits(s: Scope, value: Value, shape: Shape) -> list[_Digit]:
    """One digit if the values span a byte, and otherwise two."""
    match value.op:
        case Recode(offset=offset) if value.operands[0].dtype == DType.u8 and -256 < offset <= 0:
            return [_Digit(s.reshaped(value.operands[0], shape), -offset)]
    known, x = bounds_of(value).overall(0), s.reshaped(value, shape).cast(DType.i32)
    if known.most - known.least <= 255:
        return [_Digit(_as_bytes(x, -known.least), -known.least)]
    zero = -(known.least >> 8)
    if x.data is not None:
        low, high = x.like(x.data & 255), x.like(x.data >> 8)
    else:
        low = x.op("Mod", 256)
        high = (x - low) / 256
    return [_Digit(_as_bytes(low, 0), 0), _Digit(_as_bytes(high, zero), zero, 256)]


def _as_bytes(x: Wire, zero: int) -> Wire:
    return (x + zero if x.data is None else x.like(x.data + zero)).cast(DType.u8)
