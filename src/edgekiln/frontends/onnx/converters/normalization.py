"""Normalisation layers."""

from edgekiln.dtypes import DType
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.normalizing import (
    batch_norm,
    inverse_magnitude,
    neighbours_squared,
    standardize,
)
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import Shape, require


def _channels_first(node: Node) -> Tensor:
    x = node.input()
    require(x.dtype.is_float and x.rank >= 2, f"expected floats with channels, not {x.type}")
    return x


def _parameter(node: Node, position: int, x: Tensor, shape: Shape) -> Tensor:
    """An input of the given shape, lined up with `x` from its channel axis."""
    parameter = node.input(position)
    require(parameter.shape == shape, f"input {position} is {parameter.type}, not {list(shape)}")
    return parameter.cast(x.dtype).along(1, x.rank)


def _per_channel_affine(node: Node, x: Tensor) -> Tensor:
    return x * _parameter(node, 1, x, x.shape[1:2]) + _parameter(node, 2, x, x.shape[1:2])


def _stash_type(node: Node) -> DType:
    """The least precision of the statistics. They are never computed in less than the input's."""
    stash = node.dtype("stash_type") or DType.f32
    require(stash.is_float, f"its stash_type is {stash.value}")
    return stash


def _at_least(x: Tensor, dtype: DType) -> Tensor:
    return x.cast(dtype) if x.dtype.is_float and x.dtype.size < dtype.size else x


@converts("BatchNormalization")
def batch_normalization(node: Node) -> Tensor:
    # Before there was an attribute, asking for the running statistics meant training.
    refuse_if(node.flag("training_mode") or any(node.outputs[1:]), "training is not supported")
    node.ignore("momentum")  # Only training uses it.
    epsilon, per_channel = node.real("epsilon", 1e-5), node.flag("spatial", True)
    x = _channels_first(node)
    shape = x.shape[1:2] if per_channel else x.shape[1:]
    gain, bias, mean, variance = (_parameter(node, i, x, shape) for i in range(1, 5))
    return batch_norm(x, gain, bias, mean, variance, epsilon)


@converts("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    epsilon, x = node.real("epsilon", 1e-5), _channels_first(node)
    y, _, _ = standardize(x, range(2, x.rank), epsilon)
    return _per_channel_affine(node, y)


@converts("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    stash = _stash_type(node)
    epsilon, groups = node.real("epsilon", 1e-5), node.integer("num_groups")
    require(groups >= 1, f"num_groups is {groups}")
    x = _channels_first(node)
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    y, _, _ = standardize(_at_least(grouped, stash), range(2, grouped.rank), epsilon)
    y = y.cast(x.dtype)
    if node.opset < 21:  # There was one scale and one bias for each group.
        return _per_channel_affine(node, y).reshape(*x.shape)
    return _per_channel_affine(node, y.reshape(*x.shape))


@converts("LayerNormalization")
def layer_normalization(node: Node) -> list[Tensor]:
    stash = _stash_type(node)
    axis, epsilon = node.integer("axis", -1), node.real("epsilon", 1e-5)
    x, gain = node.inputs(2)
    axes = range(resolve_axis(axis, x.rank), x.rank)
    y, mean, inverse = standardize(_at_least(x, stash), axes, epsilon)
    y = y.cast(x.dtype) * gain
    if bias := node.optional(2):
        y += bias
    require(y.shape == x.shape, f"the scale or the bias does not fit {x.type}")
    return [y, mean.cast(stash), inverse.cast(stash)]


@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(node: Node) -> list[Tensor]:
    """The second name is onnxruntime's, which it puts in the default domain."""
    stash = _stash_type(node)
    axis, epsilon = node.integer("axis", -1), node.real("epsilon", 1e-5)
    x, gain = node.inputs(2)
    wide = _at_least(x.widened(), stash)
    inverse = inverse_magnitude(wide, range(resolve_axis(axis, x.rank), x.rank), epsilon)
    y = (wide * inverse).cast(gain.dtype) * gain
    require(y.shape == x.shape, f"the scale does not fit {x.type}")
    return [y, inverse.cast(stash)]


@converts("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Tensor:
    """Before opset 29 the standard's definition has float32 constants, and suits no other type."""
    listed, epsilon = node.integers("axes", [0, 2, 3]), node.real("epsilon", 1e-9)
    x = node.input()
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    axes = resolve_axes(listed or range(x.rank), x.rank)
    centred = x - x.mean(axes)
    return centred / ((centred * centred).mean(axes).map("sqrt") + epsilon)


@converts("LRN")
def local_response_normalization(node: Node) -> Tensor:
    alpha, beta, bias = node.real("alpha", 1e-4), node.real("beta", 0.75), node.real("bias", 1.0)
    size = node.integer("size")
    require(size >= 1, f"the size is {size}")
    x = _channels_first(node).widened()
    y = x * (neighbours_squared(x, 1, size) * (alpha / size) + bias).map("pow", -beta)
    return y.cast(node.input().dtype)
