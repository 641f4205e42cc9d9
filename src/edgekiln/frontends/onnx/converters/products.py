"""Matrix products."""

from edgekiln import ops
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.ir import require


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    """A vector is a row on the left and a column on the right, and the result lacks that axis."""
    require(left.rank and right.rank, "it does not take scalars")
    refuse_if(not left.dtype.is_float, "integer matrix products are not supported")
    y = apply(ops.MatMul(), *aligned([left, right.along(0, 2)]))
    return y.squeeze([y.rank - 2] * (left.rank == 1) + [y.rank - 1] * (right.rank == 1))


def _transposed(x: Tensor) -> Tensor:
    return x.transpose(*range(x.rank - 2), x.rank - 1, x.rank - 2) if x.rank >= 2 else x


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


@converts("MatMul")
def matmul(node: Node) -> Tensor:
    return _multiply(*node.inputs(2))


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    alpha, beta = node.real("alpha", 1.0), node.real("beta", 1.0)
    flips = node.integer("transA", 0), node.integer("transB", 0)
    pairs = zip(node.inputs(2), flips, strict=True)
    left, right = (_transposed(x) if flip else x for x, flip in pairs)
    fits = right.rank == 2 and (left.rank == 2 or node.opset >= 29)
    require(fits, f"it takes matrices, not {left.type} and {right.type}")
    y = _scaled(_multiply(left, right), alpha)
    bias = node.optional(2)
    if bias is None or beta == 0:
        return y
    total = y + _scaled(bias, beta)
    require(total.shape == y.shape, f"the bias {bias.type} does not fit {y.type}")
    return total
