"""Normalisation layers."""

from collections.abc import Callable

from edgekiln.frontends import normalizing
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


def _affine(node: Node, y: Tensor, placed: Callable[[Tensor], Tensor]) -> Tensor:
    """With the scale and the bias, of which either may be left out."""
    gain, bias = node.optional("Scale"), node.optional("Bias")
    y = y * placed(gain).cast(y.dtype) if gain else y
    return y + placed(bias).cast(y.dtype) if bias else y


def _by_channel(x: Tensor, axis: int) -> Callable[[Tensor], Tensor]:
    return lambda vector: vector.reshape(x.shape[axis]).along(axis, x.rank).cast(x.dtype)


@converts("batch_norm", "sync_batch_norm", inputs="X Mean Variance Scale Bias", outputs="Y")
def batch_norm(node: Node) -> Tensor:
    is_testing = node.flag("is_test") and not node.flag("trainable_statistics")
    refuse_if(
        not (is_testing or node.flag("use_global_stats")),
        "it was saved for training; call eval() first",
    )
    node.ignore("MomentumTensor")
    x = node.floats()
    placed = _by_channel(x, x.rank - 1 if node.is_channel_last else 1)
    mean, variance = placed(node.input("Mean")), placed(node.input("Variance"))
    gain = placed(node.input("Scale")) if node.has_input("Scale") else x.scalar(1)
    bias = placed(node.input("Bias")) if node.has_input("Bias") else x.scalar(0)
    return normalizing.batch_norm(x, gain, bias, mean, variance, node.real("epsilon"))


@converts("affine_channel", inputs="X Scale Bias")
def affine_channel(node: Node) -> Tensor:
    x = node.floats()
    return _affine(node, x, _by_channel(x, x.rank - 1 if node.is_channel_last else 1))


@converts("layer_norm", inputs="X Scale Bias", outputs="Y")
def layer_norm(node: Node) -> Tensor:
    x = node.floats()
    first = node.axis(x.rank, "begin_norm_axis")
    y, _, _ = normalizing.standardize(x, range(first, x.rank), node.real("epsilon"))
    return _affine(node, y, lambda flat: flat.reshape(*x.shape[first:]))


@converts("instance_norm", inputs="X Scale Bias", outputs="Y")
def instance_norm(node: Node) -> Tensor:
    x = node.floats()
    y, _, _ = normalizing.standardize(x, range(2, x.rank), node.real("epsilon"))
    return _affine(node, y, _by_channel(x, 1))


@converts("group_norm", inputs="X Scale Bias", outputs="Y")
def group_norm(node: Node) -> Tensor:
    x, groups = node.channels_first(node.floats()), node.integer("groups")
    require(groups >= 1, f"it has {groups} groups")
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    y, _, _ = normalizing.standardize(grouped, range(2, grouped.rank), node.real("epsilon"))
    return node.in_own_layout(_affine(node, y.reshape(*x.shape), _by_channel(x, 1)))


@converts("norm", outputs="Out Norm")
def unit_length(node: Node) -> Results:
    x = node.floats()
    length = ((x * x).reduce("sum", [node.axis(x.rank)]) + node.real("epsilon")).map("sqrt")
    return [x / length, length]
