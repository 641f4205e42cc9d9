"""Operators that rearrange whole tensors."""

from collections.abc import Sequence

from edgekiln import ops
from edgekiln.frontends import padding, shaping
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.dimensions import is_equal
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.tensor import Tensor, apply
from edgekiln.ir import require
from edgekiln.symbolic import Dim, product

_PADDINGS = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@converts("assign", "assign_out", "share_data", "memcpy", inputs="X Overwritten")
def identity(node: Node) -> Tensor:
    node.ignore("Overwritten")
    return node.input()


@converts("reshape", inputs="X Shape")
def reshape(node: Node) -> Tensor:
    return shaping.reshape(
        node.input(), node.dims("ShapeTensor", "Shape", "shape"), zero_copies=True
    )


@converts("flatten")
def flatten(node: Node) -> Tensor:
    x = node.input()
    start, stop = node.axis(x.rank, "start_axis"), node.axis(x.rank, "stop_axis") + 1
    return x.reshape(*x.shape[:start], product(x.shape[start:stop]), *x.shape[stop:])


def as_matrix(x: Tensor, axis: int) -> Tensor:
    require(0 <= axis <= x.rank, f"{x.type} cannot be divided at axis {axis}")
    return x.reshape(product(x.shape[:axis]), product(x.shape[axis:]))


@converts("flatten2")
def flatten_to_matrix(node: Node) -> Tensor:
    return as_matrix(node.input(), node.integer("axis"))


@converts("squeeze", inputs="X axes")
def squeeze(node: Node) -> Tensor:
    """An axis that is named stays if its size is not 1."""
    x = node.input()
    named = [resolve_axis(axis, max(x.rank, 1)) for axis in node.integers("axes")]
    chosen = (axis for axis in range(x.rank) if axis in named or not named)
    return x.squeeze([axis for axis in chosen if is_equal(x.shape[axis], 1)])


@converts("unsqueeze", inputs="X AxesTensor")
def unsqueeze(node: Node) -> Tensor:
    """Each axis is one of the result so far."""
    x = node.input()
    for axis in node.integers("AxesTensorList", "AxesTensor", "axes"):
        x = shaping.unsqueeze(x, [axis])
    return x


@converts("transpose")
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*resolve_axes(node.integers("axis", "perm"), x.rank))


@converts("concat", inputs="X AxisTensor")
def join(node: Node) -> Tensor:
    return shaping.join(node.inputs(), node.integer("AxisTensor", "axis"))


@converts("stack", outputs="Y")
def stack(node: Node) -> Tensor:
    axis = node.integer("axis")
    return shaping.join([shaping.unsqueeze(x, [axis]) for x in node.inputs()], axis)


def _expanded(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    require(len(shape) >= x.rank, f"{x.type} does not expand to {list(shape)}")
    return shaping.expand(x, tuple(1 if dim == -1 else dim for dim in shape))


@converts("expand", inputs="X Shape")
def expand(node: Node) -> Tensor:
    return _expanded(node.input(), node.dims("Shape", "expand_shapes_tensor", "shape"))


@converts("expand_as", inputs="X Y")
def expand_as(node: Node) -> Tensor:
    like = node.optional("Y")
    return _expanded(node.input(), like.shape if like else node.dims("target_shape"))


@converts("tile", inputs="X RepeatTimes")
def tile(node: Node) -> Tensor:
    early = "ExpandTimes", "expand_times_tensor", "expand_times"
    repeats = node.dims(*early, "RepeatTimes", "repeat_times_tensor", "repeat_times")
    x = node.input().with_rank(len(repeats))
    return shaping.tile(x, [1] * (x.rank - len(repeats)) + repeats)


@converts("repeat_interleave")
def repeat(node: Node) -> Tensor:
    x = node.input()
    axis, times = node.axis(x.rank, "dim", "axis"), node.integer("Repeats", "repeats")
    return apply(ops.Repeat(tuple(times if other == axis else 1 for other in range(x.rank))), x)


@converts("meshgrid")
def mesh(node: Node) -> Results:
    vectors = [x.reshape(x.type.size) for x in node.inputs()]
    shape = tuple(x.shape[0] for x in vectors)
    return [[x.along(axis, len(shape)).broadcast(shape) for axis, x in enumerate(vectors)]]


@converts("pixel_shuffle")
def pixel_shuffle(node: Node) -> Tensor:
    x, side = node.channels_first(node.input()), node.integer("upscale_factor")
    require(side >= 1, f"its factor is {side}")
    return node.in_own_layout(shaping.depth_to_space(x, side, block_first=False))


@converts("channel_shuffle")
def channel_shuffle(node: Node) -> Tensor:
    x, groups = node.channels_first(node.input()), node.integer("group", "groups")
    require(groups >= 1, f"it has {groups} groups")
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    return node.in_own_layout(grouped.move_axis(2, 1).reshape(*x.shape))


@converts("pad", inputs="X pad_value")
def pad(node: Node) -> Tensor:
    x, widths = node.input(), node.dims("paddings")
    require(len(widths) == 2 * x.rank, f"the paddings {widths} do not fit {x.type}")
    value = node.operand(x.dtype, "pad_value", default=0)
    return padding.padded(x, widths[::2], widths[1::2], value=value)


@converts("pad2d", "pad3d", inputs="X Paddings")
def pad_map(node: Node) -> Tensor:
    """`pad2d` lists the first axis first, and `pad3d` last."""
    mode = node.choice("mode", [*_PADDINGS, "edge"])
    x, widths = node.channels_first(node.input()), node.dims("Paddings", "paddings")
    require(len(widths) == 2 * (x.rank - 2), f"the paddings {widths} do not fit {x.type}")
    order = 1 if node.kind == "pad2d" else -1
    before, after = ([0, 0, *widths[side::2][::order]] for side in (0, 1))
    value = node.operand(x.dtype, "value", "pad_value", default=0)
    return node.in_own_layout(padding.padded(x, before, after, _PADDINGS.get(mode, mode), value))
