"""Integer arithmetic over bounded symbols, shared by tensor dimensions and loop indices.

A `Dim` is a plain `int` whenever its value is known, and otherwise an `Expr`: a polynomial in
symbols, floor quotients and minima, kept in one normal form. So `==` asks whether two dimensions
are provably equal. A remainder is written `x - d * (x // d)`, which lets an index that one reshape
splits and a dense layout joins again cancel by ordinary addition.
"""

from __future__ import annotations

import ast
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

Bounds: TypeAlias = tuple[int, int]

_MOST_CASE_SPLITS = 3  # Each doubles the work of finding bounds.


class Symbol(NamedTuple):
    """An unknown integer between `lo` and `hi` inclusive."""

    name: str
    lo: int
    hi: int

    @property
    def bounds(self) -> Bounds:
        return self.lo, self.hi

    @property
    def dim(self) -> Expr:
        return Expr({(self,): 1})

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    """`dividend // divisor`, rounded down. The divisor is positive."""

    dividend: Dim
    divisor: Dim

    @cached_property
    def bounds(self) -> Bounds:
        corners = [n // max(d, 1) for n in bounds(self.dividend) for d in bounds(self.divisor)]
        return min(corners), max(corners)

    def __str__(self) -> str:
        return f"({_bracketed(self.dividend)} // {_bracketed(self.divisor)})"


@dataclass(frozen=True)
class Least:
    """The smaller of two values. A maximum is the negated minimum of the negations."""

    left: Dim
    right: Dim

    @cached_property
    def bounds(self) -> Bounds:
        return min(lower(self.left), lower(self.right)), min(upper(self.left), upper(self.right))

    def __str__(self) -> str:
        return f"min({self.left}, {self.right})"


Atom: TypeAlias = Symbol | Quotient | Least
Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """`constant + Σ coefficient × monomial`, with at least one term. Immutable."""

    def __init__(self, terms: dict[Monomial, int], constant: int = 0) -> None:
        self.terms = terms
        self.constant = constant

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, Expr):
            return Expr(self.terms, self.constant + operator.index(other)) if other else self
        terms = dict(self.terms)
        for monomial, coefficient in other.terms.items():
            if total := terms.get(monomial, 0) + coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return _normal(terms, self.constant + other.constant)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, Expr):
            factor = operator.index(other)
            if factor in (0, 1):
                return self if factor else 0
            return Expr({m: c * factor for m, c in self.terms.items()}, self.constant * factor)
        total = self * other.constant + Expr(other.terms) * self.constant
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                total += Expr({tuple(sorted(left + right, key=_order)): a * b})
        return total

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, divisor: Dim) -> Dim:
        if isinstance(divisor, Expr):
            return _divide_by_expression(self, divisor)
        return _divide_by_integer(self, operator.index(divisor))

    def __rfloordiv__(self, dividend: int) -> Dim:
        return _divide_by_expression(dividend, self)

    def __mod__(self, divisor: Dim) -> Dim:
        return self - self // divisor * divisor

    def __rmod__(self, dividend: int) -> Dim:
        return dividend - dividend // self * self

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Expr)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        found: set[Symbol] = set()
        for monomial in self.terms:
            for atom in monomial:
                found |= {atom} if isinstance(atom, Symbol) else symbols_of(_operands(atom))
        return frozenset(found)

    @cached_property
    def bounds(self) -> Bounds:
        """Term by term, tightened by each argument that applies."""
        plain = _interval(self.terms, self.constant, lambda atom: atom.bounds)
        others = self._product_bounds(), self._remainder_bounds(), self._least_bounds()
        found = [plain, *filter(None, others)]
        return max(lo for lo, _ in found), min(hi for _, hi in found)

    def _product_bounds(self) -> Bounds | None:
        """Count each atom from its least value, to see that (h - 2) * (w - 2) is positive."""
        if all(len(monomial) == 1 for monomial in self.terms):
            return None
        shifted: dict[Monomial, int] = defaultdict(int)
        for monomial, coefficient in self.terms.items():
            for kept in itertools.product((True, False), repeat=len(monomial)):
                others = itertools.compress(monomial, map(operator.not_, kept))
                base = math.prod(atom.bounds[0] for atom in others)
                shifted[tuple(itertools.compress(monomial, kept))] += coefficient * base
        return _interval(shifted, self.constant, lambda atom: (0, atom.bounds[1] - atom.bounds[0]))

    def _least_bounds(self) -> Bounds | None:
        """Take each side of a minimum in turn, to see that n - min(n, 10) is not negative."""
        minima = [m[0] for m in self.terms if len(m) == 1 and isinstance(m[0], Least)]
        if not 0 < len(minima) <= _MOST_CASE_SPLITS or len(self.terms) == 1:
            return None
        least = max(minima, key=lambda atom: (len(str(atom)), str(atom)))
        coefficient = self.terms[least,]
        rest = self - Expr({(least,): coefficient})
        left, right = (bounds(rest + side * coefficient) for side in _operands(least))
        choose = min if coefficient > 0 else max
        return choose(left[0], right[0]), choose(left[1], right[1])

    def _remainder_bounds(self) -> Bounds | None:
        """Bound by `d * (x // d) = x - r`, since intervals cannot see `x` cancel in a remainder."""
        # Outer quotients first, and in a fixed order, so that equal expressions get equal bounds.
        quotients = {str(m[0]): m for m in self.terms if len(m) == 1 and isinstance(m[0], Quotient)}
        for text in sorted(quotients, key=lambda text: (-len(text), text)):
            coefficient = self.terms[monomial := quotients[text]]
            match monomial:
                case (Quotient(dividend, int(divisor)),) if coefficient % divisor == 0:
                    times = coefficient // divisor
                    lo, hi = bounds(self - Expr({monomial: coefficient}) + dividend * times)
                    slack = -times * (divisor - 1)
                    return lo + min(slack, 0), hi + max(slack, 0)
        return None

    def __repr__(self) -> str:
        terms = sorted((" * ".join(map(str, m)), c) for m, c in self.terms.items())
        parts = [{1: text, -1: f"-{text}"}.get(c, f"{c} * {text}") for text, c in terms]
        parts += [str(self.constant)] * bool(self.constant)
        return parts[0] + "".join(f" - {p[1:]}" if p[0] == "-" else f" + {p}" for p in parts[1:])


