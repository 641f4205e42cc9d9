"""Rendering of index expressions and addresses."""

from collections.abc import Iterator
from contextlib import contextmanager

from edgekiln.loops.llvm.emitter import Emitter, Term, word
from edgekiln.symbolic import (
    Atom,
    Dim,
    Expr,
    Least,
    Monomial,
    Quotient,
    Symbol,
    lower,
)


class Indices:
    """Computes each index once in the innermost block that needs it."""

    def __init__(self, emitter: Emitter) -> None:
        self._e = emitter
        self._known: dict[object, Term] = {}
        self._age: dict[Symbol, int] = {}

    @contextmanager
    def block(self) -> Iterator[None]:
        outer = len(self._known)
        yield
        while len(self._known) > outer:
            self._known.popitem()

    def bind(self, unknown: Symbol, term: Term) -> None:
        self._known[unknown] = term
        self._age[unknown] = len(self._age)

    def value(self, index: Dim) -> Term:
        if not isinstance(index, Expr):
            return word(index)
        if (known := self._known.get(index)) is None:
            known = self._known[index] = self._sum(index)
        return known

    def address(self, pointer: Term, offset: Dim, size: int) -> Term:
        """The constant is added last, so that neighbouring accesses share one base register."""
        if isinstance(offset, Expr):
            key = pointer, size, frozenset(offset.terms.items())
            if (base := self._known.get(key)) is None:
                steps = self.value(Expr(offset.terms))
                base = self._e.value("ptr", f"getelementptr [{size} x i8], {pointer}, {steps}")
                # Freezing hides the base's many users from loop strength reduction, which would
                # otherwise take most of LLVM's time to arrive at the same code.
                base = self._known[key] = self._e.value("ptr", f"freeze {base}")
            pointer, offset = base, offset.constant
        if offset == 0:
            return pointer
        return self._e.value("ptr", f"getelementptr i8, {pointer}, {word(offset * size)}")

    def _sum(self, index: Expr) -> Term:
        if index.constant:
            return self._e.binary("add", self.value(Expr(index.terms)), word(index.constant))
        # The newest term goes last, so that the others' sum is invariant in its loop.
        newest = max(index.terms, key=self._age_of)
        if len(index.terms) > 1:
            term = Expr({newest: index.terms[newest]})
            return self._e.binary("add", self.value(index - term), self.value(term))
        total, *factors = map(self._atom, newest)
        factors += [word(index.terms[newest])] * (index.terms[newest] != 1)
        for factor in factors:
            total = self._e.binary("mul", total, factor)
        return total

    def _age_of(self, monomial: Monomial) -> int:
        return max(self._age[unknown] for unknown in Expr({monomial: 1}).symbols)

    def _atom(self, atom: Atom) -> Term:
        if isinstance(atom, Symbol) or atom in self._known:
            return self._known[atom]
        match atom:
            case Least(left, right):
                term = self._e.intrinsic("i64", "smin.i64", self.value(left), self.value(right))
            case Quotient(dividend, divisor):
                # Lift a negative dividend above zero, where unsigned division rounds down.
                lift = max(0, -(lower(dividend) // max(1, lower(divisor))))
                lifted = self.value(dividend + divisor * lift)
                term = self._e.binary("udiv", lifted, self.value(divisor))
                term = self._e.binary("sub", term, self.value(lift)) if lift else term
        self._known[atom] = term
        return term
