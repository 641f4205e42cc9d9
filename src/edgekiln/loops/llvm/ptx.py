"""Renders kernels as LLVM IR for NVIDIA's GPUs.

Pointers are generic here. LLVM's code generator finds the space that each one points into.
"""

from edgekiln.loops import ir
from edgekiln.loops.grid import ALIGNMENT, Alignments
from edgekiln.loops.llvm import access, vectors
from edgekiln.loops.llvm.emitter import Term
from edgekiln.loops.llvm.function import FunctionRenderer
from edgekiln.loops.llvm.module import Definition
from edgekiln.symbolic import Dim
from edgekiln.targets import Target


def render_kernel(name: str, function: ir.Function, target: Target) -> Definition:
    needs: dict[str, str] = {}
    text = _KernelRenderer(name, target, needs).render(function)
    return Definition(name, f"define ptx_kernel void @{name}{text}", needs)


class _KernelRenderer(FunctionRenderer):
    def __init__(self, name: str, target: Target, declarations: dict[str, str]) -> None:
        super().__init__(target, declarations)
        self._indices.hides_sums = False
        self._name, self._declarations = name, declarations
        self._alignments = Alignments()

    def render(self, function: ir.Function) -> str:
        # Unless told that one work-group to a unit will do, the assembler spills to fit in more.
        attributes = f'nounwind "nvvm.reqntid"="{function.items}" "nvvm.minctasm"="1"'
        return self._definition(function, attributes, [], "ret void")

    def _statement(self, statement: ir.Statement) -> None:
        e, registers = self._e, self._registers
        self._alignments.note(statement)
        match statement:
            case ir.Position(result, of_group):
                number = e.intrinsic("i32", f"nvvm.read.ptx.sreg.{'cta' if of_group else 't'}id.x")
                registers[result] = self._indices.to_word(number)
            case ir.Reserve(result, size):
                name = f"@{self._name}_{e.fresh('local')[1:]}"
                self._declarations[name] = (
                    f"{name} = internal addrspace(3) global [{size} x i8] undef, align {ALIGNMENT}"
                )
                registers[result] = e.cast("addrspacecast", Term("ptr addrspace(3)", name), "ptr")
            case ir.Barrier():
                e.intrinsic("void", "nvvm.barrier.cta.sync.aligned.all", Term("i32", "0"))
            case ir.Load(result, pointer, offset):
                registers[result] = self._load(result.type, pointer, offset)
            case ir.Store(pointer, offset, operand):
                for run in self._alignments.pieces(pointer, offset, operand.type):
                    type, address, size = self._access(operand.type, pointer, offset, run)
                    piece = vectors.shuffle(e, [operand.type], [self._term(operand)], run)
                    access.store(e, self._target, type, address, piece, size)
            case _:
                super()._statement(statement)

    def _remark(self, loop: ir.For) -> str:
        """The assembler would unroll a fixed loop whole, and hoist its loads until it spills."""
        if not isinstance(loop.count, int):
            return ""
        self._declarations["!0"] = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}'
        return ", !llvm.loop !0"

    def _access(
        self, whole: ir.Type, pointer: ir.Operand, offset: Dim, run: range
    ) -> tuple[ir.Type, Term, int]:
        """The type, the address and the bytes of one access."""
        size = access.element_size(whole)
        address = self._indices.address(self._term(pointer), offset + run.start, size)
        return ir.Type(whole.dtype, len(run)), address, len(run) * size

    def _load(self, whole: ir.Type, pointer: ir.Operand, offset: Dim) -> Term:
        loaded = None
        for run in self._alignments.pieces(pointer, offset, whole):
            type, address, size = self._access(whole, pointer, offset, run)
            piece = access.load(self._e, self._target, type, address, size)
            if loaded:
                types = ir.Type(whole.dtype, run.start), type
                piece = vectors.shuffle(self._e, types, [loaded, piece], range(run.stop))
            loaded = piece
        assert loaded
        return loaded
