"""Rendering of one function's statements and control flow. Variables become phis here."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.loops import ir
from edgekiln.loops.llvm import access, hints, lanes, products, vectors
from edgekiln.loops.llvm.emitter import Emitter, Term, literal, type_name, word
from edgekiln.loops.llvm.indices import Indices
from edgekiln.loops.llvm.tiles import tile_step
from edgekiln.symbolic import lower
from edgekiln.targets import Target

_ATTRIBUTES = 'nounwind noinline "no-builtins"'
_OF_128_BITS = " vscale_range(2,2)"  # So that every vector length is a constant.
_CACHE_LINE = 64
_NEAR = {
    "x86_64": range(-(2**31), 2**31),
    "aarch64": range(-256, 1024),
    "riscv64": range(-2048, 2048),
    "thumb": range(-124, 1024),
    "cuda": range(-(2**23), 2**23),
}


class _Edge(NamedTuple):
    """A jump out of a basic block, with what the variables hold as it is taken."""

    source: str
    variables: dict[ir.Register, Term]


class FunctionRenderer:
    def __init__(self, target: Target, declarations: dict[str, str]) -> None:
        self._target = target
        self._e = Emitter(declarations)
        self._indices = Indices(self._e, target.pointer_bits, _NEAR[target.architecture])
        self._registers: dict[ir.Register, Term] = {}
        self._variables: dict[ir.Register, Term] = {}
        self._label = ""
        self._breaks: list[tuple[str, list[_Edge]]] = []

    def render(self, function: ir.Function) -> str:
        """The function's definition, from its parameter list on."""
        alignment = 4 if self._target.system == "none" else _CACHE_LINE
        attributes = _ATTRIBUTES + _OF_128_BITS * ("xtheadvector" in self._target.requires)
        if self._target.tuned_for:
            attributes += f' "tune-cpu"="{self._target.tuned_for}"'
        slot = f"{hints.FLOAT_MODE_SLOT} = alloca i32"
        return self._definition(function, f"{attributes} align {alignment}", [slot], "unreachable")

    def _definition(
        self, function: ir.Function, attributes: str, first: Sequence[str], last: str
    ) -> str:
        for register in function.parameters:
            self._registers[register] = Term(type_name(register.type), self._e.fresh("p"))
        parameters = ", ".join(map(str, self._registers.values()))
        self._begin(self._e.fresh("entry"))
        for line in first:
            self._e.line(line)
        self._block(function.body)
        self._e.line(last)
        hoisted = self._indices.hoisted
        lines = (x for i, line in enumerate(self._e.lines) for x in (*hoisted.get(i, ()), line))
        return "\n".join([f"({parameters}) {attributes} {{", *lines, "}"])

    def _block(self, block: ir.Block) -> None:
        with self._indices.block():
            for statement in block:
                self._statement(statement)

    def _statement(self, statement: ir.Statement) -> None:
        e, registers, term = self._e, self._registers, self._term
        match statement:
            case ir.Compute(result, operation, operands):
                source, terms = operands[0].type, [term(operand) for operand in operands]
                registers[result] = lanes.compute(
                    e, self._target, operation, result.type, source, terms
                )
            case ir.MultiplyAccumulate(result, instruction, sums, pairs):
                factors = [(term(left), term(right)) for left, right in pairs]
                registers[result] = products.multiply_accumulate(
                    e, self._target, instruction, term(sums), factors
                )
            case ir.TileStep(pointer=source):
                tile_step(e, statement, term(source) if source else None)
            case ir.Assign(variable, operand):
                self._variables[variable] = term(operand)
            case ir.Load(result, pointer, offset):
                address = self._indices.address(
                    term(pointer), offset, access.element_size(result.type)
                )
                registers[result] = access.load(e, self._target, result.type, address)
            case ir.Shuffle(result, operands, picks):
                types, terms = [operand.type for operand in operands], list(map(term, operands))
                is_half = result.type.dtype == DType.f16 and self._target.has_half_arithmetic
                shuffle = vectors.shuffle_halves if is_half else vectors.shuffle
                registers[result] = shuffle(e, types, terms, picks)
            case ir.Store(pointer, offset, operand):
                address = self._indices.address(
                    term(pointer), offset, access.element_size(operand.type)
                )
                access.store(e, self._target, operand.type, address, term(operand))
            case ir.Advance(result, pointer, offset):
                registers[result] = self._indices.address(term(pointer), offset, 1)
            case ir.FromIndex(result, index):
                registers[result] = self._indices.to_word(self._indices.value(index))
            case ir.ToIndex(unknown, operand):
                self._indices.bind(unknown, self._indices.from_word(term(operand)))
            case ir.Atomic(result, operation, pointer, offset, operands):
                address = self._indices.address(term(pointer), offset, 8)
                registers[result] = self._atomic(operation, address, self._listed(operands))
            case ir.Hint(result, request, operands):
                answer = hints.hint(e, self._target.architecture, request, *map(term, operands))
                if result and answer:
                    registers[result] = answer
            case ir.Call(result, str(name), arguments):
                registers[result] = e.call("i64", name, *map(term, arguments))
            case ir.Call(result, ir.Register() as pointer, arguments):
                text = f"call i64 {term(pointer).name}({self._listed(arguments)})"
                registers[result] = e.value("i64", text)
            case ir.Dispatch():
                self._dispatch(statement)
            case ir.For():
                count = self._indices.value(statement.count)
                with self._indices.loop():
                    self._for(statement, count)
            case ir.Forever():
                self._forever(statement)
            case ir.If():
                self._if(statement)
            case ir.Break():
                after, edges = self._breaks[-1]
                edges.append(self._jump(f"br label {after}"))
                self._begin(e.fresh("dead"))
            case ir.Return(operand):
                e.line(f"ret {term(operand)}")
                self._begin(e.fresh("dead"))
            case _:
                raise ValueError("a CPU has no work-groups")

    def _term(self, operand: ir.Operand) -> Term:
        if isinstance(operand, ir.Literal):
            return literal(operand.type, operand.number)
        return self._registers.get(operand) or self._variables[operand]

    def _listed(self, operands: Iterable[ir.Operand]) -> str:
        return ", ".join(str(self._term(operand)) for operand in operands)

    def _atomic(self, operation: str, address: Term, operands: str) -> Term:
        if operation == "load":
            return self._e.value("i64", f"load atomic i64, {address} seq_cst, align 8")
        if operation == "compare_swap":
            pair = self._e.value("{ i64, i1 }", f"cmpxchg {address}, {operands} seq_cst seq_cst")
            return self._e.value("i64", f"extractvalue {pair}, 0")
        instruction = {"exchange": "xchg", "add": "add"}[operation]
        return self._e.value("i64", f"atomicrmw {instruction} {address}, {operands} seq_cst")

    # Control flow

    def _for(self, loop: ir.For, count: Term) -> None:
        e = self._e
        head, after = e.fresh("for"), e.fresh("after")
        if is_certain := lower(loop.count) > 0:
            entry = self._jump(f"br label {head}")
        else:
            any_left = e.value("i1", f"icmp sgt {count}, 0")
            entry = self._jump(f"br {any_left}, label {head}, label {after}")
        counter = ir.Register(ir.WORD)
        entry.variables[counter], one = map(self._indices.number, (0, 1))
        with self._cycle(head, entry, [counter, *ir.assigned(loop.body)]):
            self._indices.bind(loop.counter, self._variables[counter])
            self._block(loop.body)
            self._variables[counter] = e.binary("add nuw nsw", self._variables[counter], one)
            again = e.value("i1", f"icmp ne {self._variables[counter]}, {count.name}")
            last = self._jump(f"br {again}, label {head}, label {after}{self._remark(loop)}")
        del entry.variables[counter]
        self._join(after, [last] if is_certain else [entry, last], entry)

    def _remark(self, loop: ir.For) -> str:
        """Metadata for the branch that closes it."""
        return ""

    def _forever(self, loop: ir.Forever) -> None:
        head, after = self._e.fresh("forever"), self._e.fresh("after")
        entry = self._jump(f"br label {head}")
        self._breaks.append((after, []))
        with self._cycle(head, entry, ir.assigned(loop.body)):
            self._block(loop.body)
            self._jump(f"br label {head}")
        self._join(*self._breaks.pop(), entry)

    def _if(self, branch: ir.If) -> None:
        yes, no, after = (self._e.fresh(stem) for stem in ("then", "else", "after"))
        entry = self._jump(f"br {self._term(branch.condition)}, label {yes}, label {no}")
        edges = []
        for label, block in ((yes, branch.then), (no, branch.otherwise)):
            self._join(label, [entry], entry)
            self._block(block)
            edges.append(self._jump(f"br label {after}"))
        self._join(after, edges, entry)

    def _dispatch(self, dispatch: ir.Dispatch) -> None:
        e, arguments = self._e, list(map(self._term, dispatch.arguments))
        labels, after = [e.fresh("case") for _ in dispatch.callees], e.fresh("after")
        cases = " ".join(f"i64 {number}, label {label}" for number, label in enumerate(labels))
        self._variables[dispatch.result] = word(0)
        entry = self._jump(f"switch {self._term(dispatch.selector)}, label {after} [{cases}]")
        edges = [entry]
        for label, callee in zip(labels, dispatch.callees, strict=True):
            self._begin(label)
            self._variables[dispatch.result] = e.call("i64", callee, *arguments)
            edges.append(self._jump(f"br label {after}"))
        self._join(after, edges, entry)

    def _begin(self, label: str) -> None:
        self._e.lines.append(f"{label[1:]}:")
        self._label = label

    def _jump(self, instruction: str) -> _Edge:
        self._e.line(instruction)
        return _Edge(self._label, dict(self._variables))

    @contextmanager
    def _cycle(self, head: str, entry: _Edge, assigned: Iterable[ir.Register]) -> Iterator[None]:
        """Begin a loop at `head`. Its phis are completed once the body has jumped back."""
        self._begin(head)
        carried = {
            v: len(self._e.lines) + i for i, v in enumerate(filter(entry.variables.get, assigned))
        }
        for variable in carried:
            first = entry.variables[variable]
            text = f"phi {first.type} [{first.name}, {entry.source}]"
            self._variables[variable] = self._e.value(first.type, text)
        yield
        for variable, line in carried.items():
            self._e.lines[line] += f", [{self._variables[variable].name}, {self._label}]"

    def _join(self, label: str, edges: Sequence[_Edge], entry: _Edge) -> None:
        """Begin the block where `edges` meet. Variables made since `entry` go out of scope."""
        self._begin(label)
        self._variables = dict(entry.variables)
        for variable in entry.variables if edges else ():
            first, *others = terms = [edge.variables[variable] for edge in edges]
            if any(other != first for other in others):
                pairs = (f"[{t.name}, {edge.source}]" for t, edge in zip(terms, edges, strict=True))
                first = self._e.value(first.type, f"phi {first.type} {', '.join(pairs)}")
            self._variables[variable] = first
