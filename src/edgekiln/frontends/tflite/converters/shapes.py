"""Operators that measure, make or rearrange tensors."""

from dataclasses import replace
from itertools import chain

import numpy as np

from edgekiln import ops
from edgekiln.frontends import limits, shaping
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor, concat, constant
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import activated
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node, resolve_axes, zero_point
from edgekiln.ir import require
from edgekiln.symbolic import Dim, ceil_div, lower, maximum, product


def _dims_as_result(node: Node, dims: object) -> Tensor:
    require(node.result_dtype.is_integer, "its result must hold integers")
    return constant(node.builder, np.array(dims, object), node.result_dtype)


def _sizes(node: Node, index: int, what: str) -> tuple[Dim, ...]:
    sizes = tuple(node.dims(index, what))
    require(all(lower(size) >= 0 for size in sizes), f"its {what} cannot be {list(sizes)}")
    return sizes


def _stretched(x: Tensor, shape: tuple[Dim, ...]) -> Tensor:
    limits.check_tensor(replace(x.type, shape=shape))
    return x.broadcast(shape)


@converts("SHAPE", takes_quantized=True)
def shape(node: Node) -> Tensor:
    node.options(options.Typed)
    return _dims_as_result(node, node.input().shape)


@converts("RANK", takes_quantized=True)
def rank(node: Node) -> Tensor:
    return _dims_as_result(node, node.input().rank)


@converts("BROADCAST_ARGS")
def broadcast_shapes(node: Node) -> Tensor:
    shapes = [_sizes(node, index, "shapes") for index in (0, 1)]
    longest = max(map(len, shapes))
    padded = [(1,) * (longest - len(shape)) + shape for shape in shapes]
    return _dims_as_result(node, ops.broadcast_shapes(padded))


@converts("DENSIFY", takes_quantized=True)
def densify(node: Node) -> Tensor:
    """Constants are dense once they are read."""
    return node.input()


@converts("RESHAPE", takes_quantized=True)
def reshape(node: Node) -> Tensor:
    x, dims = node.input(), list[Dim](node.options(options.Reshape).new_shape)
    if node.has_input(1) and node.input(1).rank == 1:
        dims = node.dims(1, "shape")
    elif dims == [0]:  # How the first converters wrote a scalar's shape.
        dims = []
    if -1 in dims:
        rest = product(dim for dim in dims if dim != -1)
        require(dims.count(-1) == 1 and rest != 0, f"cannot reshape {x.type} to {dims}")
        dims[dims.index(-1)] = x.type.size // rest
    require(all(lower(dim) >= 0 for dim in dims), f"cannot reshape {x.type} to {dims}")
    return x.reshape(*dims)


@converts("SQUEEZE", takes_quantized=True)
def squeeze(node: Node) -> Tensor:
    x = node.input()
    axes = resolve_axes(node.options(options.Squeeze).squeeze_dims, x.rank)
    if not axes:
        is_unsure = any(
            dim != 1 and not isinstance(dim, int) and lower(dim) <= 1 for dim in x.shape
        )
        refuse_if(is_unsure, "which axes have size 1 depends on the input's size")
        axes = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    return x.squeeze(axes)


def _with_new_axis(x: Tensor, axis: int) -> Tensor:
    axis = resolve_axis(axis, x.rank + 1)
    return x.reshape(*x.shape[:axis], 1, *x.shape[axis:])


@converts("EXPAND_DIMS", takes_quantized=True)
def expand_dims(node: Node) -> Tensor:
    return _with_new_axis(node.input(), node.integer(1, "axis"))


@converts("TRANSPOSE", takes_quantized=True)
def transpose(node: Node) -> Tensor:
    x = node.input()
    return x.transpose(*(resolve_axis(axis, x.rank) for axis in node.integers(1, "order")))


@converts("CONCATENATION")
def concatenation(node: Node) -> Tensor:
    settings = node.options(options.Concatenation)
    axis = resolve_axis(settings.axis, node.input().rank)
    return activated(concat(node.inputs(), axis), settings.activation)


