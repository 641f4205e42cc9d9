"""Ops that rearrange a whole tensor."""

from edgekiln import ops
from edgekiln.frontends.dimensions import is_equal, is_less
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node, needed, resolve_axes, resolve_axis
from edgekiln.frontends.tensor import Tensor, concat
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
    for axis, dim in enumerate(shape):
        require(not is_less(dim, -1), f"the shape {shape} is negative")
        if zero_copies and x.shape[axis : axis + 1] != (dim,) and is_equal(dim, 0):
            require(axis < x.rank, f"the shape {shape} copies an axis that {x.type} lacks")
            shape[axis] = x.shape[axis]
    if open_axes := [axis for axis, dim in enumerate(shape) if is_less(dim, 0)]:
        others = product(ops.with_axis(tuple(shape), open_axes[0], 1))
        require(len(open_axes) == 1 and not is_equal(others, 0), f"the shape {shape} is ambiguous")
        shape[open_axes[0]] = x.type.size // others
    return x.reshape(*shape)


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
    shape = list(x.shape)
    for axis in sorted(resolve_axes(axes, x.rank + len(axes))):
        shape.insert(axis, 1)
    return x.reshape(*shape)


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*node.integers("perm", range(x.rank)[::-1]))


@converts("Concat")
def concatenate(node: Node) -> Tensor:
    axis, pieces = node.integer("axis"), node.inputs()
    axis = resolve_axis(axis, pieces[0].rank)
    require(len({piece.rank for piece in pieces}) == 1, "its inputs differ in rank")
    return concat([piece for piece in pieces if piece.shape[axis] != 0] or pieces, axis)


@converts("Expand")
def expand(node: Node) -> Tensor:
    shape = _counts(node, "shape")
    x = node.input().with_rank(len(shape))
    shape = (1,) * (x.rank - len(shape)) + shape
    return x.broadcast(tuple(a if b == 1 else b for a, b in zip(x.shape, shape, strict=True)))


@converts("Tile")
def tile(node: Node) -> Tensor:
    repeats, x = _counts(node, "repeats"), node.input()
    require(len(repeats) == x.rank, f"{len(repeats)} repeats do not fit {x.type}")
    for axis, times in enumerate(repeats):
        if times != 1:
            outer, extent, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            x = x.reshape(*outer, 1, extent, *inner).broadcast((*outer, times, extent, *inner))
            x = x.reshape(*outer, times * extent, *inner)
    return x


def _blocks(node: Node) -> tuple[Tensor, int, bool]:
    """The map, the side of a block, and whether a channel's place in its block varies slowest."""
    side, block_first = node.integer("blocksize"), node.choice("mode", ["DCR", "CRD"]) == "DCR"
    require(side >= 1, f"the block size is {side}")
    x = node.input()
    require(x.rank == 4, f"expected NCHW data, not {x.type}")
    return x, side, block_first


@converts("DepthToSpace")
def depth_to_space(node: Node) -> Tensor:
    x, side, block_first = _blocks(node)
    batch, depth, height, width = x.shape
    channels = depth // side**2
    if block_first:
        x = x.reshape(batch, side, side, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, channels, side, side, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, channels, height * side, width * side)


@converts("SpaceToDepth")
def space_to_depth(node: Node) -> Tensor:
    x, side, block_first = _blocks(node)
    batch, channels, height, width = x.shape
    x = x.reshape(batch, channels, height // side, side, width // side, side)
    x = x.transpose(0, 3, 5, 1, 2, 4) if block_first else x.transpose(0, 1, 3, 5, 2, 4)
    return x.reshape(batch, channels * side**2, height // side, width // side)
