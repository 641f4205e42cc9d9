"""Reductions, normalisations and orderings."""

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import reducing, selection, windows
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import activated
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node, resolve_axes
from edgekiln.ir import require
from edgekiln.symbolic import upper

_KINDS = {"SUM": "sum", "REDUCE_PROD": "prod", "REDUCE_MAX": "max", "REDUCE_MIN": "min"}


def reduced_axes(node: Node) -> list[int]:
    listed, rank = node.integers(1, "axes"), node.input().rank
    return resolve_axes(listed, rank) if rank else []


@converts("REDUCE_MAX", "REDUCE_MIN", takes_quantized=True)
@converts("SUM", "REDUCE_PROD", "MEAN", "REDUCE_ANY", "REDUCE_ALL")
def reduction(node: Node) -> Tensor:
    keep_dims, x, axes = node.options(options.Reducer).keep_dims, node.input(), reduced_axes(node)
    match node.kind:
        case "MEAN":
            y = node.floats().mean(axes)
        case "REDUCE_ANY":
            y = _any(x, axes)
        case "REDUCE_ALL":
            y = ~_any(~x, axes)
        case _:
            y = x.reduce(_KINDS[node.kind], axes)
    return y if keep_dims else y.squeeze(axes)


def _any(x: Tensor, axes: list[int]) -> Tensor:
    require(x.dtype == DType.bool, f"it takes bool, not {x.dtype.value}")
    return x.cast(DType.i32).reduce("max", axes) > 0


@converts("ARG_MAX", "ARG_MIN", takes_quantized=True)
def position_of_extreme(node: Node) -> Tensor:
    node.options(options.Typed)
    x = node.input()
    axis = resolve_axis(node.integer(1, "axis"), x.rank)
    require(x.shape[axis] != 0, "its axis is empty")
    x = x.cast(DType.i32) if x.dtype == DType.bool else x
    loses = x < x.reduce("max", [axis]) if node.kind == "ARG_MAX" else x > x.reduce("min", [axis])
    positions = x.positions(axis)
    first = loses.select(positions.scalar(upper(x.shape[axis])), positions).reduce("min", [axis])
    return first.squeeze([axis]).cast(node.result_dtype)


@converts("TOPK_V2", takes_quantized=True)
def top_k(node: Node) -> list[Tensor]:
    x, count = node.input(), node.dims(1, "count")
    require(len(count) == 1 and len(node.operator.outputs) == 2, "it needs a count and 2 outputs")
    values, positions = selection.top_k(x, resolve_axis(-1, x.rank), count[0])
    return [values, positions.cast(node.dtype_of_result(1))]


@converts("CUMSUM")
def cumulative_sum(node: Node) -> Tensor:
    settings, x = node.options(options.Cumsum), node.input()
    axis = resolve_axis(node.integer(1, "axis"), x.rank)
    return reducing.running_total(
        x, "sum", axis, exclusive=settings.exclusive, backwards=settings.reverse
    )


@converts("L2_NORMALIZATION")
def l2_normalization(node: Node) -> Tensor:
    activation, x = node.options(options.Activated).activation, node.floats()
    norm = (x * x).reduce("sum", [resolve_axis(-1, x.rank)]).map("sqrt")
    return activated(x / norm.map("max", 1e-6), activation)


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(node: Node) -> Tensor:
    settings, x = node.options(options.LocalResponseNormalization), node.floats(rank=4)
    batch, height, width, channels = x.shape
    radius = min(settings.radius, fixed(channels, "the number of channels"))
    across = ops.Window(2 * radius + 1, 1, 1, radius, radius)
    squares = (x * x).reshape(batch, 1, height * width, channels)
    sums = windows.pool(squares, "sum", [windows.POINT, across]).reshape(*x.shape)
    return x * (sums * settings.alpha + settings.bias).map("pow", -settings.beta)
