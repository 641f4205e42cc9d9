"""Translating one core graph, node by node. Each kind of op has a list of forms to try."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

from edgekiln.dtypes import DType
from edgekiln.errors import CompilerError
from edgekiln.ir import Graph, Node, Op, Shape, Value
from edgekiln.ops import Reshape
from edgekiln.symbolic import Atom, Dim, Expr, Least, Quotient, lower, product, slope
from edgekiln.writer.draft import Draft, Wire

_Form: TypeAlias = Callable[["Scope", Any, Node], Wire | Sequence[Wire] | None]
_F = TypeVar("_F", bound=_Form)

_FORMS: dict[type[Op], list[_Form]] = defaultdict(list)


def writes(*kinds: type[Op], first: bool = False) -> Callable[[_F], _F]:
    """Declare a form, which gives a node's results, or None if it does not apply.

    One that goes `first` restores an idiom. It may read past its operands, whose own nodes are
    dropped if nothing else needs them.
    """

    def declare(form: _F) -> _F:
        for kind in kinds:
            _FORMS[kind].insert(0 if first else len(_FORMS[kind]), form)
        return form

    return declare


class Scope:
    """The wires that stand for one graph's values and dimensions."""

    def __init__(self, draft: Draft, graph: Graph, outer: Scope | None = None) -> None:
        self.draft, self._graph, self._users = draft, graph, graph.users()
        self._wires: dict[Value, Wire] = {}
        self._sizes: dict[Dim, Wire] = dict(outer._sizes) if outer else {}
        self.counted: dict[Dim, Wire] = dict(outer.counted) if outer else {}
        """For each length that the data decides, the positions below it."""

    def run(self, inputs: Sequence[Wire]) -> list[Wire]:
        for value, wire in zip(self._graph.inputs, inputs, strict=True):
            self._define(value, wire)
        for node in self._graph.nodes:
            self.draft.origin = node.origins[0] if node.origins else ""
            for value, wire in zip(node.results, self._written(node), strict=True):
                self._define(value, wire)
        return [self[value] for value in self._graph.outputs.values()]

    def nested(self, graph: Graph, inputs: Sequence[Wire]) -> list[Wire]:
        return Scope(self.draft, graph, self).run(inputs)

    def __getitem__(self, value: Value) -> Wire:
        return self._wires[value]

    def operands(self, node: Node) -> list[Wire]:
        return [self[value] for value in node.inputs]

    def used_once(self, value: Value) -> bool:
        return len(self._users[value]) == 1

    def _written(self, node: Node) -> Sequence[Wire]:
        for form in _FORMS[type(node.op)]:
            if (results := form(self, node.op, node)) is not None:
                return [results] if isinstance(results, Wire) else results
        raise CompilerError(f"{node.op.mnemonic} has no form in ONNX")

    def _define(self, value: Value, wire: Wire) -> None:
        self._wires[value] = wire
        if wire.data is None or wire.data.size > 1:  # Single numbers are shared.
            wire.name = wire.name or value.name
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, Expr) and len(dim.symbols) == 1:
                (unknown,) = dim.symbols
                if unknown.dim not in self._sizes and isinstance(step := slope(dim, unknown), int):
                    self._sizes[dim] = size = wire.size(axis)
                    self._sizes[unknown.dim] = (size - dim.constant) / step

    # Dimensions

    def size(self, dim: Dim) -> Wire:
        """As an i64 vector of one element."""
        if not isinstance(dim, Expr):
            return self.draft.integers(dim)
        if dim not in self._sizes:
            terms = (
                reduce(Wire.__mul__, map(self._atom, monomial)) * coefficient
                for monomial, coefficient in dim.terms.items()
            )
            self._sizes[dim] = reduce(Wire.__add__, terms) + dim.constant
        return self._sizes[dim]

    def sizes(self, dims: Sequence[Dim]) -> Wire:
        fixed = [dim for dim in dims if isinstance(dim, int)]
        if len(fixed) == len(dims):
            return self.draft.integers(*fixed)
        first, *others = map(self.size, dims)
        return first.op("Concat", *others, axis=0) if others else first

    def counting(self, count: Dim) -> Wire:
        """The i64 vector 0, 1, ... `count` - 1."""
        return self.draft.constant(0, DType.i64).op("Range", self.size(count).reshape(), 1)

    def full(self, shape: Shape, number: float, dtype: DType) -> Wire:
        return self.draft.constant(number, dtype).op("Expand", self.sizes(shape))

    def _atom(self, atom: Atom) -> Wire:
        match atom:
            case Least(left, right):
                return self.size(left).op("Min", self.size(right))
            case Quotient(dividend, divisor):
                lift = max(0, -(lower(dividend) // max(lower(divisor), 1)))  # Div truncates.
                by = self.size(divisor) if lower(divisor) else self.size(divisor).op("Max", 1)
                return self.size(dividend + lift * divisor) / by - lift
        return self._sizes[atom.dim]

    def reshaped(self, value: Value, shape: Shape) -> Wire:
        """With a constant list of sizes wherever Reshape's 0 and -1 allow one."""
        while isinstance(value.op, Reshape) and value.shape != shape:
            (value,) = value.operands
        wire = self[value]
        if value.shape == shape:
            return wire
        if lower(product(shape)) == 0:
            return wire.op("Reshape", self.sizes(shape), since=14, allowzero=1)
        listed = [
            0 if isinstance(dim, Expr) and value.shape[axis : axis + 1] == (dim,) else dim
            for axis, dim in enumerate(shape)
        ]
        if sum(isinstance(dim, Expr) for dim in listed) > 1:
            return wire.op("Reshape", self.sizes(listed))
        return wire.reshape(*(dim if isinstance(dim, int) else -1 for dim in listed))
