"""Rendering of one function's statements and control flow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import assert_never

from edgekiln.dtypes import DType
from edgekiln.loops import ir
from edgekiln.loops.c import lanes
from edgekiln.loops.c.indices import Indices
from edgekiln.loops.c.lanes import Vector
from edgekiln.loops.c.lines import Line, Lines, names_in
from edgekiln.loops.c.meanings import meaning
from edgekiln.loops.c.spelling import call, helper_name, literal, type_name
from edgekiln.symbolic import Dim

_IDLE_HINTS = {"prefetch", "pause", "flush_denormals", "restore_float_mode", "vector_bytes"}
"""C cannot ask for these, and code is right without them. Any answer is zero."""


def render(name: str, function: ir.Function, *, is_entry: bool = False) -> str:
    """A definition. Only an entry point is visible outside its file, and takes real pointers."""
    parameters, body = FunctionRenderer().render(function, is_entry)
    head = f"int64_t {name}({', '.join(parameters) or 'void'})"
    return "\n".join([f"{head};\n\n{head}" if is_entry else f"EDGEKILN_KERNEL {head}", *body])


@dataclass
class _Exit:
    """The way out of a `Forever`. C's `break` would stop at any `For` in between."""

    label: str
    loops_inside: int = 0
    is_used: bool = False


