"""LLVM, which selects instructions and allocates registers. No optimisation pass is run."""

from functools import cache

import llvmlite.binding as llvm

from edgekiln.errors import CompilerError
from edgekiln.targets import Target


def object_code(text: str, target: Target) -> bytes:
    return bytes(_machine(target.triple, target.cpu).emit_object(_parse(text)))


def assembly(text: str, target: Target) -> str:
    return str(_machine(target.triple, target.cpu).emit_assembly(_parse(text)))


@cache
def _machine(triple: str, cpu: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, opt=2, reloc="pic", codemodel="small"
    )


def _parse(text: str) -> llvm.ModuleRef:
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as fault:
        raise CompilerError(f"LLVM refused the generated code: {fault}") from fault
    return module
