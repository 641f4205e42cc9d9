"""LLVM, which selects instructions and allocates registers. No optimisation pass is run."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Self

import llvmlite.binding as llvm

from edgekiln.backends.cpu.link import Image, link
from edgekiln.errors import CompilerError
from edgekiln.loops import Function
from edgekiln.loops.llvm import Definition, module_text, render
from edgekiln.targets import Target

_BATCH_CHARACTERS = 200_000


class ImageBuilder:
    """Collects functions into an image. LLVM works on each batch while the next is generated."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.definitions: list[Definition] = []
        self._batch: list[Definition] = []
        self._objects: list[Future[bytes]] = []
        self._background = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._background.shutdown(cancel_futures=True)

    def add(self, name: str, function: Function) -> None:
        if sum(len(definition.text) for definition in self._batch) > _BATCH_CHARACTERS:
            self._submit()
        self._batch.append(render(name, function, self.target))
        self.definitions.append(self._batch[-1])

    def finish(self) -> Image:
        self._submit()
        return link([future.result() for future in self._objects])

    def _submit(self) -> None:
        text, self._batch = module_text(self._batch, self.target), []
        self._objects.append(self._background.submit(object_code, text, self.target))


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
