"""Activations, alone and fused into other operators."""

import math
from typing import TypeAlias

from edgekiln import ops
from edgekiln.frontends import activations
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.frontends.tflite.schema import name_of

_FUSED = ["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]

Range: TypeAlias = tuple[float, float]
UNBOUNDED = -math.inf, math.inf
RANGES = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def activated(x: Tensor, code: int, *, allow_tanh: bool = False) -> Tensor:
    """Outside recurrent cells LiteRT skips a fused TANH, so its meaning there is in doubt."""
    return x.map("tanh") if allow_tanh and is_tanh(code) else _clamped(x, *fused_range(code))


def is_tanh(code: int) -> bool:
    return name_of(code, _FUSED) == "TANH"


def fused_range(code: int) -> Range:
    name = name_of(code, _FUSED)
    refuse_if(name not in ("NONE", *RANGES), f"the fused activation {name} is not supported")
    return RANGES.get(name, UNBOUNDED)


def _clamped(x: Tensor, least: float, most: float) -> Tensor:
    x = x.map("max", least) if least > -math.inf else x
    return x.map("min", most) if most < math.inf else x


@converts(*RANGES)
def relu(node: Node) -> Tensor:
    return _clamped(node.floats(), *RANGES[node.kind])


@converts("LEAKY_RELU")
def leaky_relu(node: Node) -> Tensor:
    alpha, x = node.options(options.LeakyRelu).alpha, node.floats()
    return activations.leaky_ramp(x, alpha)


@converts("PRELU")
def parametric_relu(node: Node) -> Tensor:
    x = node.floats()
    return (x < 0).select(x * node.floats(1), x)


@converts("ELU")
def elu(node: Node) -> Tensor:
    x = node.floats()
    return (x < 0).select(x.map("exp") - 1, x)


@converts("HARD_SWISH")
def hard_swish(node: Node) -> Tensor:
    return activations.hard_swish(node.floats())


@converts("GELU")
def gelu(node: Node) -> Tensor:
    approximate, x = node.options(options.Gelu).approximate, node.floats()
    return activations.gaussian_unit(x, approximate=approximate)


@converts("SOFTMAX")
def softmax(node: Node) -> Tensor:
    beta, x = node.options(options.Softmax).beta, node.floats()
    return apply(ops.Softmax(resolve_axis(-1, x.rank)), x if beta == 1 else x * beta)


@converts("LOG_SOFTMAX")
def log_softmax(node: Node) -> Tensor:
    x = node.floats()
    last = [resolve_axis(-1, x.rank)]
    x -= x.reduce("max", last)
    return x - x.map("exp").reduce("sum", last).map("log")
