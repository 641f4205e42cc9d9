"""Activation functions."""

import math

from edgekiln.frontends import activations, normalizing
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_PLAIN = {
    "hsigmoid": activations.hard_sigmoid,
    "hswish": activations.hard_swish,
    "mish": activations.mish,
    "softplus": activations.smooth_ramp,
    "softsign": activations.softsign,
}


@converts("HSigmoid", "HSwish", "Mish", "SoftPlus", "SoftSign")
def plain(node: Node) -> Tensor:
    return _PLAIN[node.kind](node.floats())


@converts("ReLU")
def relu(node: Node) -> Tensor:
    return node.input().map("max", 0)


@converts("PReLU")
def parametric_relu(node: Node) -> Tensor:
    x, slope = node.floats(), node.floats(1)
    if slope.type.size == 1 and slope.data is not None:
        return activations.leaky_ramp(x, node.real(1, "slope"))
    is_per_channel = x.rank >= 2 and slope.shape == x.shape[1:2]
    return activations.parametric_ramp(x, slope.along(1, x.rank) if is_per_channel else slope)


@converts("Clamp")
def clamp(node: Node) -> Tensor:
    least, most, x = node.attributes.real("min"), node.attributes.real("max"), node.input()
    require(least <= most, f"it clamps to {least}..{most}")
    if x.dtype.is_integer:
        floor, ceiling = x.dtype.limits
        least, most = (min(max(bound, floor), ceiling) for bound in (least, most))
        least, most = math.ceil(least), math.floor(most)
    return x.clip(least, most)


@converts("Elu")
def elu(node: Node) -> Tensor:
    x = node.floats()
    return activations.exponential_unit(x, x, node.attributes.real("alpha"))


@converts("Selu")
def selu(node: Node) -> Tensor:
    x, alpha, gain = node.floats(), node.input(1).reshape(), node.input(2).reshape()
    return activations.exponential_unit(x, x, alpha) * gain


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    mode = node.attributes.choice("approximation_mode", ["erf", "tanh"], "erf")
    return activations.gaussian_unit(node.floats(), approximate=mode == "tanh")


@converts("HardSigmoid")
def hard_sigmoid(node: Node) -> Tensor:
    return activations.hard_sigmoid(node.floats(), node.input(1).reshape(), node.input(2).reshape())


@converts("Swish")
def swish(node: Node) -> Tensor:
    return activations.swish(node.floats(), node.real(1, "beta") if node.has_input(1) else 1)


@converts("SoftMax", "LogSoftmax")
def softmax(node: Node) -> Tensor:
    x = node.floats()
    axis = resolve_axis(node.attributes.integer("axis"), x.rank)
    if node.kind == "softmax":
        return normalizing.softmax(x, axis)
    return normalizing.log_softmax(x, [axis])
