"""A set of functions that are compiled together."""

from edgekiln.loops import ir
from edgekiln.loops.llvm.function import FunctionRenderer
from edgekiln.targets import Target


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._names: dict[str, str] = {}
        self._definitions: list[str] = []
        self._declarations: dict[str, None] = {}

    def add(self, name: str, function: ir.Function) -> None:
        self._define(name, self._render(function))

    def add_shared(self, stem: str, function: ir.Function) -> str:
        """Add a function unless its twin is here already. Returns the name to call."""
        text = self._render(function)
        if text not in self._names:
            self._names[text] = f"{stem}_{len(self._names)}"
            self._define(self._names[text], text)
        return self._names[text]

    def text(self) -> str:
        header = f'target triple = "{self.target.triple}"'
        return "\n\n".join([header, *self._definitions, "\n".join(self._declarations)]) + "\n"

    def _render(self, function: ir.Function) -> str:
        return FunctionRenderer(self.target, self._declarations).render(function)

    def _define(self, name: str, text: str) -> None:
        self._definitions.append(f"define hidden i64 @{name}{text}")
