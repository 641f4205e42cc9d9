"""Operators that take positions as data. In TFLite a negative one is out of range."""

from dataclasses import replace

from edgekiln.dtypes import DType
from edgekiln.frontends import addressing, limits, selection
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.ir import require
from edgekiln.symbolic import lower


@converts("GATHER", takes_quantized=True)
def gather(node: Node) -> Tensor:
    settings, x, indices = node.options(options.Gather), node.input(), node.indices(1)
    axis = resolve_axis(settings.axis, x.rank)
    return addressing.gather_in_batches(x, axis, indices, settings.batch_dims, from_end=False)


@converts("GATHER_ND", takes_quantized=True)
def gather_nd(node: Node) -> Tensor:
    return addressing.gather_nd(node.input(), node.indices(1), from_end=False)


@converts("EMBEDDING_LOOKUP", takes_quantized=True)
def embedding_lookup(node: Node) -> Tensor:
    table = node.weights(1) if node.result_dtype.is_float else node.input(1)
    return addressing.gather(table, resolve_axis(0, table.rank), node.indices(0), from_end=False)


@converts("SCATTER_ND")
def scatter_nd(node: Node) -> Tensor:
    indices, updates, shape = node.indices(0), node.input(1), tuple(node.dims(2, "shape"))
    require(all(lower(dim) >= 0 for dim in shape), f"its shape cannot be {list(shape)}")
    limits.check_tensor(replace(updates.type, shape=shape))
    return addressing.scatter_nd(updates.full(shape, 0), indices, updates, "sum", from_end=False)


@converts("DYNAMIC_UPDATE_SLICE", takes_quantized=True)
def update_slice(node: Node) -> Tensor:
    """The start is clamped so that the update lies inside."""
    x, update, starts = node.input(), node.input(1), node.indices(2).cast(DType.i64)
    fits = update.rank == x.rank and starts.shape == (x.rank,)
    fits = fits and all(lower(a - b) >= 0 for a, b in zip(x.shape, update.shape, strict=True))
    require(fits, f"the update {update.type} does not fit {x.type}")
    if update.type.size == 0:
        return x
    is_updated = x.scalar(1).cast(DType.bool)
    for axis, (extent, size) in enumerate(zip(x.shape, update.shape, strict=True)):
        if size != extent:
            start = starts.slice(0, axis, 1).clip(0, starts.size(extent - size))
            sources = starts.counting(extent) - start
            inside = sources.clip(0, starts.size(size - 1))
            update = update.gather(axis, inside.cast(DType.i32))
            is_updated &= inside.map("equal", sources).along(axis, x.rank)
    return is_updated.select(update, x)


@converts("REVERSE_SEQUENCE", takes_quantized=True)
def reverse_sequences(node: Node) -> Tensor:
    settings, x, lengths = node.options(options.ReverseSequence), node.input(), node.indices(1)
    time, batch = (resolve_axis(axis, x.rank) for axis in (settings.seq_dim, settings.batch_dim))
    require(
        time != batch and lengths.shape == (x.shape[batch],), f"its lengths do not fit {x.type}"
    )
    return addressing.reverse_sequences(x, lengths, batch, time)


@converts("ONE_HOT")
def one_hot(node: Node) -> Tensor:
    indices, depth = node.indices(0), node.integer(1, "depth")
    axis = resolve_axis(node.options(options.OneHot).axis, indices.rank + 1)
    require(depth >= 0, f"its depth is {depth}")
    limits.check_tensor(replace(indices.type, shape=(*indices.shape, depth)))
    spaced = indices.reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    is_hot = spaced.map("equal", indices.counting(depth).along(axis, spaced.rank))
    return is_hot.select(node.input(2).reshape(), node.input(3).reshape())


@converts("WHERE")
def where(node: Node) -> Tensor:
    return selection.non_zero(node.input()).transpose(1, 0)
