"""Rendering of index expressions and addresses."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from edgekiln.loops.llvm.emitter import Emitter, Term
from edgekiln.symbolic import Atom, Dim, Expr, Least, Monomial, Quotient, Symbol, lower


@dataclass
class _Scope:
    keys: list[Hashable] = field(default_factory=list)
    """What is known only while this block lasts."""
    before_loop: list[str] | None = None
    """While a loop in this block is open, the lines that will stand just before it."""


class Indices:
    """Computes each index once, outside every loop in which it does not change."""

    def __init__(self, emitter: Emitter, bits: int, near: range) -> None:
        """`near` is the offsets in bytes that a load or a store can add to its base."""
        self._near = near
        self.type = f"i{bits}"
        """As wide as a pointer."""
        self.hides_sums = True
        self._e = emitter
        self._known: dict[Hashable, Term] = {}
        self._shifts: dict[Hashable, dict[int, None]] = {}
        self._scopes: list[_Scope] = []
        self._births: dict[Symbol, tuple[int, int]] = {}
        """The depth of the block that binds each symbol, and then the order of binding."""
        self.hoisted: dict[int, list[str]] = {}
        """Lines to put in before the emitter's line of each number."""

    @contextmanager
    def block(self) -> Iterator[None]:
        self._scopes.append(_Scope())
        yield
        for key in self._scopes.pop().keys:
            del self._known[key]

    @contextmanager
    def loop(self) -> Iterator[None]:
        scope = self._scopes[-1]
        scope.before_loop = self.hoisted[len(self._e.lines)] = []
        with self.block():
            yield
        scope.before_loop = None

    def bind(self, unknown: Symbol, term: Term) -> None:
        self._known[unknown] = term
        self._births[unknown] = len(self._scopes) - 1, len(self._births)

    def number(self, number: int) -> Term:
        return Term(self.type, str(number))

    def to_word(self, index: Term) -> Term:
        return index if self.type == "i64" else self._e.cast("sext", index, "i64")

    def from_word(self, word: Term) -> Term:
        return word if self.type == "i64" else self._e.cast("trunc", word, self.type)

    def value(self, index: Dim) -> Term:
        if not isinstance(index, Expr):
            return self.number(index)
        return self._known.get(index) or self._placed(index, index, lambda: self._sum(index))

    def address(self, pointer: Term, offset: Dim, size: int) -> Term:
        """The constant is added last, so that neighbouring accesses share one base register."""
        if isinstance(offset, Expr):
            pointer, offset = self._base(pointer, offset, size)
        if offset == 0:
            return pointer
        return self._e.value("ptr", f"getelementptr i8, {pointer}, {self.number(offset * size)}")

    def _base(self, pointer: Term, offset: Expr, size: int) -> tuple[Term, int]:
        """A pointer near the address, and the elements that are left to add."""
        family = pointer, size, frozenset(offset.terms.items())
        shifts = self._shifts.setdefault(family, {0: None})
        usable = (s for s in shifts if (offset.constant - s) * size in self._near)
        shift = next((s for s in usable if not s or (family, s) in self._known), offset.constant)
        if (key := (family, shift)) not in self._known:
            steps = self._shifted(Expr(offset.terms), shift)
            base = self._e.value("ptr", f"getelementptr [{size} x i8], {pointer}, {steps}")
            self._known[key], shifts[shift] = self._opaque(base), None
            self._scopes[-1].keys.append(key)
        return self._known[key], offset.constant - shift

    def _shifted(self, index: Expr, shift: int) -> Term:
        """The constant joins the terms that are invariant in the innermost loop."""
        if not shift:
            return self.value(index)
        newest = max(index.terms, key=self._birth_of)
        term = Expr({newest: index.terms[newest]})
        return self._e.binary("add", self.value(term), self.value(index - term + shift))

    def _opaque(self, term: Term) -> Term:
        """Hide a value's making from loop strength reduction.

        That pass would otherwise take most of LLVM's time, and sink invariant sums back into loops.
        """
        return self._e.value(term.type, f"freeze {term}") if self.hides_sums else term

    def _placed(self, key: Hashable, index: Expr, emit: Callable[[], Term]) -> Term:
        depth, _ = max(self._births[unknown] for unknown in index.symbols)
        scope = next((s for s in self._scopes[depth:] if s.before_loop is not None), None)
        if scope is None or scope.before_loop is None:
            scope, term = self._scopes[-1], emit()
        else:
            lines, self._e.lines = self._e.lines, scope.before_loop
            term = self._opaque(emit())
            self._e.lines = lines
        scope.keys.append(key)
        return self._known.setdefault(key, term)

    def _sum(self, index: Expr) -> Term:
        if index.constant:
            return self._e.binary("add", self.value(Expr(index.terms)), self.number(index.constant))
        # The newest term goes last, so that the others' sum is invariant in its loop.
        newest = max(index.terms, key=self._birth_of)
        if len(index.terms) > 1:
            term = Expr({newest: index.terms[newest]})
            return self._e.binary("add", self.value(index - term), self.value(term))
        *older, last = sorted(newest, key=lambda atom: self._birth_of((atom,)))
        coefficient = index.terms[newest]
        factor = Expr({tuple(older): coefficient}) if older else coefficient
        atom = self._atom(last)
        return atom if factor == 1 else self._e.binary("mul", atom, self.value(factor))

    def _birth_of(self, monomial: Monomial) -> tuple[int, int]:
        return max(self._births[unknown] for unknown in Expr({monomial: 1}).symbols)

    def _atom(self, atom: Atom) -> Term:
        if isinstance(atom, Symbol) or atom in self._known:
            return self._known[atom]
        return self._placed(atom, Expr({(atom,): 1}), lambda: self._operation(atom))

    def _operation(self, atom: Least | Quotient) -> Term:
        if isinstance(atom, Least):
            return self._e.intrinsic(
                self.type, f"smin.{self.type}", self.value(atom.left), self.value(atom.right)
            )
        # Lift a negative dividend above zero, where unsigned division rounds down.
        lift = max(0, -(lower(atom.dividend) // max(1, lower(atom.divisor))))
        dividend, divisor = (
            self.value(atom.dividend + atom.divisor * lift),
            self.value(atom.divisor),
        )
        if lower(atom.divisor) < 1:  # Outside its loop, this also runs for an empty tensor.
            divisor = self._e.intrinsic(self.type, f"smax.{self.type}", divisor, self.number(1))
        quotient = self._e.binary("udiv", dividend, divisor)
        return self._e.binary("sub", quotient, self.number(lift)) if lift else quotient
