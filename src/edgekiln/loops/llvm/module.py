"""A set of functions that are compiled together."""

from edgekiln.loops import ir
from edgekiln.loops.llvm.function import FunctionRenderer
from edgekiln.targets import Target


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._definitions: list[str] = []
        self._declarations: dict[str, None] = {}

    def add(self, name: str, function: ir.Function) -> None:
        text = FunctionRenderer(self.target, self._declarations).render(function)
        self._definitions.append(f"define hidden i64 @{name}{text}")

    def text(self) -> str:
        header = f'target triple = "{self.target.triple}"'
        return "\n\n".join([header, *self._definitions, "\n".join(self._declarations)]) + "\n"