@converts("PACK", takes_quantized=True)
def pack(node: Node) -> Tensor:
    settings, parts = node.options(options.Pack), node.inputs()
    require(len(parts) == settings.count, f"it must have {settings.count} inputs")
    axis = resolve_axis(settings.axis, node.input().rank + 1)
    return concat([_with_new_axis(part, axis) for part in parts], axis)


@converts("BROADCAST_TO", takes_quantized=True)
def broadcast_to(node: Node) -> Tensor:
    return _stretched(node.input(), _sizes(node, 1, "shape"))


@converts("FILL", takes_quantized=True)
def fill(node: Node) -> Tensor:
    return _stretched(node.input(1).reshape(), _sizes(node, 0, "shape"))


@converts("ZEROS_LIKE")
def zeros_like(node: Node) -> Tensor:
    return node.input().full(node.input().shape, 0)


@converts("TILE", takes_quantized=True)
def tile(node: Node) -> Tensor:
    x, counts = node.input(), _sizes(node, 1, "multiples")
    require(len(counts) == x.rank, f"{len(counts)} multiples do not fit {x.type}")
    pairs = list(zip(counts, x.shape, strict=True))
    spaced = x.reshape(*chain.from_iterable((1, dim) for dim in x.shape))
    repeated = _stretched(spaced, tuple(chain.from_iterable(pairs)))
    return repeated.reshape(*map(product, pairs))


@converts("RANGE")
def arithmetic_sequence(node: Node) -> Tensor:
    start, limit, step = (node.input(index).reshape() for index in range(3))
    span = limit - start
    if span.data is None or step.data is None or step.is_symbolic:
        raise Unsupported("its length must be known at compile time")
    require(step.data != 0, "its step is 0")
    if start.dtype.is_float:
        refuse_if(span.is_symbolic, "a range of floats must have a fixed length")
        count: Dim = int(np.ceil(np.abs(span.data / step.data)))
    else:
        count = ceil_div(span.data.item() * int(np.sign(step.data)), abs(step.data.item()))
    is_backwards = not span.is_symbolic and np.sign(span.data) == -np.sign(step.data)
    require(not is_backwards, "its step leads away from its limit")
    limits.check_tensor(replace(start.type, shape=(count,)))
    return start.counting(maximum(count, 0)) * step + start


@converts("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", takes_quantized=True)
def move_blocks(node: Node) -> Tensor:
    block, x = node.options(options.Block).block_size, node.input()
    require(x.rank == 4 and block >= 1, f"blocks of {block} do not fit {x.type}")
    batch, height, width, depth = x.shape
    if node.kind == "SPACE_TO_DEPTH":
        x = x.reshape(batch, height // block, block, width // block, block, depth)
        shape = batch, height // block, width // block, depth * block**2
    else:
        x = x.reshape(batch, height, width, block, block, depth // block**2)
        shape = batch, height * block, width * block, depth // block**2
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(*shape)


def _blocks_and_margins(node: Node, x: Tensor) -> tuple[list[int], list[int], list[int]]:
    blocks, margins = node.integers(1, "block shape"), node.integers(2, "margins")
    fits = len(blocks) == x.rank - 2 > 0 and len(margins) == 2 * len(blocks)
    require(fits and min(blocks) >= 1 and min(margins) >= 0, f"its blocks do not fit {x.type}")
    return blocks, margins[::2], margins[1::2]


@converts("SPACE_TO_BATCH_ND", takes_quantized=True)
def space_to_batch(node: Node) -> Tensor:
    x = node.input()
    blocks, before, after = _blocks_and_margins(node, x)
    x = x.pad([0, *before, 0], [0, *after, 0], zero_point(node.operator.outputs[0]))
    return shaping.space_to_batch(x, blocks)


@converts("BATCH_TO_SPACE_ND", takes_quantized=True)
def batch_to_space(node: Node) -> Tensor:
    x = node.input()
    blocks, before, after = _blocks_and_margins(node, x)
    x = shaping.batch_to_space(x, blocks)
    for axis, (first, last) in enumerate(zip(before, after, strict=True), 1):
        x = x.slice(axis, first, x.shape[axis] - first - last)
    return x
