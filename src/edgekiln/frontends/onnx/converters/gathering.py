"""Ops that read or write at indices, which may arrive at run time."""

from edgekiln.dtypes import DType
from edgekiln.frontends import addressing
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require

_REDUCTIONS = {
    "none": "replace",
    "add": "sum",
    "mul": "prod",
    "max": "max",
    "min": "min",
    "mean": "mean",
}


def _indices(node: Node, position: int = 1) -> Tensor:
    indices = node.input(position)
    require(indices.dtype in (DType.i32, DType.i64), "its indices must be integers")
    return indices


@converts("Gather")
def gather(node: Node) -> Tensor:
    axis, x = node.integer("axis", 0), node.input()
    return addressing.gather(x, resolve_axis(axis, x.rank), _indices(node))


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    axis, x = node.integer("axis", 0), node.input()
    axis = resolve_axis(axis, x.rank)
    return addressing.gather_elements(x, axis, _indices(node).as_positions(x.shape[axis]))


@converts("GatherND")
def gather_nd(node: Node) -> Tensor:
    batch_axes = node.integer("batch_dims", 0)
    return addressing.gather_nd(node.input(), _indices(node), batch_axes)


@converts("Scatter", "ScatterElements")
def scatter_elements(node: Node) -> Tensor:
    axis, kind = node.integer("axis", 0), _REDUCTIONS[node.choice("reduction", _REDUCTIONS)]
    x = node.input()
    axis = resolve_axis(axis, x.rank)
    positions = _indices(node).as_positions(x.shape[axis])
    return addressing.scatter_elements(x, axis, positions, node.input(2), kind)


@converts("ScatterND")
def scatter_nd(node: Node) -> Tensor:
    kind = _REDUCTIONS[node.choice("reduction", _REDUCTIONS)]
    return addressing.scatter_nd(node.input(), _indices(node), node.input(2), kind)


@converts("TensorScatter")
def update_cache(node: Node) -> Tensor:
    axis, mode = node.integer("axis", -2), node.choice("mode", ["linear", "circular"])
    cache, update = node.inputs(2)
    axis = resolve_axis(axis, cache.rank)
    require(axis > 0 and update.rank == cache.rank, f"{update.type} does not fit {cache.type}")
    index = update.positions(axis).cast(DType.i64)
    if node.has_input(2):
        index += _indices(node, 2).cast(DType.i64).along(0, cache.rank)
    if mode == "circular":
        index = index.map("rem", index.size(cache.shape[axis]))
    steps = index.as_positions(cache.shape[axis], from_end=False)
    outer = (*cache.shape[:axis], update.shape[axis])
    require(update.shape == outer + cache.shape[axis + 1 :], f"{update.type} does not fit")
    parts = [*(cache.positions(i) for i in range(axis)), steps]
    rows = addressing.row_numbers(parts, cache.shape[: axis + 1])
    return addressing.scatter_rows(cache, axis + 1, rows, update, "replace")


@converts("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    batch, time = node.integer("batch_axis", 1), node.integer("time_axis", 0)
    require({batch, time} == {0, 1}, "its batch and time axes must be 0 and 1")
    return addressing.reverse_sequences(node.input(), _indices(node), batch, time)
