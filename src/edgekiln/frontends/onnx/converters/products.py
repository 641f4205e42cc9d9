"""Matrix products."""

from edgekiln.frontends import products
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


def _scaled(x: Tensor, factor: float) -> Tensor:
    refuse_if(x.dtype.is_integer and factor % 1, f"integers cannot be scaled by {factor}")
    return x if factor == 1 else x * factor


@converts("MatMul")
def matmul(node: Node) -> Tensor:
    return products.matmul(*node.inputs(2))


@converts("Einsum")
def einsum(node: Node) -> Tensor:
    return products.einsum(node.text("equation"), node.inputs())


@converts("Gemm")
def general_product(node: Node) -> Tensor:
    return gemm(node, batched=node.opset >= 29)


def gemm(node: Node, *, batched: bool = False) -> Tensor:
    alpha, beta = node.real("alpha", 1.0), node.real("beta", 1.0)
    flips = node.integer("transA", 0), node.integer("transB", 0)
    pairs = zip(node.inputs(2), flips, strict=True)
    left, right = (products.transposed(x) if flip else x for x, flip in pairs)
    fits = right.rank == 2 and (left.rank == 2 or batched)
    require(fits, f"it takes matrices, not {left.type} and {right.type}")
    y = _scaled(products.matmul(left, right), alpha)
    bias = node.optional(2)
    if bias is None or beta == 0:
        return y
    total = y + _scaled(bias, beta)
    require(total.shape == y.shape, f"the bias {bias.type} does not fit {y.type}")
    return total
