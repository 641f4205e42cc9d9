"""Rendered functions, and modules made of them."""

from collections.abc import Sequence
from typing import NamedTuple

from edgekiln.loops import ir
from edgekiln.loops.llvm.function import FunctionRenderer
from edgekiln.targets import Target


class Definition(NamedTuple):
    name: str
    text: str
    callees: dict[str, str]
    """A declaration of each function that it calls, by name."""


def render(name: str, function: ir.Function, target: Target) -> Definition:
    callees: dict[str, str] = {}
    text = FunctionRenderer(target, callees).render(function)
    return Definition(name, f"define hidden i64 @{name}{text}", callees)


def module_text(definitions: Sequence[Definition], target: Target) -> str:
    declarations = {name: text for each in definitions for name, text in each.callees.items()}
    for definition in definitions:
        declarations.pop(definition.name, None)
    parts = [f'target triple = "{target.triple}"', *(each.text for each in definitions)]
    return "\n\n".join([*parts, "\n".join(declarations.values())]) + "\n"
