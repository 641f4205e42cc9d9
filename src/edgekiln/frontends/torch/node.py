"""One call of an ATen operator, as its converter sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

from edgekiln import ir
from edgekiln.dtypes import MODEL_DTYPES, DType
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.symbolic import Dim, Expr

Scalar: TypeAlias = float | Expr
Operand: TypeAlias = Tensor | Scalar

_DTYPES = {getattr(torch, dtype.value): dtype for dtype in MODEL_DTYPES}


def dtype_of(example: Any) -> DType:
    """Of a tensor, or of the stand-in that tracing left for one, if it is of a kind we take."""
    refuse_if(example.device.type != "cpu", f"a tensor is on the device {example.device}")
    refuse_if(example.layout != torch.strided, f"a tensor's layout is {example.layout}")
    if example.dtype not in _DTYPES:
        raise Unsupported(f"tensors of {example.dtype} are not supported")
    return _DTYPES[example.dtype]


def examples_of(node: Any) -> Sequence[Any]:
    """The stand-ins for a node's results, which have their types, sizes and strides."""
    example = node.meta.get("val")
    return example if isinstance(example, list | tuple) else [example]


@dataclass(frozen=True)
class Node:
    fx: Any
    builder: ir.Builder

    @property
    def kind(self) -> str:
        """Without the overload, as in "add"."""
        return str(self.fx.target.overloadpacket.__name__)

    @property
    def dtype(self) -> DType:
        """That of its first result, which has had PyTorch's rules of promotion applied."""
        return dtype_of(examples_of(self.fx)[0])

    @property
    def common_dtype(self) -> DType:
        """What its first two arguments are promoted to, for a result that does not tell."""
        examples = (x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in self.fx.args[:2])
        # Asking about a symbolic number would pin it to its present value.
        kinds = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
        common = torch.result_type(*(kinds.get(type(x), x) for x in examples))
        refuse_if(common not in _DTYPES, f"tensors of {common} are not supported")
        return _DTYPES[common]

    def wants(self, position: int) -> bool:
        """Whether anything reads one of its several results."""
        return any(user.args[1] == position and user.users for user in self.fx.users)

    def tensor(self, x: Operand, dtype: DType) -> Tensor:
        if isinstance(x, Tensor):
            return x.cast(dtype)
        if isinstance(x, Expr):
            return constant(self.builder, np.zeros((), np.int64)).size(x).cast(dtype)
        return constant(self.builder, np.array(x)).cast(dtype)

    def operand(self, x: Operand) -> Tensor:
        """In the type that the work is done in: the result's, or single precision for a half."""
        return self.tensor(x, DType.f32 if self.dtype == DType.f16 else self.dtype)

    def full(self, shape: Sequence[Dim], x: Operand) -> Tensor:
        return self.tensor(x, self.dtype).broadcast(tuple(shape))


def axis_of(x: Tensor, dim: int) -> int:
    """Tracing has checked it. A scalar passes for a vector in PyTorch, but not here."""
    refuse_if(x.rank == 0, "it takes an axis of a scalar")
    return dim % x.rank


def axes_of(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """None and the empty list both stand for all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted({dim % x.rank for dim in listed}) if x.rank else []
