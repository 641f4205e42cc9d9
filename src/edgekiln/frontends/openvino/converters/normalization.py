"""Normalisation layers."""

from edgekiln.dtypes import DType
from edgekiln.frontends import normalizing
from edgekiln.frontends.axes import resolve_axes
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


def _per_channel(parameter: Tensor, x: Tensor) -> Tensor:
    require(parameter.shape == x.shape[1:2], f"{parameter.type} does not fit {x.type}")
    return parameter.along(1, x.rank)


@converts("BatchNormInference")
def batch_norm(node: Node) -> Tensor:
    parameters = [node.floats(position) for position in range(5)]
    x = parameters.pop(0 if node.opset >= 5 else 2)
    gain, bias, mean, variance = (_per_channel(parameter, x) for parameter in parameters)
    return normalizing.batch_norm(x, gain, bias, mean, variance, node.attributes.real("epsilon"))


@converts("MVN")
def mean_variance_norm(node: Node) -> Tensor:
    given, x = node.attributes, node.floats()
    if node.opset >= 6:
        axes = node.axes(1)
    elif not (axes := resolve_axes(given.integers("reduction_axes", ()), x.rank)):
        axes = list(range(1 if given.flag("across_channels") else 2, x.rank))
    if not given.flag("normalize_variance"):
        return x - x.mean(axes)
    if given.choice("eps_mode", ["inside_sqrt", "outside_sqrt"], "inside_sqrt") == "inside_sqrt":
        return normalizing.standardize(x, axes, given.real("eps"))[0]
    centred = x - x.mean(axes)
    return centred / ((centred * centred).mean(axes).map("sqrt") + given.real("eps"))


@converts("GroupNormalization")
def group_norm(node: Node) -> Tensor:
    groups, x = node.attributes.integer("num_groups"), node.floats()
    require(groups >= 1, f"num_groups is {groups}")
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    y, _, _ = normalizing.standardize(
        grouped, range(2, grouped.rank), node.attributes.real("epsilon")
    )
    return y.reshape(*x.shape) * _per_channel(node.input(1), x) + _per_channel(node.input(2), x)


@converts("NormalizeL2")
def l2_norm(node: Node) -> Tensor:
    x, guard = node.floats(), node.attributes.choice("eps_mode", ["add", "max"])
    if not (axes := node.axes(1)):
        return x.cast(DType.bool).cast(x.dtype)
    return x / (x * x).reduce("sum", axes).map(guard, node.attributes.real("eps")).map("sqrt")


@converts("GRN")
def global_response_norm(node: Node) -> Tensor:
    x = node.floats()
    return x / ((x * x).reduce("sum", [1]) + node.attributes.real("bias")).map("sqrt")


@converts("LRN")
def local_response_norm(node: Node) -> Tensor:
    alpha, beta, bias = map(node.attributes.real, ["alpha", "beta", "bias"])
    size, x, axes = node.attributes.integer("size"), node.floats(), node.axes(1)
    require(size >= 1, f"its size is {size}")
    refuse_if(len(axes) != 1 or size % 2 == 0, "only an odd size along one axis is supported")
    sums = normalizing.neighbours_squared(x, axes[0], size)
    return x * (sums * (alpha / size) + bias).map("pow", -beta)
