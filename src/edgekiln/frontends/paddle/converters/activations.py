"""Activation functions."""

from collections.abc import Callable

from edgekiln.frontends import activations, normalizing
from edgekiln.frontends.activations import exponential_unit, smooth_ramp
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor

_PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: x.map("max", 0),
    "silu": activations.swish,
    "softsign": activations.softsign,
    "logsigmoid": lambda x: -smooth_ramp(-x),
    "tanh_shrink": lambda x: x - x.map("tanh"),
}


@converts(*_PLAIN)
def plain(node: Node) -> Tensor:
    return _PLAIN[node.kind](node.floats())


@converts("relu6")
def relu6(node: Node) -> Tensor:
    return node.floats().clip(0, node.real("threshold", default=6))


@converts("hardtanh")
def hard_tanh(node: Node) -> Tensor:
    return node.floats().clip(node.real("t_min"), node.real("t_max"))


@converts("leaky_relu")
def leaky_relu(node: Node) -> Tensor:
    return activations.leaky_ramp(node.floats(), node.real("alpha", "negative_slope"))


@converts("prelu", inputs="X Alpha")
def prelu(node: Node) -> Tensor:
    mode, x, slope = (
        node.choice("mode", ["all", "channel", "element"]),
        node.floats(),
        node.input("Alpha"),
    )
    if mode == "element":
        return activations.parametric_ramp(x, slope.reshape(1, *x.shape[1:]))
    slope = slope.reshape(slope.type.size)
    axis = x.rank - 1 if node.is_channel_last or x.rank < 2 else 1
    return activations.parametric_ramp(x, slope.along(axis, x.rank) if x.rank else slope.reshape())


@converts("elu", "celu")
def elu(node: Node) -> Tensor:
    x, alpha = node.floats(), node.real("alpha")
    return exponential_unit(x, x / alpha if node.kind == "celu" else x, alpha)


@converts("selu")
def selu(node: Node) -> Tensor:
    x = node.floats()
    return exponential_unit(x, x, node.real("alpha")) * node.real("scale")


@converts("gelu")
def gelu(node: Node) -> Tensor:
    return activations.gaussian_unit(node.floats(), approximate=node.flag("approximate"))


@converts("hardsigmoid")
def hard_sigmoid(node: Node) -> Tensor:
    return activations.hard_sigmoid(node.floats(), node.real("slope"), node.real("offset"))


@converts("hardswish")
def hard_swish(node: Node) -> Tensor:
    x, offset = node.floats(), node.real("offset", default=3)
    top, scale = node.real("threshold", default=6), node.real("scale", default=6)
    return x * (x + offset).clip(0, top) / scale


@converts("swish")
def swish(node: Node) -> Tensor:
    return activations.swish(node.floats(), node.real("beta", default=1))


@converts("mish")
def mish(node: Node) -> Tensor:
    """Its threshold only spares an exponential, where that makes no difference."""
    return activations.mish(node.floats())


@converts("softplus")
def softplus(node: Node) -> Tensor:
    x, beta = node.floats(), node.real("beta", default=1)
    return (x * beta > node.real("threshold", default=20)).select(x, smooth_ramp(x * beta) / beta)


@converts("hardshrink")
def hard_shrink(node: Node) -> Tensor:
    x = node.floats()
    return (abs(x) > node.real("threshold")).select(x, 0)


@converts("softshrink")
def soft_shrink(node: Node) -> Tensor:
    x, threshold = node.floats(), node.real("lambda", "threshold")
    return x - x.clip(-threshold, threshold)


@converts("thresholded_relu")
def thresholded_relu(node: Node) -> Tensor:
    x = node.floats()
    return (x > node.real("threshold")).select(x, node.real("value", default=0))


@converts("softmax", "log_softmax")
def softmax(node: Node) -> Tensor:
    x = node.floats()
    axis = node.axis(x.rank, default=-1)
    return (
        normalizing.softmax(x, axis)
        if node.kind == "softmax"
        else normalizing.log_softmax(x, [axis])
    )


@converts("dropout", inputs="X Seed dropout_prob")
def dropout(node: Node) -> Tensor:
    node.ignore("Seed")
    rate, mode = (
        node.real("dropout_prob", "p"),
        node.text("dropout_implementation", "mode", default=""),
    )
    refuse_if(rate and not node.flag("is_test"), "it was saved for training; call eval() first")
    return node.input() if mode == "upscale_in_train" else node.floats() * (1 - rate)
