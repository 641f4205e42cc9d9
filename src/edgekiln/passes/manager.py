"""Runs passes in order, checking the graph after each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from edgekiln.errors import CompilerError
from edgekiln.ir import Builder, Graph, InvalidGraph, verify
from edgekiln.ops import Control
from edgekiln.passes.rewrite import Rewriter, Rule

Observer: TypeAlias = Callable[[str, Graph], None]


class Pass(NamedTuple):
    name: str
    run: Callable[[Graph], Graph]


def rewriting(name: str, *rules: Rule) -> Pass:
    return Pass(name, lambda graph: Rewriter(rules).run(graph).without_dead_nodes())


def only_where(applies: Callable[[Graph], bool], *passes: Pass) -> tuple[Pass, ...]:
    """The same passes, but they spend no time on graphs that they cannot change."""

    def guarded(run: Callable[[Graph], Graph], graph: Graph) -> Graph:
        return run(graph) if applies(graph) else graph

    return tuple(Pass(name, partial(guarded, run)) for name, run in passes)


def _everywhere(run: Callable[[Graph], Graph], graph: Graph) -> Graph:
    """Run a pass on the bodies of a graph's branches and loops, and then on the graph."""
    if not any(isinstance(node.op, Control) for node in graph.nodes):
        return run(graph)
    b = Builder()
    values = {value: b.input(value.name, value.type) for value in graph.inputs}
    for node in graph.nodes:
        op = (
            node.op.with_bodies(partial(_everywhere, run))
            if isinstance(node.op, Control)
            else node.op
        )
        results = b.copy(replace(node, op=op), [values[value] for value in node.inputs])
        values.update(zip(node.results, results, strict=True))
    return run(b.finish({name: values[value] for name, value in graph.outputs.items()}))


def run_passes(graph: Graph, passes: Sequence[Pass], observe: Observer | None = None) -> Graph:
    """`observe` is given each pass's name and result."""
    for name, run in passes:
        try:
            before, graph = graph, _everywhere(run, graph)
            if graph is not before:
                verify(graph)
        except InvalidGraph as fault:
            raise CompilerError(f"pass {name} made an invalid graph: {fault}") from fault
        if observe:
            observe(name, graph)
    return graph
