"""The fused ops that onnxruntime's optimiser leaves in a model, taken apart again."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature

from edgekiln.dtypes import DType
from edgekiln.frontends import activations, addressing, products
from edgekiln.frontends.normalizing import inverse_magnitude, standardize
from edgekiln.frontends.onnx.converters import registry, sliding
from edgekiln.frontends.onnx.converters.products import gemm
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

converts = partial(registry.converts, domain="com.microsoft")

_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "Relu": lambda x: x.map("max", 0),
    "Tanh": lambda x: x.map("tanh"),
    "Sigmoid": lambda x: x.map("sigmoid"),
    "Softplus": activations.smooth_ramp,
    "Softsign": lambda x: x / (abs(x) + 1),
    "HardSwish": lambda x: x * (x * (1 / 6) + 0.5).clip(0, 1),
    "LeakyRelu": activations.leaky_ramp,
    "Elu": lambda x, alpha: activations.exponential_unit(x, x, alpha),
    "HardSigmoid": lambda x, alpha, beta: (x * alpha + beta).clip(0, 1),
    "Clip": Tensor.clip,
}


def _activation(node: Node, parameters: Sequence[float]) -> Callable[[Tensor], Tensor]:
    if not node.has("activation"):
        return lambda x: x
    name = node.text("activation")
    refuse_if(name not in _ACTIVATIONS, f"the activation {name!r} is not supported")
    count = len(signature(_ACTIVATIONS[name]).parameters) - 1
    refuse_if(len(parameters) < count, f"the activation {name!r} needs {count} parameters")
    return lambda x: _ACTIVATIONS[name](x, *parameters[:count])


def plus(x: Tensor, *terms: Tensor | None) -> Tensor:
    """`x` and the terms that are there, none of which may stretch it."""
    for term in filter(None, terms):
        total = x + term
        require(total.shape == x.shape, f"{term.type} does not fit {x.type}")
        x = total
    return x


@converts("FusedConv")
def fused_convolution(node: Node) -> Tensor:
    parameters = node.reals("activation_params") if node.has("activation_params") else []
    activate = _activation(node, parameters)
    y = sliding.biased(sliding.convolved(node, *node.inputs(2)), node.optional(2))
    return activate(plus(y, node.optional(3)))


@converts("FusedGemm")
def fused_gemm(node: Node) -> Tensor:
    names = [name for name in ("activation_alpha", "activation_beta") if node.has(name)]
    refuse_if(names == ["activation_beta"], "activation_beta needs activation_alpha")
    activate = _activation(node, [node.real(name) for name in names])
    return activate(gemm(node))


@converts("FusedMatMul", "TransposeMatMul")
def fused_matmul(node: Node) -> Tensor:
    alpha = node.real("alpha", 1.0)
    moves = [(node.flag(f"transBatch{side}"), node.flag(f"trans{side}")) for side in "AB"]
    operands = []
    for x, (rows_come_first, is_transposed) in zip(node.inputs(2), moves, strict=True):
        require(x.rank >= 3 or not rows_come_first, f"{x.type} has no batch to transpose")
        x = x.move_axis(0, -2) if rows_come_first else x
        operands.append(products.transposed(x) if is_transposed else x)
    y = products.matmul(*operands)
    return y if alpha == 1 else y * alpha


@converts("Gelu", "BiasGelu", "FastGelu")
def gelu(node: Node) -> Tensor:
    x = plus(node.input(), None if node.op_type == "Gelu" else node.optional(1))
    return activations.gaussian_unit(x, approximate=node.op_type == "FastGelu")


@converts("QuickGelu")
def quick_gelu(node: Node) -> Tensor:
    alpha, x = node.real("alpha", 1.702), node.input()
    return x * (x if alpha == 1 else x * alpha).map("sigmoid")


@converts("SkipLayerNormalization")
def skip_layer_normalization(node: Node) -> list[Tensor]:
    epsilon = node.real("epsilon", 1e-12)
    total = plus(node.input(), node.optional(4), node.input(1))
    y, mean, inverse = standardize(total, [total.rank - 1], epsilon)
    return [plus(y * node.input(2), node.optional(3)), mean, inverse, total]


@converts("SkipSimplifiedLayerNormalization")
def skip_rms_normalization(node: Node) -> list[Tensor]:
    epsilon = node.real("epsilon", 1e-12)
    total = plus(node.input(), node.optional(3), node.input(1))
    wide = total.widened()
    inverse = inverse_magnitude(wide, [total.rank - 1], epsilon)
    y = (wide * inverse).cast(total.dtype) * node.input(2)
    return [y, inverse.full(inverse.shape, 0), inverse, total]


@converts("EmbedLayerNormalization")
def embed_layer_normalization(node: Node) -> list[Tensor]:
    epsilon, tokens = node.real("epsilon", 1e-12), node.input()
    node.ignore("mask_index_type")  # It says whether the second output is wanted.
    require(tokens.rank == 2, f"the tokens are {tokens.type}")

    def embedded(table: int, indices: Tensor) -> Tensor:
        require(node.input(table).rank == 2, f"input {table} is not a matrix")
        return addressing.gather(node.input(table), 0, indices, from_end=False)

    total = plus(embedded(2, tokens), embedded(3, node.optional(8) or tokens.positions(1)))
    if node.has_input(1) or node.has_input(4):
        total = plus(total, embedded(4, node.input(1)))
    y, _, _ = standardize(total, [2], epsilon)
    mask = node.optional(7) or tokens.full(tokens.shape, 0)
    lengths = mask.map("equal", 1).cast(DType.i32).reduce("sum", [1]).squeeze([1])
    return [y * node.input(5) + node.input(6), lengths, total]
