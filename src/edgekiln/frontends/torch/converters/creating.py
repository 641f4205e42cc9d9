"""Operators that make tensors, copy them, or say something of them."""

from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import shaping
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node, Operand, axis_of
from edgekiln.symbolic import Dim, Expr


@converts("alias clone detach lift_fresh_copy _to_copy prims.convert_element_type")
def same(node: Node, x: Tensor, *_: object) -> Tensor:
    """The importer gives every result its type."""
    return x


@converts("copy")
def copy(node: Node, x: Tensor, source: Operand, *_: object) -> Tensor:
    return node.full(x.shape, source)


@converts("full")
def full(node: Node, shape: Sequence[Dim], value: Operand, *_: object) -> Tensor:
    return node.full(shape, value)


@converts("full_like")
def full_like(node: Node, x: Tensor, value: Operand, *_: object) -> Tensor:
    return node.full(x.shape, value)


@converts("empty.memory_format empty_strided empty_permuted")
def empty(node: Node, shape: Sequence[Dim], *_: object) -> Tensor:
    return node.full(shape, 0)


@converts("scalar_tensor")
def scalar(node: Node, value: Operand, *_: object) -> Tensor:
    return node.full((), value)


@converts("arange.start_step")
def progression(node: Node, start: Operand, end: Operand, step: Operand, *_: object) -> Tensor:
    bounds = start, end, step
    refuse_if(any(isinstance(x, Tensor) for x in bounds), "its length depends on the data")
    refuse_if(
        node.dtype.is_integer and any(isinstance(x, float) and x % 1 for x in bounds),
        "its integers have fractional bounds, which PyTorch cuts differently for each type",
    )
    wide = DType.f64 if any(isinstance(x, float) for x in bounds) else DType.i64
    return shaping.progression(node.tensor(start, wide), list(map(np.array, bounds)))


@converts("prims.iota")
def iota(node: Node, count: Dim, start: Dim, step: Dim, *_: object) -> Tensor:
    return node.operand(0).counting(count) * node.operand(step) + node.operand(start)


@converts("sym_size.int")
def size(node: Node, x: Tensor, dim: int) -> Dim:
    return x.shape[axis_of(x, dim)]


@converts("sym_numel")
def elements(node: Node, x: Tensor) -> Dim:
    return x.type.size


@converts("_local_scalar_dense")
def item(node: Node, x: Tensor) -> Tensor | Expr | float:
    return x.reshape() if x.data is None else x.data.item()
