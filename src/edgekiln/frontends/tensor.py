"""Building graphs by writing formulas, as in `x * (x * alpha + beta).clip(0, 1)`.

Operands broadcast as in NumPy. Whatever is constant is folded at once, so that shape arithmetic is
known by the time a node needs it, and a step that would change nothing adds no node.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends import dimensions, limits
from edgekiln.frontends.refusal import NotForAllSizes, Unsupported
from edgekiln.ir import Builder, InvalidGraph, Op, Shape, TensorType, Value, fold
from edgekiln.ir.graph import infer
from edgekiln.symbolic import Dim, lower, symbol, upper

Operand: TypeAlias = "Tensor | float"

_LONGEST_TABLE = 1 << 16
_LENGTH_NUMBERS = itertools.count()
_LENGTHS: WeakKeyDictionary[Value, dict[Hashable, Dim]] = WeakKeyDictionary()
_COMMUTATIVE = {"add", "mul", "max", "min", "and", "or", "equal"}


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value, and the builder to which operations on it add nodes."""

    builder: Builder
    value: Value
    dtype: DType
    """The IR keeps symbolic dimensions as i64 whatever a model casts them to. This remembers."""

    @property
    def type(self) -> TensorType:
        return replace(self.value.type, dtype=self.dtype) if self.is_symbolic else self.value.type

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def data(self) -> Array | None:
        """The elements, if they are known now."""
        return self.value.constant

    @property
    def is_symbolic(self) -> bool:
        """Whether the elements, as opposed to the shape, include symbolic dimensions."""
        return (data := self.data) is not None and data.dtype == object

    def constant(self, data: Array) -> Tensor:
        """A constant in the same graph."""
        return constant(self.builder, data)

    def scalar(self, number: float) -> Tensor:
        """A constant of the same element type."""
        with np.errstate(over="ignore"):
            return self.constant(np.array(number, self.dtype.numpy))

    def full(self, shape: Shape, number: float) -> Tensor:
        return self.scalar(number).broadcast(shape)

    # Arithmetic

    def map(self, function: str, *others: Operand) -> Tensor:
        operands = aligned([self, *map(self._operand, others)])
        if function in _COMMUTATIVE:  # Passes look for constants on the right.
            operands.sort(key=lambda operand: operand.data is not None)
        return apply(ops.Map(function), *operands)

    def __add__(self, other: Operand) -> Tensor:
        return self.map("add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.map("sub", other)

    def __mul__(self, other: Operand) -> Tensor:
        return self.map("mul", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.map("div", other)

    def __rtruediv__(self, number: float) -> Tensor:
        return self.scalar(number) / self

    def __neg__(self) -> Tensor:
        return self.map("neg")

    def __abs__(self) -> Tensor:
        return self.map("abs")

    def __invert__(self) -> Tensor:
        return self.map("not")

    def __lt__(self, other: Operand) -> Tensor:
        return self.map("less", other)

    def __gt__(self, other: Operand) -> Tensor:
        return self._operand(other) < self

    def __le__(self, other: Operand) -> Tensor:
        return self.map("less_equal", other)

    def __ge__(self, other: Operand) -> Tensor:
        return self._operand(other) <= self

    def __and__(self, other: Operand) -> Tensor:
        return self.map("and", other)

    def __or__(self, other: Operand) -> Tensor:
        return self.map("or", other)

    def clip(self, least: Operand, most: Operand) -> Tensor:
        return self.map("max", least).map("min", most)

    def select(self, yes: Tensor, no: Operand) -> Tensor:
        """`yes` where this is true, and `no` elsewhere."""
        return apply(ops.Select(), *aligned([self, yes, yes._operand(no)]))

    def cast(self, dtype: DType) -> Tensor:
        return self if dtype == self.dtype else apply(ops.Cast(dtype), self)

    def widened(self) -> Tensor:
        """In at least single precision, for formulas whose steps half precision would spoil."""
        return self.cast(DType.f32) if self.dtype == DType.f16 else self

    def checked(self, is_fine: Tensor, problem: str) -> Tensor:
        """The same elements. Wherever `is_fine` is false, the run fails and names the node."""
        node = self.builder.origins[0] if self.builder.origins else ""
        return apply(ops.Checked(f"node {node!r}: {problem}"), *aligned([self, is_fine]))

    def as_positions(self, extent: Dim, *, from_end: bool = True) -> Tensor:
        """Indices as i32 positions inside an axis. Negative ones may count `from_end`."""
        index = self.cast(DType.i64)
        size = index.size(extent)
        index = (index < 0).select(index + size, index) if from_end else index
        is_inside = (index >= 0) & (index < size)
        return index.checked(is_inside, "an index is out of range").cast(DType.i32)

    def size(self, dim: Dim) -> Tensor:
        """A dimension as a scalar of the same element type. One that varies is a sum of ones."""
        if isinstance(dim, int):
            return self.scalar(dim)
        ones = self.constant(np.ones((), np.int32)).broadcast((dim - lower(dim),))
        return (ones.reduce("sum", [0]).reshape().cast(DType.i64) + lower(dim)).cast(self.dtype)

    def counting(self, count: Dim) -> Tensor:
        """The vector 0, 1, ... `count` - 1, of the same element type."""
        if isinstance(count, int) or upper(count) <= _LONGEST_TABLE:
            table = np.arange(upper(count)).astype(self.dtype.numpy)
            return self.constant(table).slice(0, 0, count)
        ones = self.constant(np.ones((), np.int32)).broadcast((count,))
        return (apply(ops.Accumulate("sum", 0), ones) - 1).cast(self.dtype)

    def positions(self, axis: int) -> Tensor:
        """Each element's i32 position along `axis`. The other axes have size 1."""
        return (
            self.constant(np.zeros((), np.int32)).counting(self.shape[axis]).along(axis, self.rank)
        )

    def at_run_time(self) -> Tensor:
        """The same elements, with any symbolic dimension among them computed by the graph."""
        if self.data is None or not self.is_symbolic:
            return self
        return concat([self.size(dim).reshape(1) for dim in self.data.flat], 0).reshape(*self.shape)

    def _operand(self, other: Operand) -> Tensor:
        return other if isinstance(other, Tensor) else self.scalar(other)

    # Reductions, whose axes stay with size 1

    def reduce(self, kind: str, axes: Iterable[int]) -> Tensor:
        ordered = tuple(sorted(axes))
        return apply(ops.Reduce(kind, ordered), self) if ordered else self

    def mean(self, axes: Sequence[int]) -> Tensor:
        if not axes:
            return self
        is_narrow = self.dtype.is_integer and self.dtype.size < DType.i64.size
        wide = self.cast(DType.i64) if is_narrow else self.widened()  # The sum could overflow.
        count = reduce(operator.mul, (wide.size(self.shape[axis]) for axis in axes))
        return (wide.reduce("sum", axes) / count).cast(self.dtype)

    # Movement

    def reshape(self, *shape: Dim) -> Tensor:
        return self if shape == self.shape else apply(ops.Reshape(shape), self)

    def with_rank(self, rank: int) -> Tensor:
        """With leading axes of size 1 added, up to `rank`."""
        return self.reshape(*[1] * (rank - self.rank), *self.shape)

    def along(self, axis: int, rank: int) -> Tensor:
        """With axes of size 1 added on both sides, so that the first axis becomes `axis`."""
        return self.reshape(*[1] * axis, *self.shape, *[1] * (rank - axis - self.rank))

    def squeeze(self, axes: Sequence[int]) -> Tensor:
        return self.reshape(*(dim for axis, dim in enumerate(self.shape) if axis not in axes))

    def transpose(self, *order: int) -> Tensor:
        return self if order == tuple(range(self.rank)) else apply(ops.Transpose(order), self)

    def move_axis(self, source: int, target: int) -> Tensor:
        order = list(range(self.rank))
        order.insert(target % self.rank, order.pop(source))
        return self.transpose(*order)

    def broadcast(self, shape: Shape) -> Tensor:
        x = self.with_rank(len(shape))
        return x if shape == x.shape else apply(ops.Broadcast(shape), x)

    def slice(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Tensor:
        op = ops.Slice(axis, start if count != 0 else 0, count, step if count not in (0, 1) else 1)
        return self if op == ops.Slice(axis, 0, self.shape[axis]) else apply(op, self)

    def flipped(self, axis: int) -> Tensor:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def take(self, axis: int, positions: Array) -> Tensor:
        """The slices at `positions`, a vector whose elements the caller knows to be inside."""
        steps = np.diff(positions)
        step = steps[:1].item() if len(steps) else 1
        if isinstance(step, int) and step != 0 and (steps == step).all():
            start = positions[:1].item() if len(positions) else 0
            return self.slice(axis, start, len(positions), step)
        table = self.constant(positions).cast(DType.i32)
        return apply(ops.Gather(axis), self, table)

    def gather(self, axis: int, positions: Tensor) -> Tensor:
        """The slices at i32 `positions` of any shape, which `as_positions` has vouched for."""
        taken = apply(ops.Gather(axis), self, positions.reshape(positions.type.size))
        return taken.reshape(*self.shape[:axis], *positions.shape, *self.shape[axis + 1 :])

    def trimmed(self, axis: int, count: Tensor) -> Tensor:
        """The first `count` positions of an axis, whose size then depends on the data."""
        if (most := upper(self.shape[axis])) == 0:
            return self
        return apply(ops.Trim(axis, _length(count.value, most)), self, count)

    def pad(self, before: Sequence[int], after: Sequence[int], value: float = 0.0) -> Tensor:
        op = ops.Pad(tuple(before), tuple(after), value)
        return apply(op, self) if any(op.before + op.after) else self


def constant(builder: Builder, data: Array, dtype: DType | None = None) -> Tensor:
    """A known tensor. An array of `Dim` objects stands for elements of `dtype`, or else i64."""
    dtype = dtype or DType.of(data)
    if data.dtype == object:
        data = dimensions.settle(data, dtype)
    return Tensor(builder, builder.constant(data), dtype)


def _length(count: Value, most: int) -> Dim:
    """Counts made from one tensor in one way share a symbol, so two uses of a mask fit together."""
    steps = []
    while len(count.operands) == 1 and count.producer and len(count.producer.results) == 1:
        steps.append(count.op)
        (count,) = count.operands
    known = _LENGTHS.setdefault(count, {})
    return known.setdefault((most, *steps), symbol(f"count{next(_LENGTH_NUMBERS)}", 0, most))


def aligned(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The same tensors, all with the highest rank among them."""
    rank = max(tensor.rank for tensor in tensors)
    return [tensor.with_rank(rank) for tensor in tensors]


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else apply(ops.Concat(axis), *tensors)


def apply(op: Op, *operands: Tensor) -> Tensor:
    (result,) = apply_many(op, *operands)
    return result


def apply_many(op: Op, *operands: Tensor) -> list[Tensor]:
    try:
        if any(operand.is_symbolic for operand in operands):
            return _apply_to_dimensions(op, operands)
        return _apply_to_values(op, operands)
    except InvalidGraph as fault:
        if all(operand.type.is_static for operand in operands):
            raise
        raise NotForAllSizes(fault) from None


def _apply_to_values(op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    builder, values = operands[0].builder, [operand.value for operand in operands]
    limits.check_node_count(len(builder.nodes))
    for type in infer(op, values):
        limits.check_tensor(type)
    results = fold(builder, op, values)
    if results is None:
        results = builder.apply_many(op, *values)
    return [Tensor(builder, result, result.dtype) for result in results]


def _apply_to_dimensions(op: Op, operands: Sequence[Tensor]) -> list[Tensor]:
    """Symbolically where that can be done, so that the result may still shape a tensor."""
    inferred = op.infer(*(operand.type for operand in operands))
    types = inferred if isinstance(inferred, tuple) else (inferred,)
    arrays = [operand.data for operand in operands if operand.data is not None]
    if len(arrays) == len(operands) and all(type.is_static for type in types):
        with suppress(Unsupported):
            results = dimensions.compute(op, arrays, types[0].dtype)
            return [constant(operands[0].builder, result, types[0].dtype) for result in results]
    return _apply_to_values(op, [operand.at_run_time() for operand in operands])
