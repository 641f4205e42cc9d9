"""Matrix products."""

from edgekiln import ops
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import activated
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require


def dense(rows: Tensor, weights: Tensor) -> Tensor:
    """`[rows, inputs]` through `[outputs, inputs]` weights."""
    return apply(ops.MatMul(), rows, weights.transpose(1, 0))


def biased(y: Tensor, node: Node, index: int) -> Tensor:
    """With the optional input at `index` added along the last axis."""
    if not node.has_input(index):
        return y
    bias = node.floats(index)
    require(bias.type.size == y.shape[-1], f"the bias {bias.type} does not fit {y.type}")
    return y + bias.reshape(y.shape[-1])


@converts("FULLY_CONNECTED", weights=[1])
def fully_connected(node: Node) -> Tensor:
    settings, x, weights = (
        node.options(options.FullyConnected),
        node.floats(),
        node.weights(1, rank=2),
    )
    y = activated(
        biased(dense(as_rows(x, weights, settings), weights), node, 2), settings.activation
    )
    return y.reshape(*x.shape[:-1], y.shape[1]) if settings.keep_num_dims else y


def as_rows(x: Tensor, weights: Tensor, settings: options.FullyConnected) -> Tensor:
    refuse_if(settings.weights_format, "shuffled weights are not supported")
    inputs = weights.shape[1]
    require(inputs != 0, "its weights are empty")
    return x.reshape(x.type.size // inputs, inputs)


@converts("BATCH_MATMUL", weights=[1])
def batch_matmul(node: Node) -> Tensor:
    return apply(ops.MatMul(), *as_factors(node, node.floats(), node.weights(1)))


def as_factors(node: Node, x: Tensor, y: Tensor) -> list[Tensor]:
    settings = node.options(options.BatchMatMul)
    require(min(x.rank, y.rank) >= 2, f"cannot multiply {x.type} by {y.type}")
    x = x.move_axis(-1, -2) if settings.adj_x else x
    y = y.move_axis(-1, -2) if settings.adj_y else y
    return aligned([x, y])
