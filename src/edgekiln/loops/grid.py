"""Work-groups: where an item stands, what its group shares, and how its pointers are aligned."""

import math
from collections.abc import Sequence

from edgekiln.loops import ir
from edgekiln.loops.builder import Builder, Value
from edgekiln.symbolic import Dim, Expr, upper

ALIGNMENT = 16
"""Of a kernel's pointer parameters and its local memory. It is also the widest access."""


class Grid:
    """Makes a function a kernel, which `groups` work-groups of so many `items` each run."""

    def __init__(self, b: Builder, groups: Dim, items: int) -> None:
        self.b, self.groups, self.items = b, groups, items
        b.function.items = items
        self.group = self._position(groups, of_group=True)
        self.item = self._position(items, of_group=False)

    def split(self, position: Dim, extents: Sequence[Dim]) -> list[Dim]:
        """The index at a row-major position, as symbols that are known to lie within `extents`."""
        index = []
        for extent in reversed(extents[1:]):
            index.append(self._within(position % extent, extent))
            position = self.b.named(position // extent)
        return [self._within(position, extents[0]), *reversed(index)] if extents else []

    def local(self, size: int) -> Value:
        result = ir.Register(ir.POINTER)
        return self.b.define(ir.Reserve(result, size), result)

    def barrier(self) -> None:
        """Every item must reach it, as often as the others."""
        self.b.emit(ir.Barrier())

    def _position(self, count: Dim, *, of_group: bool) -> Dim:
        result = ir.Register(ir.WORD)
        number = self.b.define(ir.Position(result, of_group), result)
        return self.b.index(number, 0, max(upper(count) - 1, 0))

    def _within(self, index: Dim, extent: Dim) -> Dim:
        return self.b.index(self.b.word(index), 0, max(upper(extent) - 1, 0))


def factor_of(dim: Dim) -> int:
    """The largest number that is known to divide it, or 0 if it is 0."""
    return math.gcd(dim.constant, *dim.terms.values()) if isinstance(dim, Expr) else abs(dim)


class Alignments:
    """Follows a kernel's pointers for a renderer, since a GPU's wide accesses must be aligned."""

    def __init__(self) -> None:
        self._known: dict[ir.Register, int] = {}

    def note(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Advance(result, pointer, offset):
                self._known[result] = self._of(pointer, offset)
            case ir.Compute(result, "select", (_, yes, no)) if result.type == ir.POINTER:
                self._known[result] = min(self._of(yes), self._of(no))

    def pieces(self, pointer: ir.Operand, offset: Dim, type: ir.Type) -> list[range]:
        """The lanes of a load or a store, in runs that can each be one access."""
        assert type.dtype is not None
        size, found, start = type.dtype.size, [], 0
        while start < type.lanes:
            most = min(self._of(pointer, (offset + start) * size) // size, type.lanes - start)
            found.append(range(start, start := start + (1 << most.bit_length() - 1)))
        return found

    def _of(self, pointer: ir.Operand, offset: Dim = 0) -> int:
        assert isinstance(pointer, ir.Register)
        return math.gcd(self._known.get(pointer, ALIGNMENT), factor_of(offset))
