"""Runs passes in order, checking the graph after each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from edgekiln.errors import CompilerError
from edgekiln.ir import Graph, InvalidGraph, verify
from edgekiln.passes.rewrite import Rewriter, Rule

Observer: TypeAlias = Callable[[str, Graph], None]


class Pass(NamedTuple):
    name: str
    run: Callable[[Graph], Graph]


def rewriting(name: str, *rules: Rule) -> Pass:
    return Pass(name, lambda graph: Rewriter(rules).run(graph).without_dead_nodes())


def run_passes(graph: Graph, passes: Sequence[Pass], observe: Observer | None = None) -> Graph:
    """`observe` is given each pass's name and result."""
    for name, run in passes:
        try:
            graph = run(graph)
            verify(graph)
        except InvalidGraph as fault:
            raise CompilerError(f"pass {name} made an invalid graph: {fault}") from fault
        if observe:
            observe(name, graph)
    return graph
