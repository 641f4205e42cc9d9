"""Operations that measure, make or rearrange whole tensors."""

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import padding, shaping
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.dimensions import is_equal, is_less
from edgekiln.frontends.known import known
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import Shape, require


def _sizes(node: Node, position: int, what: str) -> Shape:
    sizes = tuple(node.dims(position, what))
    require(not any(is_less(size, 0) for size in sizes), f"its {what} cannot be {list(sizes)}")
    return sizes


@converts("Const")
def stored(node: Node) -> Tensor:
    return node.constant(node.scope.weights.array(node.layer))


@converts("ShapeOf")
def shape_of(node: Node) -> Tensor:
    return node.constant(np.array(node.input().shape, object), node.dtype("output_type", "i64"))


@converts("Range")
def progression(node: Node) -> Tensor:
    dtype = node.dtype("output_type") if node.opset >= 4 else node.input().dtype
    bounds = [x.reshape().cast(dtype) for x in node.inputs(3)]
    return shaping.progression(bounds[0], [known(x, "bounds") for x in bounds])


@converts("Eye")
def eye(node: Node) -> Tensor:
    shape = (
        *(_sizes(node, 3, "batch shape") if node.has_input(3) else ()),
        *_sizes(node, 0, "rows"),
        *_sizes(node, 1, "columns"),
    )
    diagonal = node.indices(2).reshape().cast(DType.i32)
    cells = diagonal.full(shape[-2:], 0)
    ones = (cells.positions(1) - cells.positions(0)).map("equal", diagonal)
    return ones.cast(node.dtype("output_type")).broadcast(shape)


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    zero_copies = node.attributes.flag("special_zero")
    return shaping.reshape(node.input(), node.dims(1, "shape"), zero_copies=zero_copies)


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    """An axis that is listed, but whose size is not 1, stays."""
    x = node.input()
    listed = node.axes(1) if node.has_input(1) else []
    return x.squeeze([axis for axis in listed or range(x.rank) if is_equal(x.shape[axis], 1)])


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    return shaping.unsqueeze(node.input(), node.integers(1, "axes"))


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*(node.integers(1, "order") or range(x.rank)[::-1]))


@converts("Concat")
def concatenate(node: Node) -> Tensor:
    return shaping.join(node.inputs(), node.attributes.integer("axis"))


@converts("Broadcast")
def broadcast(node: Node) -> Tensor:
    modes = ["numpy", "bidirectional", "explicit", "none", "pdpd"]
    mode, x = node.attributes.choice("mode", modes, "numpy"), node.input()
    refuse_if(mode == "pdpd", "PaddlePaddle's way of broadcasting is not supported")
    shape = _sizes(node, 1, "shape")
    if mode in ("explicit", "none"):
        axes = node.integers(2, "axes")
        fits = len(axes) == x.rank and axes == sorted(resolve_axes(axes, len(shape)))
        require(fits, f"the axes {axes} do not fit {x.type}")
        x = shaping.unsqueeze(x, [axis for axis in range(len(shape)) if axis not in axes])
    node.ignore_input(2)  # In the other modes it is a placeholder.
    return shaping.expand(x, shape) if mode == "bidirectional" else x.broadcast(shape)


@converts("Tile")
def tile(node: Node) -> Tensor:
    repeats = _sizes(node, 1, "repeats")
    x = node.input().with_rank(len(repeats))
    return shaping.tile(x, (1,) * (x.rank - len(repeats)) + repeats)


@converts("ShuffleChannels")
def shuffle_channels(node: Node) -> Tensor:
    groups, x = node.attributes.integer("group", 1), node.input()
    axis = resolve_axis(node.attributes.integer("axis", 1), x.rank)
    require(groups >= 1, f"it has {groups} groups")
    grouped = x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    return grouped.move_axis(axis, axis + 1).reshape(*x.shape)


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(node: Node) -> Tensor:
    side, x = node.attributes.integer("block_size", 1), node.input()
    block_first = node.attributes.choice("mode", ["blocks_first", "depth_first"]) == "blocks_first"
    require(side >= 1 and x.rank >= 3, f"blocks of {side} do not fit {x.type}")
    move = shaping.depth_to_space if node.kind == "depthtospace" else shaping.space_to_depth
    return move(x, side, block_first=block_first)


@converts("SpaceToBatch", "BatchToSpace")
def move_phases(node: Node) -> Tensor:
    x, blocks = node.input(), node.integers(1, "block shape")
    before, after = (_sizes(node, position, "margins") for position in (2, 3))
    fits = len(blocks) == len(before) == len(after) == x.rank and blocks[0] == min(blocks) == 1
    require(fits, f"its blocks do not fit {x.type}")
    if node.kind == "spacetobatch":
        return shaping.space_to_batch(padding.padded(x, before, after), blocks[1:])
    y = shaping.batch_to_space(x, blocks[1:])
    return padding.padded(y, [-width for width in before], [-width for width in after])
