"""The way through the compiler, from a front end's graph to a program."""

from collections.abc import Callable
from dataclasses import replace

from edgekiln.backends import cpu
from edgekiln.choices import Choices
from edgekiln.ir import Graph
from edgekiln.passes import Observer, pipeline, run_passes
from edgekiln.targets import Target


def compile_graph(
    graph: Graph,
    target: Target,
    threads: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
    after_pass: Observer | None = None,
    library: cpu.KernelLibrary | None = None,
    choices: Choices | None = None,
) -> cpu.Program:
    choices = choices or Choices()
    scheduled = run_passes(graph, pipeline(target, choices, threads), after_pass)
    program = cpu.generate(scheduled, target, threads, progress, choices, library)
    manifest = replace(program.package.manifest, macs=graph.macs)
    return replace(program, package=replace(program.package, manifest=manifest))