class FunctionRenderer:
    def __init__(self, index_type: str = "ptrdiff_t") -> None:
        self._lines = Lines()
        self._indices = Indices(self._lines, index_type)
        self._registers: dict[ir.Register, Vector] = {}
        self._variables: set[ir.Register] = set()
        self._exits = [_Exit("")]

    def render(self, function: ir.Function, is_entry: bool) -> tuple[list[str], list[str]]:
        """The parameters' declarations, and the lines of the body."""
        parameters = {}
        for register in function.parameters:
            name, dtype = self._lines.fresh("p"), register.type.dtype
            is_pointer = is_entry and dtype is None
            parameters[name] = f"void *{name}" if is_pointer else f"{type_name(dtype)} {name}"
            self._registers[register] = [f"(uintptr_t){name}" if is_pointer else name]
        self._block(function.body)
        body = self._lines.printed()
        used = {name for line in body for name in names_in(line)}
        unused = (f"    (void){name};" for name in parameters if name not in used)
        return list(parameters.values()), ["{", *unused, *body, "}"]

    def _block(self, block: ir.Block) -> None:
        with self._indices.block():
            for statement in block:
                self._statement(statement)

    def _statement(self, statement: ir.Statement) -> None:
        lines, vector, scalar = self._lines, self._vector, self._scalar
        match statement:
            case ir.Compute(result, operation, operands):
                is_sum = operation == "add" and result.type.dtype == DType.i32
                if is_sum and any(map(self._is_variable, operands)):
                    operation = "accumulate"
                source, vectors = operands[0].type, list(map(vector, operands))
                self._define(result, lanes.compute(operation, result.type, source, vectors))
            case ir.Shuffle(result, operands, picks):
                sources = [lane for operand in operands for lane in self._steady(operand)]
                self._registers[result] = [sources[pick] for pick in picks]
            case ir.MultiplyAccumulate() | ir.Atomic():
                block, outcome = meaning(statement)
                self._block(block)
                self._registers[statement.result] = self._steady(outcome)
            case ir.Assign(variable, operand):
                self._assign(variable, vector(operand))
            case ir.Load(result, pointer, offset):
                name = helper_name("load", result.type.dtype)
                places = self._places(pointer, offset, result.type)
                self._define(result, [call(name, place) for place in places])
            case ir.Store(pointer, offset, operand):
                name = helper_name("store", operand.type.dtype)
                places = self._places(pointer, offset, operand.type)
                for place, lane in zip(places, vector(operand), strict=True):
                    lines.statement(f"{call(name, place, lane)};")
            case ir.Advance(result, pointer, offset):
                address = self._indices.address(scalar(pointer), offset, 1)
                is_named = address.isalnum() and address.startswith("a")
                name = address if is_named else lines.constant("a", "uintptr_t", address)
                self._registers[result] = [name]
            case ir.FromIndex(result, index):
                self._define(result, [f"(int64_t){self._indices.operand(index)}"])
            case ir.ToIndex(unknown, operand):
                self._indices.bind(unknown, scalar(operand))
            case ir.Hint(result, request):
                if request not in _IDLE_HINTS:
                    raise ValueError(f"there is no hint {request!r}")
                if result:
                    self._registers[result] = ["0"]
            case ir.TileStep() | ir.Position() | ir.Reserve() | ir.Barrier():
                raise ValueError("C has no tile unit and no work-groups")
            case ir.Call():
                self._call(statement)
            case ir.Dispatch():
                self._dispatch(statement)
            case ir.For() | ir.Forever():
                self._loop(statement)
            case ir.If(condition, then, otherwise):
                with lines.inside(f"if ({scalar(condition)})"):
                    self._block(then)
                if otherwise:
                    with lines.inside("else"):
                        self._block(otherwise)
            case ir.Break():
                way = self._exits[-1]
                way.is_used |= way.loops_inside > 0
                lines.statement(f"goto {way.label};" if way.loops_inside else "break;")
            case ir.Return(operand):
                lines.statement(f"return {scalar(operand)};")
            case _:
                assert_never(statement)

    # Values

    def _vector(self, operand: ir.Operand) -> Vector:
        if isinstance(operand, ir.Literal):
            return [literal(operand.type.dtype, operand.number)] * operand.type.lanes
        return self._registers[operand]

    def _scalar(self, operand: ir.Operand) -> str:
        (lane,) = self._vector(operand)
        return lane

    def _is_variable(self, operand: ir.Operand) -> bool:
        return isinstance(operand, ir.Register) and operand in self._variables

    def _steady(self, operand: ir.Operand) -> Vector:
        """Lanes that keep their value, even if the operand is a variable that is set again."""
        vector = self._vector(operand)
        return self._named(operand.type, vector) if self._is_variable(operand) else vector

    def _named(self, type: ir.Type, expressions: Iterable[str]) -> Vector:
        return [self._lines.constant("v", type_name(type.dtype), text) for text in expressions]

    def _define(self, result: ir.Register, expressions: Iterable[str]) -> None:
        self._registers[result] = self._named(result.type, expressions)

    def _assign(self, variable: ir.Register, vector: Vector) -> None:
        declared_as = "" if variable in self._variables else type_name(variable.type.dtype)
        if declared_as:
            self._variables.add(variable)
            self._registers[variable] = [self._lines.fresh("s") for _ in vector]
        for name, lane in zip(self._registers[variable], vector, strict=True):
            self._lines.add(Line(lane, name, declared_as))
        self._indices.outdate(self._registers[variable])

    def _places(self, pointer: ir.Operand, offset: Dim, type: ir.Type) -> list[str]:
        start, size = self._scalar(pointer), type.dtype.size if type.dtype else 8
        return [self._indices.address(start, offset + i, size) for i in range(type.lanes)]

    # Control flow

    def _call(self, statement: ir.Call) -> None:
        callee, arguments = statement.callee, list(map(self._scalar, statement.arguments))
        if isinstance(callee, str):
            used = unused = call(callee, *arguments)
        else:  # The type must be the function's own, and one whose result is unused has none.
            types = ", ".join(type_name(x.type.dtype) for x in statement.arguments) or "void"
            used, unused = (
                call(f"(({result} (*)({types})){self._scalar(callee)})", *arguments)
                for result in ("int64_t", "void")
            )
        line = Line(used, self._lines.fresh("v"), "const int64_t", effect=f"{unused};")
        self._registers[statement.result] = [self._lines.add(line)]

    def _dispatch(self, dispatch: ir.Dispatch) -> None:
        lines, arguments = self._lines, list(map(self._scalar, dispatch.arguments))
        self._assign(dispatch.result, ["0"])
        with lines.inside(f"switch ({self._scalar(dispatch.selector)})"):
            for number, callee in enumerate(dispatch.callees):
                with lines.inside(f"case {number}:"):
                    text = call(callee, *arguments)
                    lines.add(Line(text, self._scalar(dispatch.result), effect=f"{text};"))
                    lines.statement("break;")

    def _loop(self, loop: ir.For | ir.Forever) -> None:
        lines, indices = self._lines, self._indices
        for variable in ir.assigned(loop.body):
            indices.outdate(self._registers.get(variable, ()))
        if isinstance(loop, ir.For):
            i, count = lines.fresh("k"), indices.value(loop.count)
            indices.alias(loop.counter, i)
            self._exits[-1].loops_inside += 1
            with lines.inside(f"for ({indices.type(loop.count)} {i} = 0; {i} < {count}; ++{i})"):
                self._block(loop.body)
            self._exits[-1].loops_inside -= 1
            return
        self._exits.append(_Exit(f"after_{lines.fresh('k')}"))
        with lines.inside("for (;;)"):
            self._block(loop.body)
        if (way := self._exits.pop()).is_used:
            lines.statement(f"{way.label}:;")
