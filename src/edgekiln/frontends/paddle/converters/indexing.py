"""Operators that pick elements by indices or by their values."""

from edgekiln.dtypes import DType
from edgekiln.frontends import addressing, selection
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.tensor import Tensor


@converts("gather", inputs="X Index Axis")
@converts("index_select", inputs="X Index")
def gather(node: Node) -> Tensor:
    x, index = node.input(), node.indices("Index")
    axis = node.axis(x.rank, "Axis", "dim", "axis", default=0)
    return addressing.gather(x, axis, _without_column(index))


def _without_column(index: Tensor) -> Tensor:
    """A list of indices may come as a column."""
    return index.squeeze([1]) if index.shape[1:] == (1,) else index


@converts("embedding", "lookup_table", inputs="Ids W")
def embedding(node: Node) -> Tensor:
    ids, blank = node.indices("Ids"), node.integer("padding_idx", default=-1)
    ids = ids.reshape(*ids.shape[:-1]) if node.kind == "lookup_table" else ids
    rows = addressing.gather(node.input("W"), 0, ids, from_end=False)
    if blank == -1:
        return rows
    return ids.map("equal", blank).along(0, rows.rank).select(rows.scalar(0), rows)


@converts("gather_nd", inputs="X Index")
def gather_nd(node: Node) -> Tensor:
    return addressing.gather_nd(node.input(), node.indices("Index"))


@converts("index_sample", inputs="X Index")
def index_sample(node: Node) -> Tensor:
    x = node.input()
    return addressing.gather_elements(x, 1, node.indices("Index").as_positions(x.shape[1]))


@converts("take_along_axis", inputs="Input Index", outputs="Result")
def take_along_axis(node: Node) -> Tensor:
    x = node.input("Input")
    axis = node.axis(x.rank, "Axis", "axis")
    return addressing.gather_elements(x, axis, node.indices("Index").as_positions(x.shape[axis]))


@converts("scatter", inputs="X Ids Updates")
def scatter(node: Node) -> Tensor:
    """Updates that do not overwrite each other still replace what was there."""
    x, updates = node.input(), node.input("Updates")
    rows = _without_column(node.indices("Ids")).as_positions(x.shape[0])
    if node.flag("overwrite", default=True):
        return addressing.scatter_rows(x, 1, rows, updates, "replace")
    cleared = addressing.scatter_rows(x, 1, rows, updates.full(updates.shape, 0), "replace")
    return addressing.scatter_rows(cleared, 1, rows, updates, "sum")


@converts("scatter_nd_add", inputs="X Index Updates")
def scatter_add(node: Node) -> Tensor:
    return addressing.scatter_nd(node.input(), node.indices("Index"), node.input("Updates"), "sum")


@converts("one_hot", inputs="X depth_tensor")
def one_hot(node: Node) -> Tensor:
    x = node.indices("X")
    return selection.one_hot(x, node.dim("depth_tensor", "depth"), x.rank).cast(DType.f32)


@converts("nonzero", inputs="Condition")
def non_zero(node: Node) -> Tensor:
    return selection.non_zero(node.input("Condition")).transpose(1, 0)


@converts("masked_select", inputs="X Mask", outputs="Y")
def masked_select(node: Node) -> Tensor:
    x, size = node.input(), node.input().type.size
    return selection.compress(
        x.reshape(size), 0, node.input("Mask").broadcast(x.shape).reshape(size)
    )


@converts("topk", "top_k", inputs="X K", outputs="Out Indices")
def top_k(node: Node) -> Results:
    x = node.input()
    axis, largest = node.axis(x.rank, default=-1), node.flag("largest", default=True)
    values, positions = selection.top_k(x, axis, node.dim("K", "k"), largest=largest)
    return [values, positions.cast(DType.i64)]


@converts("argsort", outputs="Out Indices")
def sort(node: Node) -> Results:
    x = node.input()
    axis = node.axis(x.rank, default=-1)
    values, positions = selection.top_k(x, axis, x.shape[axis], largest=node.flag("descending"))
    return [values, positions.cast(DType.i64)]
