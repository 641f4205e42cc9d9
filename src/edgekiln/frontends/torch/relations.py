"""Sizes of inputs that follow from one another, as a mask's length does from a cache's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from edgekiln.ir import Shape
from edgekiln.symbolic import Dim, Expr, bounds


def size_name(size: Any) -> int | str:
    """Equal for sizes that tracing has proved equal."""
    if isinstance(size, int):
        return size
    formula = size.node.expr
    return int(formula) if formula.is_Integer else str(formula)


class Relation(NamedTuple):
    """A size is `factor` times the one named `base`, plus `offset`."""

    base: str
    factor: int
    offset: int

    def over(self, bases: int | range) -> int | range:
        if isinstance(bases, int):
            return self.factor * bases + self.offset
        first, last = (self.factor * x + self.offset for x in (bases[0], bases[-1]))
        return range(first, last + 1, self.factor * bases.step)


def relations(sizes: Iterable[Any]) -> dict[str, Relation]:
    """By name, those of the traced sizes that rise in step with another of them."""
    lines = defaultdict(set)
    for formula in (size.node.expr for size in sizes if not isinstance(size, int)):
        offset, term = formula.as_coeff_Add()
        factor, variable = term.as_coeff_Mul()
        if factor.is_Integer and offset.is_Integer and factor > 0:
            lines[variable].add((int(factor), int(offset), str(formula)))
    return {
        name: Relation(base, factor // unit, offset - factor // unit * start)
        for (unit, start, base), *others in map(sorted, lines.values())
        for factor, offset, name in others
        if factor % unit == 0
    }


def related(traced: Mapping[str, Sequence[Any]], shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    """The inputs' shapes, where a range that follows from another has that one's symbol."""
    axes = {x: list(zip(map(size_name, traced[x]), shapes[x], strict=True)) for x in traced}
    dims = dict(axis for each in axes.values() for axis in each)
    known = relations(size for sizes in traced.values() for size in sizes)

    def settled(name: int | str, dim: Dim) -> Dim:
        if isinstance(dim, Expr) and (relation := known.get(str(name))):
            implied = dims[relation.base] * relation.factor + relation.offset
            if bounds(implied) == bounds(dim) and _steps(implied) == _steps(dim):
                return implied
        return dim

    return {x: tuple(settled(*axis) for axis in each) for x, each in axes.items()}


def _steps(dim: Dim) -> list[int]:
    return list(dim.terms.values()) if isinstance(dim, Expr) else []
