"""Operators that make a tensor from numbers or from a shape."""

from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import shaping
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.node import Node, representable
from edgekiln.frontends.tensor import Operand, Tensor, constant
from edgekiln.ir import require
from edgekiln.symbolic import Dim, upper

_VALUES = "values", "bool_values", "fp32_values", "fp64_values", "int32_values", "int64_values"


def _filled(node: Node, shape: Sequence[Dim], dtype: DType) -> Tensor:
    text = node.text("str_value", default="")
    if text and not node.has_input("ValueTensor"):  # The float beside it may have lost digits.
        value: Operand = representable(
            int(text) if text.lstrip("-").isdigit() else float(text), dtype
        )
    else:
        value = node.operand(dtype, "ValueTensor", "value")
    if not isinstance(value, Tensor):
        value = node.constant(np.zeros((), dtype.numpy)).scalar(value)
    require(all(upper(dim) >= 0 for dim in shape), f"the shape {list(shape)} is negative")
    return value.broadcast(tuple(shape))


@converts("full", "full_with_tensor", inputs="ValueTensor ShapeTensor")
def full(node: Node) -> Tensor:
    return _filled(node, node.dims("ShapeTensor", "ShapeTensorList", "shape"), node.dtype())


@converts("full_like", inputs="X ValueTensor")
def full_like(node: Node) -> Tensor:
    x = node.input()
    return _filled(node, x.shape, node.dtype(default=x.dtype))


@converts("full_batch_size_like", inputs="Input")
def full_batch_size_like(node: Node) -> Tensor:
    x, shape = node.input("Input"), node.dims("shape")
    shape[node.axis(len(shape), "output_dim_idx")] = x.shape[node.axis(x.rank, "input_dim_idx")]
    return _filled(node, shape, node.dtype())


def listed_values(node: Node, dtype: DType) -> Tensor:
    values = [representable(value, dtype) for value in node.reals(*_VALUES)]
    return node.constant(np.array(values, dtype.numpy).reshape(node.integers("shape")))


@converts("assign_value")
def assign_value(node: Node) -> Tensor:
    node.ignore("X")  # What it overwrites.
    return listed_values(node, node.dtype())


@converts("full_int_array")
def integer_list(node: Node) -> Tensor:
    return node.constant(np.array(node.integers("value"), np.int64)).cast(node.dtype())


@converts("shape", "shape64", inputs="Input")
def shape(node: Node) -> Tensor:
    x = node.input("input" if node.has_input("input") else "Input")
    dtype = DType.i32 if node.kind == "shape" else DType.i64
    return constant(x.builder, np.array(x.shape, object), dtype)


@converts("numel", inputs="Input")
def size(node: Node) -> Tensor:
    x = node.input("Input")
    return constant(x.builder, np.array(x.type.size, object), DType.i64)


@converts("arange", inputs="Start End Step")
def progression(node: Node) -> Tensor:
    first = node.input("Start")
    dtype = node.dtype(default=first.dtype)
    bounds = [np.array(node.numbers(slot)) for slot in ("Start", "End", "Step")]
    return shaping.progression(first, bounds).cast(dtype)


@converts("linspace", inputs="Start Stop Num")
def evenly_spaced(node: Node) -> Tensor:
    start, stop = (node.input(slot).reshape().cast(DType.f64) for slot in ("Start", "Stop"))
    count = node.dim("Num")
    step = (stop - start) / start.size(count - 1).map("max", 1)
    return (start.counting(count) * step + start).cast(node.dtype())


@converts("eye", inputs="num_rows num_columns")
def eye(node: Node) -> Tensor:
    rows, columns = node.dim("num_rows"), node.dim("num_columns", default=-1)
    zero = node.constant(np.zeros((), np.int32))
    down, across = zero.counting(rows), zero.counting(rows if columns == -1 else columns)
    return down.along(0, 2).map("equal", across).cast(node.dtype())
