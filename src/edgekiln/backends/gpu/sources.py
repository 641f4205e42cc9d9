"""A model's kernels as the text that a driver takes: OpenCL C, or PTX."""

from edgekiln.backends.cpu.native import assembly
from edgekiln.loops import Function
from edgekiln.loops.c import opencl
from edgekiln.loops.llvm import Definition, module_text, ptx
from edgekiln.targets import Target

_UNNAMED = "edgekiln_kernel"


class Sources:
    """Layers whose kernels come out alike share one."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._names: dict[str, str] = {}
        self._kernels: list[Definition] = []

    def add(self, stem: str, function: Function) -> str:
        """Gives its name."""
        _, text, needs = self._rendered(function)
        if text not in self._names:
            name = self._names[text] = f"{stem}_{len(self._names)}"
            needs = {k.replace(_UNNAMED, name): x.replace(_UNNAMED, name) for k, x in needs.items()}
            self._kernels.append(Definition(name, text.replace(_UNNAMED, name), needs))
        return self._names[text]

    def source(self) -> str:
        """OpenCL C, or LLVM IR."""
        if self._target.architecture == "opencl":
            return opencl.program_source({x.name: x.text for x in self._kernels})
        return module_text(self._kernels, self._target)

    def for_driver(self) -> str:
        is_final = self._target.architecture == "opencl"
        return self.source() if is_final else assembly(self.source(), self._target)

    def _rendered(self, function: Function) -> Definition:
        if self._target.architecture == "opencl":
            return Definition(_UNNAMED, opencl.render_kernel(_UNNAMED, function), {})
        return ptx.render_kernel(_UNNAMED, function, self._target)
