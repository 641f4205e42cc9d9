"""Operations that read or write at indices, which may arrive at run time."""

import numpy as np

from edgekiln.frontends import addressing
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.ir import require
from edgekiln.symbolic import product

_REDUCTIONS = {"none": "replace", "sum": "sum", "prod": "prod", "min": "min", "max": "max"}


@converts("Gather")
def gather(node: Node) -> Tensor:
    batch_axes = node.attributes.integer("batch_dims", 0)
    return addressing.gather_in_batches(node.input(), node.axis(2), node.indices(1), batch_axes)


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    x = node.input()
    axis = resolve_axis(node.attributes.integer("axis"), x.rank)
    return addressing.gather_elements(x, axis, node.indices(1).as_positions(x.shape[axis]))


@converts("GatherND")
def gather_nd(node: Node) -> Tensor:
    batch = node.attributes.integer("batch_dims", 0)
    y = addressing.gather_nd(node.input(), node.indices(1), batch)
    return y.reshape(product(y.shape[:batch]), *y.shape[batch:]) if batch and node.opset < 8 else y


@converts("ScatterUpdate")
def scatter_slices(node: Node) -> Tensor:
    x, indices, updates, axis = node.input(), node.indices(1), node.input(2), node.axis(3)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    fits = updates.shape == (*before, *indices.shape, *after)
    require(fits, f"the updates {updates.type} do not fit {x.type}")
    updates = updates.reshape(*before, indices.type.size, *after)
    positions = indices.reshape(indices.type.size).as_positions(x.shape[axis])
    if positions.data is not None and isinstance(extent := x.shape[axis], int):
        # Slices' bounds are often put together like this, and so they stay known.
        sources = np.arange(extent)
        sources[positions.data] = extent + np.arange(positions.data.size)
        return concat([x, updates], axis).take(axis, sources)
    y = addressing.scatter_rows(
        x.move_axis(axis, 0), 1, positions, updates.move_axis(axis, 0), "replace"
    )
    return y.move_axis(0, axis)


@converts("ScatterElementsUpdate")
def scatter_elements(node: Node) -> Tensor:
    kind = node.attributes.choice("reduction", [*_REDUCTIONS, "mean"], "none")
    is_fresh = kind != "none" and not node.attributes.flag("use_init_val", True)
    refuse_if(is_fresh, "a reduction that leaves out the initial value is not supported")
    x, axis = node.input(), node.axis(3)
    positions = node.indices(1).as_positions(x.shape[axis])
    return addressing.scatter_elements(
        x, axis, positions, node.input(2), _REDUCTIONS.get(kind, kind)
    )


@converts("ScatterNDUpdate")
def scatter_nd(node: Node) -> Tensor:
    kind = node.attributes.choice("reduction", [*_REDUCTIONS, "sub"], "none")
    updates = -node.input(2) if kind == "sub" else node.input(2)
    return addressing.scatter_nd(
        node.input(), node.indices(1), updates, _REDUCTIONS.get(kind, "sum")
    )


@converts("ReverseSequence")
def reverse_sequences(node: Node) -> Tensor:
    x = node.input()
    batch, time = resolve_axes(map(node.attributes.integer, ["batch_axis", "seq_axis"]), x.rank)
    return addressing.reverse_sequences(x, node.input(1), batch, time)