Dim: TypeAlias = int | Expr


def symbol(name: str, lo: int, hi: int) -> Dim:
    """A new unknown, or its only possible value."""
    return lo if lo == hi else Symbol(name, lo, hi).dim


def bounds(dim: Dim) -> Bounds:
    return dim.bounds if isinstance(dim, Expr) else (dim, dim)


def lower(dim: Dim) -> int:
    return bounds(dim)[0]


def upper(dim: Dim) -> int:
    return bounds(dim)[1]


def typical(dim: Dim) -> int:
    """A value to tune for. Most uses of a generous range are well short of its top."""
    return upper(substitute(dim, {s: s.lo + (s.hi - s.lo + 3) // 4 for s in symbols_of([dim])}))


def symbols_of(dims: Iterable[Dim]) -> set[Symbol]:
    return {s for dim in dims if isinstance(dim, Expr) for s in dim.symbols}


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total *= dim
    return total


def ceil_div(dividend: Dim, divisor: Dim) -> Dim:
    return (dividend + divisor - 1) // divisor


def minimum(left: Dim, right: Dim) -> Dim:
    lo, hi = bounds(left - right)
    if hi <= 0:
        return left
    if lo >= 0:
        return right
    return Expr({(Least(*sorted((left, right), key=_order)),): 1})


def maximum(left: Dim, right: Dim) -> Dim:
    return -minimum(-left, -right)


def substitute(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    """Replace symbols by `values`, and simplify."""
    if not isinstance(dim, Expr) or dim.symbols.isdisjoint(values):
        return dim

    def replaced(atom: Atom) -> Dim:
        if isinstance(atom, Symbol):
            return values.get(atom, atom.dim)
        left, right = (substitute(operand, values) for operand in _operands(atom))
        return left // right if isinstance(atom, Quotient) else minimum(left, right)

    total: Dim = dim.constant
    for monomial, coefficient in dim.terms.items():
        total += product(map(replaced, monomial)) * coefficient
    return total


def slope(dim: Dim, variable: Symbol) -> Dim | None:
    """How much `dim` grows with each step of `variable`, or None if that varies with it."""
    if not isinstance(dim, Expr):
        return 0
    total: Dim = 0
    for monomial, coefficient in dim.terms.items():
        others = tuple(atom for atom in monomial if atom != variable)
        power = len(monomial) - len(others)
        if power > 1 or (others and variable in Expr({others: 1}).symbols):
            return None
        if power:
            total += Expr({others: coefficient}) if others else coefficient
    return total


_SYNTAX: dict[type[ast.operator], Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def parse_dim(text: str, names: Mapping[str, Dim]) -> Dim:
    """Read back `str(dim)`, given what each name stands for. Raises ValueError."""

    def read(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(int(value)) if not isinstance(value, bool):
                return value
            case ast.Name(name) if name in names:
                return names[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(left, op, right) if type(op) in _SYNTAX:
                return _SYNTAX[type(op)](read(left), read(right))
            case ast.Call(ast.Name("min"), [left, right]):
                return minimum(read(left), read(right))
        raise ValueError(f"{ast.unparse(node)!r} is not a dimension")

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ZeroDivisionError):
        raise ValueError(f"{text!r} is not a dimension") from None


def _interval(terms: Mapping[Monomial, int], constant: int, of: Callable[[Atom], Bounds]) -> Bounds:
    lo = hi = constant
    for monomial, coefficient in terms.items():
        corners = [coefficient]
        for atom in monomial:
            corners = [corner * end for corner in corners for end in of(atom)]
        lo, hi = lo + min(corners), hi + max(corners)
    return lo, hi


def _normal(terms: dict[Monomial, int], constant: int) -> Dim:
    return Expr(terms, constant) if terms else constant


def _order(item: Atom | Dim) -> tuple[bool, str, Bounds]:
    """Where an operand of a commutative operation goes. Bounds tell symbols of one name apart."""
    return (False, str(item), item.bounds) if isinstance(item, Atom | Expr) else (True, "", (0, 0))


def _operands(atom: Quotient | Least) -> tuple[Dim, Dim]:
    return (atom.dividend, atom.divisor) if isinstance(atom, Quotient) else (atom.left, atom.right)


def _bracketed(dim: Dim) -> str:
    return f"({text})" if " " in (text := str(dim)) else text


def _split(expr: Expr, divisor: int) -> tuple[Dim, Dim]:
    """`whole` and `rest` such that `expr == whole * divisor + rest`."""
    whole = {m: c // divisor for m, c in expr.terms.items() if c % divisor == 0}
    rest = {m: c for m, c in expr.terms.items() if c % divisor}
    return _normal(whole, expr.constant // divisor), _normal(rest, expr.constant % divisor)


def _divide_by_integer(expr: Expr, divisor: int) -> Dim:
    if divisor <= 0:
        return -expr // -divisor if divisor else 1 // divisor
    whole, rest = _split(expr, divisor)
    if not isinstance(rest, Expr):
        return whole
    lo, hi = rest.bounds
    if lo // divisor == hi // divisor:
        return whole + lo // divisor
    # Divide in two steps where the first is exact: (16 v + lane) // 32 is v // 2.
    for factor in sorted({math.gcd(c, divisor) for c in rest.terms.values()} - {1}, reverse=True):
        coarse, fine = _split(rest, factor)
        if (carry := lower(fine) // factor) == upper(fine) // factor:
            return whole + (coarse + carry) // (divisor // factor)
    match list(rest.terms.items()):
        case [((Quotient(dividend, int(inner)),), 1)]:
            return whole + (dividend + rest.constant * inner) // (inner * divisor)
    return whole + Expr({(Quotient(rest, divisor),): 1})


def _divide_by_expression(dividend: Dim, divisor: Expr) -> Dim:
    # Long division, led by the divisor's highest term.
    lead, lead_coefficient = max(divisor.terms.items(), key=lambda t: (len(t[0]), str(t[0])))
    whole: Dim = 0
    rest = dividend
    while isinstance(rest, Expr):
        for monomial, coefficient in rest.terms.items():
            others = _without(monomial, lead)
            if others is not None and coefficient % lead_coefficient == 0:
                times = coefficient // lead_coefficient
                step = Expr({others: times}) if others else times
                whole, rest = whole + step, rest - step * divisor
                break
        else:
            break
    if lower(rest) >= 0 and upper(rest - divisor) < 0:
        return whole
    return Expr({(Quotient(dividend, divisor),): 1})


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    atoms = list(monomial)
    for factor in factors:
        if factor not in atoms:
            return None
        atoms.remove(factor)
    return tuple(atoms)
