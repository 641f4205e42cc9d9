"""Writing loop IR as if it were Python.

Arithmetic on a `Value` appends statements. Loops are generators, whose Python body runs once for
each variant that is emitted, not once for each iteration:

    for i, lanes in b.tiles(Span(0, 100), 16):      # a loop of 6 whole vectors, then one of 4 lanes
        b.store(y, i, b.load(x, i, DType.f32, lanes) * 2)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from edgekiln.dtypes import DType
from edgekiln.loops import ir
from edgekiln.loops.ir import POINTER, WORD, Type
from edgekiln.loops.spans import Span
from edgekiln.symbolic import Dim, Expr, Symbol, bounds, ceil_div, maximum, upper

_PREDICATES = ("equal", "less", "less_equal")


class Value:
    """An operand that knows its builder. Python numbers mix with it in every lane."""

    __slots__ = ("builder", "operand")

    def __init__(self, builder: Builder, operand: ir.Operand) -> None:
        self.builder = builder
        self.operand = operand

    @property
    def type(self) -> Type:
        return self.operand.type

    @property
    def dtype(self) -> DType:
        assert self.type.dtype is not None, "a pointer has no element type"
        return self.type.dtype

    @property
    def lanes(self) -> int:
        return self.type.lanes

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.builder.literal(other, *self.type)

    def apply(self, operation: str, *others: Value | float) -> Value:
        operands = [self, *map(self.like, others)]
        assert all(operand.type == self.type for operand in operands), f"mixed types in {operation}"
        result = Type(DType.bool, self.lanes) if operation in _PREDICATES else self.type
        return self.builder.compute(operation, result, *operands)

    def __add__(self, other: Value | float) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Value | float) -> Value:
        return self.apply("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.apply("neg") if self.dtype.is_float else 0 - self

    def __and__(self, other: Value | int) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.apply("or", other)

    def __invert__(self) -> Value:
        return self.apply("xor", -1)

    def __lshift__(self, bits: int) -> Value:
        return self.apply("shl", bits)

    def __rshift__(self, bits: int) -> Value:
        return self.apply("shr", bits)

    def __lt__(self, other: Value | float) -> Value:
        return self.apply("less", other)

    def __le__(self, other: Value | float) -> Value:
        return self.apply("less_equal", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.like(other).apply("less", self)

    def __ge__(self, other: Value | float) -> Value:
        return self.like(other).apply("less_equal", self)

    def __bool__(self) -> bool:
        raise TypeError("this value is known only at run time: use Builder.when")

    def equals(self, other: Value | float) -> Value:
        return self.apply("equal", other)

    def fma(self, factor: Value | float, addend: Value | float) -> Value:
        """`self * factor + addend`, in one step where the target has one."""
        fuses = self.dtype.is_float and self.builder.may_fuse
        return self.apply("fma", factor, addend) if fuses else self * factor + addend

    def select(self, yes: Value, no: Value | float) -> Value:
        return self.builder.compute("select", yes.type, self, yes, yes.like(no))

    def convert(self, dtype: DType) -> Value:
        if dtype == self.dtype:
            return self
        return self.builder.compute("convert", Type(dtype, self.lanes), self)

    def reinterpret(self, dtype: DType) -> Value:
        lanes, rest = divmod(self.lanes * self.dtype.size, dtype.size)
        assert not rest, "the bits do not fill whole lanes"
        return self.builder.compute("reinterpret", Type(dtype, lanes), self)

    def shuffle(self, lanes: Sequence[int], second: Value | None = None) -> Value:
        """These lanes of this value, followed by `second`."""
        if list(lanes) == list(range(self.lanes)):
            return self
        operands = (self.operand, second.operand) if second is not None else (self.operand,)
        result = ir.Register(Type(self.dtype, len(lanes)))
        return self.builder.define(ir.Shuffle(result, operands, tuple(lanes)), result)

    def folded(self, combine: Callable[[Value, Value], Value], identity: float) -> Value:
        """All lanes combined into one, by halves."""
        total = self.widened(1 << (self.lanes - 1).bit_length(), identity)
        while half := total.lanes // 2:
            total = combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return total

    def all(self) -> Value:
        return self.folded(Value.__and__, True)

    def splat(self, lanes: int) -> Value:
        return self.shuffle([0] * lanes)

    def joined(self, second: Value) -> Value:
        return self.shuffle(range(self.lanes + second.lanes), second)

    def widened(self, lanes: int, fill: float) -> Value:
        filler = self.builder.literal(fill, self.dtype)
        return self.shuffle([min(lane, self.lanes) for lane in range(lanes)], filler)


def joined(vectors: Sequence[Value]) -> Value:
    """End to end. Joining by halves keeps whole registers whole."""
    half = 1 << (len(vectors) - 1).bit_length() >> 1
    return joined(vectors[:half]).joined(joined(vectors[half:])) if half else vectors[0]


class Variable(Value):
    """A value that can be set again. As in C, each use reads what it holds at that point."""

    __slots__ = ()

    def set(self, value: Value | float) -> None:
        assert isinstance(self.operand, ir.Register) and self.like(value).type == self.type
        self.builder.emit(ir.Assign(self.operand, self.like(value).operand))


class Builder:
    """Builds one function."""

    def __init__(self, *parameters: Type) -> None:
        self.function = ir.Function(tuple(map(ir.Register, parameters)))
        self.parameters = [Value(self, register) for register in self.function.parameters]
        self._block = self.function.body
        self._numbers = count()
        self.may_fuse = True
        """Whether `fma` may round once, in which targets differ."""

    def parameter(self, type: Type) -> Value:
        """One more, after the others."""
        self.function.parameters += (register := ir.Register(type),)
        self.parameters.append(Value(self, register))
        return self.parameters[-1]

    def emit(self, statement: ir.Statement) -> None:
        self._block.append(statement)

    def define(self, statement: ir.Statement, result: ir.Register) -> Value:
        self._block.append(statement)
        return Value(self, result)

    # Values

    def literal(self, number: float, dtype: DType | None, lanes: int = 1) -> Value:
        return Value(self, ir.Literal(Type(dtype, lanes), number))

    def compute(self, operation: str, type: Type, *operands: Value) -> Value:
        result = ir.Register(type)
        return self.define(ir.Compute(result, operation, _operands(operands)), result)

    def variable(self, initial: Value) -> Variable:
        variable = Variable(self, ir.Register(initial.type))
        variable.set(initial)
        return variable

    def word(self, index: Dim) -> Value:
        if not isinstance(index, Expr):
            return self.literal(index, DType.i64)
        result = ir.Register(WORD)
        return self.define(ir.FromIndex(result, index), result)

    def index(self, value: Value, lo: int, hi: int) -> Dim:
        """An integer as an index. The caller vouches for its bounds."""
        if lo == hi:
            return lo
        unknown = self._symbol(lo, hi)
        self.bind(unknown, value)
        return unknown.dim

    def bind(self, unknown: Symbol, value: Value) -> None:
        self.emit(ir.ToIndex(unknown, value.convert(DType.i64).operand))

    def named(self, index: Dim) -> Dim:
        """The same index as one symbol, which keeps the expressions made from it small."""
        return self.index(self.word(index), *bounds(index))

    # Memory

    def advance(self, pointer: Value, offset: Dim) -> Value:
        result = ir.Register(POINTER)
        return self.define(ir.Advance(result, pointer.operand, offset), result)

    def load(self, pointer: Value, offset: Dim, dtype: DType | None, lanes: int = 1) -> Value:
        result = ir.Register(Type(dtype, lanes))
        return self.define(ir.Load(result, pointer.operand, offset), result)

    def store(self, pointer: Value, offset: Dim, value: Value) -> None:
        self.emit(ir.Store(pointer.operand, offset, value.operand))

    def atomic(self, operation: str, pointer: Value, offset: Dim, *operands: Value) -> Value:
        result = ir.Register(WORD)
        statement = ir.Atomic(result, operation, pointer.operand, offset, _operands(operands))
        return self.define(statement, result)

    def hint(self, request: str, *operands: Value) -> None:
        self.emit(ir.Hint(None, request, _operands(operands)))

    def ask(self, request: str) -> Value:
        answer = ir.Register(WORD)
        return self.define(ir.Hint(answer, request, ()), answer)

    @contextmanager
    def denormals_flushed(self) -> Iterator[None]:
        mode = self.ask("flush_denormals")
        yield
        self.hint("restore_float_mode", mode)

    # Control

    def loop(self, start: Dim, stop: Dim, step: int = 1) -> Iterator[Dim]:
        iterations = ceil_div(stop - start, step)
        if iterations == 1:
            yield start
        elif upper(iterations) > 0:
            loop = ir.For(self._symbol(0, upper(iterations) - 1), iterations)
            with self._inside(loop, loop.body):
                yield start + loop.counter.dim * step

    def over(self, span: Span) -> Iterator[Dim]:
        return self.loop(span.start, span.stop)

    def tiles(self, span: Span, size: int) -> Iterator[tuple[Dim, int]]:
        """Cover a span with tiles of `size` and then a remainder. Yields each start and size."""
        length = span.length if span.lengths else _at_least_zero(span.length)
        remainders = {possible % size for possible in span.lengths or ()}
        remainder = min(remainders) if len(remainders) == 1 else length % size
        end = span.start + (length - remainder) // size * size
        if span.longest >= size:
            yield from ((start, size) for start in self.loop(span.start, end, size))
        if isinstance(remainder, int):
            yield from [(end, remainder)] if remainder else []
        elif remainders:
            for possible in sorted(remainders - {0}):
                with self.when(self.word(remainder).equals(possible)):
                    yield end, possible
        else:
            # Any remainder is a sum of powers of two, so a few variants of the tile cover them all.
            pieces = (
                1 << bit for bit in reversed(range(min(upper(remainder), size - 1).bit_length()))
            )
            possible_pieces = [piece for piece in pieces if remainder // piece % 2 != 0]
            end, remainder = self.named(end), self.named(remainder)
            for piece in possible_pieces:
                with self.when((self.word(remainder) & piece) > 0):
                    yield end + remainder // (2 * piece) * 2 * piece, piece

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        branch = ir.If(condition.operand)
        with self._inside(branch, branch.then):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        branch = self._block.pop()
        assert isinstance(branch, ir.If), "otherwise must follow when"
        with self._inside(branch, branch.otherwise):
            yield

    @contextmanager
    def forever(self) -> Iterator[None]:
        loop = ir.Forever()
        with self._inside(loop, loop.body):
            yield

    def break_if(self, condition: Value) -> None:
        with self.when(condition):
            self.emit(ir.Break())

    def call(self, callee: str | Value, *arguments: Value) -> Value:
        result = ir.Register(WORD)
        target = callee if isinstance(callee, str) else callee.operand
        return self.define(ir.Call(result, target, _operands(arguments)), result)

    def dispatch(self, selector: Value, callees: Sequence[str], *arguments: Value) -> Value:
        result = ir.Register(WORD)
        statement = ir.Dispatch(result, selector.operand, tuple(callees), _operands(arguments))
        return self.define(statement, result)

    def leave(self, result: Value | Dim = 0) -> None:
        """Return from the function."""
        self.emit(ir.Return((result if isinstance(result, Value) else self.word(result)).operand))

    def finish(self, result: Value | Dim = 0) -> ir.Function:
        self.leave(result)
        return self.function

    @contextmanager
    def _inside(self, statement: ir.Statement, block: ir.Block) -> Iterator[None]:
        self.emit(statement)
        outer, self._block = self._block, block
        yield
        self._block = outer

    def _symbol(self, lo: int, hi: int) -> Symbol:
        # The dot keeps these apart from a model's own symbols, which are identifiers.
        return Symbol(f"i.{next(self._numbers)}", lo, hi)


def _at_least_zero(length: Dim) -> Dim:
    """Any factor that the length always has stays in sight, since it rules out remainders."""
    factor = math.gcd(length.constant, *length.terms.values()) if isinstance(length, Expr) else 1
    return maximum(length // factor, 0) * factor


def _operands(values: Sequence[Value]) -> tuple[ir.Operand, ...]:
    return tuple([value.operand for value in values])
