"""Matrix products."""

from edgekiln.frontends import products
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.converters.shapes import as_matrix
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.tensor import Tensor


@converts("matmul", "bmm", inputs="X Y")
def matmul(node: Node) -> Tensor:
    x, y, alpha = node.input(), node.input("Y"), node.real("alpha", default=1)
    x = products.transposed(x) if node.flag("transpose_X", "trans_x", "transpose_x") else x
    y = products.transposed(y) if node.flag("transpose_Y", "trans_y", "transpose_y") else y
    z = products.matmul(x, y)
    return z if alpha == 1 else z * alpha


@converts("mul", inputs="X Y")
def flattening_product(node: Node) -> Tensor:
    x, y = node.input(), node.input("Y")
    outer, inner = (node.integer(f"{side}_num_col_dims", default=1) for side in "xy")
    z = products.matmul(as_matrix(x, outer), as_matrix(y, inner))
    return z.reshape(*x.shape[:outer], *y.shape[inner:])


@converts("einsum", inputs="Operands")
def einsum(node: Node) -> Tensor:
    return products.einsum(node.text("equation"), node.inputs("Operands"))
