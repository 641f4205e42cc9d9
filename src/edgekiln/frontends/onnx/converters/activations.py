"""Activation functions."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import activations
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


def _floats(node: Node) -> Tensor:
    """The input of an op whose coefficients an integer type would silently truncate."""
    x = node.input()
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    return x


@converts("Identity")
def identity(node: Node) -> Tensor:
    return node.input()


@converts("Dropout")
def dropout(node: Node) -> list[Tensor]:
    if node.has_input(2) and node.numbers(2, "training mode").any():
        drops = not node.has_input(1) or node.numbers(1, "ratio").any()
        refuse_if(drops, "training mode is not supported")
    node.ignore("ratio", "seed")  # Inference drops nothing.
    node.ignore_input(1)
    x = node.input()
    kept = node.constant(np.ones((), (DType.bool if node.opset >= 10 else x.dtype).numpy))
    return [x, kept.broadcast(x.shape)]


@converts("Relu")
def relu(node: Node) -> Tensor:
    return node.input().map("max", 0)


@converts("LeakyRelu")
def leaky_relu(node: Node) -> Tensor:
    alpha, x = node.real("alpha", 0.01), _floats(node)
    return activations.leaky_ramp(x, alpha)


@converts("PRelu")
def parametric_relu(node: Node) -> Tensor:
    return activations.parametric_ramp(*node.inputs(2))


@converts("Clip")
def clip(node: Node) -> Tensor:
    if node.opset < 11:
        largest = float(np.finfo(np.float32).max)
        least, most = node.real("min", -largest), node.real("max", largest)
        return _floats(node).clip(least, most)
    x = node.input()
    for position, function in (1, "max"), (2, "min"):
        if bound := node.optional(position):
            require(bound.type.size == 1, f"a bound must be a scalar, not {bound.type}")
            x = x.map(function, bound.reshape())
    return x


@converts("Elu")
def elu(node: Node) -> Tensor:
    alpha, x = node.real("alpha", 1.0), _floats(node)
    return activations.exponential_unit(x, x, alpha)


@converts("Selu")
def selu(node: Node) -> Tensor:
    alpha, gamma = node.real("alpha", 1.6732631921768188), node.real("gamma", 1.0507010221481323)
    x = _floats(node)
    return activations.exponential_unit(x, x, alpha) * gamma


@converts("Celu")
def celu(node: Node) -> Tensor:
    alpha, x = node.real("alpha", 1.0), _floats(node)
    return activations.exponential_unit(x, x / alpha, alpha)


@converts("HardSigmoid")
def hard_sigmoid(node: Node) -> Tensor:
    alpha, beta = node.real("alpha", 0.2), node.real("beta", 0.5)
    return activations.hard_sigmoid(_floats(node), alpha, beta)


@converts("HardSwish")
def hard_swish(node: Node) -> Tensor:
    return activations.hard_swish(_floats(node))


@converts("Swish")
def swish(node: Node) -> Tensor:
    alpha, x = node.real("alpha", 1.0), _floats(node)
    return activations.swish(x, alpha)


@converts("Softplus")
def softplus(node: Node) -> Tensor:
    return activations.smooth_ramp(_floats(node))


@converts("Mish")
def mish(node: Node) -> Tensor:
    return activations.mish(_floats(node))


@converts("Softsign")
def softsign(node: Node) -> Tensor:
    return activations.softsign(_floats(node))


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    approximate = node.choice("approximate", ["none", "tanh"]) == "tanh"
    return activations.gaussian_unit(_floats(node), approximate=approximate)
