"""Matrix products and normalisation layers."""

from collections.abc import Sequence

from edgekiln.frontends import normalizing
from edgekiln.frontends.products import matmul
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node, Operand
from edgekiln.symbolic import Dim


@converts("mm bmm")
def product_(node: Node, left: Tensor, right: Tensor) -> Tensor:
    return matmul(left, right)


@converts("addmm")
def product_and_sum(
    node: Node, bias: Tensor, left: Tensor, right: Tensor, beta: Operand, alpha: Operand
) -> Tensor:
    y = matmul(left, right)
    y = y if alpha == 1 else y * node.tensor(alpha, y.dtype)
    return y if beta == 0 else y + bias * node.tensor(beta, y.dtype)


def _affine(y: Tensor, gain: Tensor | None, bias: Tensor | None, axis: int) -> Tensor:
    y = y * gain.cast(y.dtype).along(axis, y.rank) if gain else y
    return y + bias.cast(y.dtype).along(axis, y.rank) if bias else y


@converts("_native_batch_norm_legit_no_training")
def batch_norm(
    node: Node,
    x: Tensor,
    gain: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> list[Tensor]:
    given = gain or mean.scalar(1), bias or mean.scalar(0), mean, variance
    gain, bias, mean, variance = (node.operand(y).along(1, x.rank) for y in given)
    return [normalizing.batch_norm(node.operand(x), gain, bias, mean, variance, epsilon)]


@converts("_native_batch_norm_legit.no_stats")
def batch_norm_by_the_batch(
    node: Node, x: Tensor, gain: Tensor | None, bias: Tensor | None, *options: float
) -> list[Tensor]:
    """Instance norm comes to this."""
    y, _, _ = normalizing.standardize(node.operand(x), [0, *range(2, x.rank)], options[-1])
    return [_affine(y, gain, bias, 1)]


@converts("native_layer_norm")
def layer_norm(
    node: Node,
    x: Tensor,
    shape: Sequence[Dim],
    gain: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> list[Tensor]:
    first = x.rank - len(shape)
    y, *statistics = normalizing.standardize(node.operand(x), range(first, x.rank), epsilon)
    return [_affine(y, gain, bias, first), *statistics]


@converts("native_group_norm")
def group_norm(
    node: Node,
    x: Tensor,
    gain: Tensor | None,
    bias: Tensor | None,
    batch: Dim,
    channels: Dim,
    cells: Dim,
    groups: int,
    epsilon: float,
) -> list[Tensor]:
    grouped = node.operand(x).reshape(batch, groups, channels // groups, *x.shape[2:])
    y, *statistics = normalizing.standardize(grouped, range(2, grouped.rank), epsilon)
    y = _affine(y.reshape(*x.shape), gain, bias, 1)
    return [y, *(z.reshape(batch, groups) for z in statistics)]
