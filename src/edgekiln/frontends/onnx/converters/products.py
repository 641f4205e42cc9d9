"""Matrix products."""

from edgekiln import ops
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.ir import require


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    refuse_if(not left.dtype.is_float, "integer matrix products are not supported")
    return apply(ops.MatMul(), *aligned([left, right]))


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


@converts("MatMul")
def matmul(node: Node) -> Tensor:
    """A vector is a row on the left and a column on the right, and the result lacks that axis."""
    left, right = node.inputs(2)
    require(left.rank and right.rank, "it does not take scalars")
    y = _multiply(left, right.along(0, 2))
    return y.squeeze([y.rank - 2] * (left.rank == 1) + [y.rank - 1] * (right.rank == 1))


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    alpha, beta = node.real("alpha", 1.0), node.real("beta", 1.0)
    orders = [(1, 0) if node.integer(name, 0) else (0, 1) for name in ("transA", "transB")]
    left, right = node.inputs(2)
    require(left.rank == right.rank == 2, f"it takes matrices, not {left.type} and {right.type}")
    y = _scaled(_multiply(left.transpose(*orders[0]), right.transpose(*orders[1])), alpha)
    bias = node.optional(2)
    if bias is None or beta == 0:
        return y
    total = y + _scaled(bias, beta)
    require(total.shape == y.shape, f"the bias {bias.type} does not fit {y.type}")
    return total
