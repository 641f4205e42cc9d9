"""Operators that read or write at indices, which may arrive at run time."""

from collections.abc import Sequence

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends import addressing, selection
from edgekiln.frontends.reducing import running_total
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, aligned
from edgekiln.frontends.torch.converters.registry import converts
from edgekiln.frontends.torch.node import Node, Operand, axis_of
from edgekiln.ir import Shape
from edgekiln.symbolic import product

_REDUCTIONS = {"sum": "sum", "prod": "prod", "amax": "max", "amin": "min"}


@converts("embedding")
def embedding(node: Node, table: Tensor, indices: Tensor, *_: object) -> Tensor:
    return addressing.gather(table, 0, indices, from_end=False)


@converts("index_select")
def index_select(node: Node, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return addressing.gather(x, axis_of(x, dim), indices.with_rank(1), from_end=False)


@converts("gather")
def gather(node: Node, x: Tensor, dim: int, indices: Tensor, *_: object) -> Tensor:
    axis = axis_of(x, dim)
    return addressing.gather_elements(x, axis, indices.as_positions(x.shape[axis], from_end=False))


@converts("scatter.src scatter.value scatter_add scatter_reduce.two")
def scatter(
    node: Node,
    x: Tensor,
    dim: int,
    indices: Tensor,
    updates: Operand,
    reduction: str = "sum",
    includes_itself: bool = True,
) -> Tensor:
    refuse_if(reduction not in _REDUCTIONS, f"the reduction {reduction!r} is not supported")
    refuse_if(not includes_itself, "include_self=False is not supported")
    axis, updates = axis_of(x, dim), node.tensor(updates, x.dtype)
    for other in range(updates.rank):  # They may be larger than the indices.
        updates = updates.slice(other, 0, indices.shape[other])
    positions = indices.as_positions(x.shape[axis], from_end=False)
    kind = "replace" if node.kind == "scatter" else _REDUCTIONS[reduction]
    return addressing.scatter_elements(x, axis, positions, updates.broadcast(indices.shape), kind)


class _Subscript:
    """NumPy's advanced indexing, as row numbers into `table`, which has the indexed axes first."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        listed = [y for index in indices for y in _unmasked(index)]
        self.axes = [axis for axis, index in enumerate(listed) if index]
        self.order = [*self.axes, *(axis for axis in range(x.rank) if axis not in self.axes)]
        self.table = x.transpose(*self.order)
        pairs = zip(aligned([index for index in listed if index]), self.table.shape, strict=False)
        positions = [index.as_positions(extent) for index, extent in pairs]
        self.rows = addressing.row_numbers(positions, self.table.shape[: len(self.axes)])
        # The indices' axes take the place of indexed ones that are neighbours, and else come first.
        self.place = self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0


def _unmasked(index: Tensor | None) -> list[Tensor | None]:
    if index is None or index.dtype not in (DType.bool, DType.u8):
        return [index]
    found = selection.true_positions(index.cast(DType.bool).reshape(index.type.size))
    return [*selection.coordinates(found, index.shape)]


@converts("index.Tensor")
def index(node: Node, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) == 1 and given[0][1].dtype in (DType.i32, DType.i64):
        return addressing.gather(x, *given[0])
    at = _Subscript(x, indices)
    depth, rest = len(at.axes), at.table.shape[len(at.axes) :]
    table = at.table.reshape(product(at.table.shape[:depth]), *rest)
    return table.move_axis(0, at.place).gather(at.place, at.rows)


@converts("index_put")
def index_put(
    node: Node, x: Tensor, indices: Sequence[Tensor | None], updates: Tensor, accumulates: bool
) -> Tensor:
    mask, updates = indices[0], updates.cast(x.dtype)
    if mask and mask.dtype == DType.bool and len(indices) == updates.type.size == 1:
        value = updates.reshape()
        return mask.along(0, x.rank).select(x + value if accumulates else value, x)
    at = _Subscript(x, indices)
    depth, rest, rank = len(at.axes), at.table.shape[len(at.axes) :], at.rows.rank
    shape = (*rest[: at.place], *at.rows.shape, *rest[at.place :])
    updates = updates.reshape(*updates.shape[max(updates.rank - len(shape), 0) :]).broadcast(shape)
    own = range(at.place, at.place + rank)
    updates = updates.transpose(*own, *(axis for axis in range(len(shape)) if axis not in own))
    y = addressing.scatter_rows(
        at.table, depth, at.rows, updates, "sum" if accumulates else "replace"
    )
    return y.transpose(*map(at.order.index, range(x.rank)))


@converts("masked_scatter")
def masked_scatter(node: Node, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    shape, (_, flat) = _common_shape(x, mask), _flattened_together(x, mask)
    numbers = flat.select(running_total(flat.cast(DType.i32), "sum", 0) - 1, 0)
    taken = addressing.gather(source.reshape(source.type.size), 0, numbers)
    return mask.select(taken.reshape(*shape), x)


@converts("masked_select")
def masked_select(node: Node, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = _flattened_together(x, mask)
    return selection.compress(x, 0, mask)


def _flattened_together(*tensors: Tensor) -> list[Tensor]:
    shape = _common_shape(*tensors)
    return [x.broadcast(shape).reshape(product(shape)) for x in tensors]


def _common_shape(*tensors: Tensor) -> Shape:
    return ops.broadcast_shapes([x.shape for x in aligned(tensors)])


@converts("nonzero")
def nonzero(node: Node, x: Tensor) -> Tensor:
    return selection.non_zero(x).transpose(1, 0)
