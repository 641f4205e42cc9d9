"""Ops that rearrange a whole tensor."""

from edgekiln.frontends import shaping
from edgekiln.frontends.axes import resolve_axes
from edgekiln.frontends.dimensions import is_equal, is_less
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, needed
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import Shape, require
from edgekiln.symbolic import product


def _counts(node: Node, what: str) -> Shape:
    """The second input, a list in which nothing is negative."""
    counts = tuple(node.dims(1, what))
    require(not any(is_less(count, 0) for count in counts), f"negative {what} {counts}")
    return counts


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    zero_copies = not node.flag("allowzero")
    shape, x = node.dims(1, "shape"), node.input()
    return shaping.reshape(x, shape, zero_copies=zero_copies)


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    axis, x = node.integer("axis", 1), node.input()
    require(abs(axis) <= x.rank, f"cannot flatten {x.type} at axis {axis}")
    return x.reshape(product(x.shape[:axis]), product(x.shape[axis:]))


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    listed, x = node.moved_integers("axes", 1, since=13), node.input()
    if not listed:
        return x.squeeze([axis for axis, dim in enumerate(x.shape) if is_equal(dim, 1)])
    axes = resolve_axes(listed, x.rank)
    require(all(is_equal(x.shape[axis], 1) for axis in axes), f"cannot squeeze {axes} of {x.type}")
    return x.squeeze(axes)


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    axes, x = needed(node.moved_integers("axes", 1, since=13), "axes"), node.input()
    return shaping.unsqueeze(x, axes)


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*node.integers("perm", range(x.rank)[::-1]))


@converts("Concat")
def concatenate(node: Node) -> Tensor:
    axis, pieces = node.integer("axis"), node.inputs()
    return shaping.join(pieces, axis)


@converts("Expand")
def expand(node: Node) -> Tensor:
    shape = _counts(node, "shape")
    return shaping.expand(node.input(), shape)


@converts("Tile")
def tile(node: Node) -> Tensor:
    repeats, x = _counts(node, "repeats"), node.input()
    return shaping.tile(x, repeats)


@converts("DepthToSpace", "SpaceToDepth")
def move_blocks(node: Node) -> Tensor:
    side, block_first = node.integer("blocksize"), node.choice("mode", ["DCR", "CRD"]) == "DCR"
    require(side >= 1, f"the block size is {side}")
    x = node.input()
    require(x.rank == 4, f"expected NCHW data, not {x.type}")
    move = shaping.depth_to_space if node.op_type == "DepthToSpace" else shaping.space_to_depth
    return move(x, side, block_first=block_first)
