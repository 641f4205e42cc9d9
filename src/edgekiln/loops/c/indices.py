"""Rendering of index expressions and addresses. The C compiler hoists them out of loops."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from math import prod

from edgekiln.loops.c.lines import Lines
from edgekiln.symbolic import Atom, Dim, Expr, Least, Quotient, Symbol, lower, maximum

_WIDE = "int64_t"


def _size(atom: Atom) -> int:
    return max(1, *map(abs, atom.bounds))


class Indices:
    """Names each quotient, minimum and base address once for a block."""

    def __init__(self, lines: Lines, narrow: str) -> None:
        self._lines, self._narrow = lines, narrow
        self._known: ChainMap[Hashable, str] = ChainMap()
        self._epochs: dict[str, int] = {}
        """How often each variable has changed, which outdates the addresses made from it."""

    @contextmanager
    def block(self) -> Iterator[None]:
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def type(self, index: Dim) -> str:
        """The narrow one, unless some step of the sum might overflow 32 bits."""
        terms, constant = (index.terms, index.constant) if isinstance(index, Expr) else ({}, index)
        sizes = (abs(times) * prod(map(_size, atoms)) for atoms, times in terms.items())
        return self._narrow if abs(constant) + sum(sizes) < 2**31 else _WIDE

    def outdate(self, variables: Iterable[str]) -> None:
        for name in variables:
            self._epochs[name] = self._epochs.get(name, 0) + 1

    def alias(self, unknown: Symbol, name: str) -> None:
        self._known[unknown] = name

    def bind(self, unknown: Symbol, word: str) -> None:
        type = self._type_of(unknown)
        self.alias(unknown, self._lines.constant("k", type, f"({type}){word}"))

    def value(self, index: Dim) -> str:
        if not isinstance(index, Expr):
            return str(index)
        type, text = self.type(index), ""
        for atoms, times in sorted(index.terms.items(), key=lambda term: -term[1]):
            cast = f"({type})" * (type == _WIDE != self._type_of(atoms[0]))
            factors = [*map(self._atom, atoms), *[str(abs(times))] * (abs(times) != 1)]
            text += f" {'-' if times < 0 else '+'} {cast}{' * '.join(factors)}"
        return _plus(text[3:] if text[1] == "+" else f"-{text[3:]}", index.constant)

    def operand(self, index: Dim) -> str:
        """The value in a form that any operator can take."""
        text = self.value(index)
        return text if text.isalnum() else f"({text})"

    def address(self, pointer: str, offset: Dim, size: int) -> str:
        """The constant is added last, so that neighbouring accesses share one base register."""
        if isinstance(offset, Expr):
            key = pointer, self._epochs.get(pointer), size, frozenset(offset.terms.items())
            if key not in self._known:
                steps = f"(uintptr_t){self.operand(Expr(offset.terms))}" + f" * {size}" * (size > 1)
                self._known[key] = self._lines.constant("a", "uintptr_t", f"{pointer} + {steps}")
            pointer, offset = self._known[key], offset.constant
        return _plus(pointer, offset * size)

    def _type_of(self, atom: Atom) -> str:
        return self.type(Expr({(atom,): 1}))

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Symbol) and atom not in self._known:
            self._known[atom] = self._lines.constant(
                "k", self._type_of(atom), self._operation(atom)
            )
        return self._known[atom]

    def _operation(self, atom: Least | Quotient) -> str:
        if isinstance(atom, Least):
            left, right = self.value(atom.left), self.value(atom.right)
            return f"{left} < {right} ? {left} : {right}"
        # Lift a negative dividend above zero, where C's division rounds down.
        lift = max(0, -(lower(atom.dividend) // max(1, lower(atom.divisor))))
        dividend, divisor = atom.dividend + atom.divisor * lift, maximum(atom.divisor, 1)
        return _plus(f"{self.operand(dividend)} / {self.operand(divisor)}", -lift)


def _plus(text: str, number: int) -> str:
    return f"{text} {'-' if number < 0 else '+'} {abs(number)}" if number else text
