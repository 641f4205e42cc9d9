"""The way through the compiler, from a front end's graph to a program."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from edgekiln.backends import cpu
from edgekiln.choices import Choices
from edgekiln.errors import CompilerError
from edgekiln.fitting import fit
from edgekiln.ir import Graph
from edgekiln.package import Package
from edgekiln.passes import SIMPLIFYING, Observer, for_gpu, pipeline, run_passes
from edgekiln.targets import Target, detect_host, levels

if TYPE_CHECKING:
    from edgekiln.backends import gpu


def compile_graph(
    graph: Graph,
    target: Target,
    threads: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
    after_pass: Observer | None = None,
    library: cpu.KernelLibrary | None = None,
    choices: Choices | None = None,
) -> "cpu.Program | gpu.Program":
    choices = choices or Choices()
    if target.gpu:
        return _compile_for_gpu(graph, target, threads, progress, after_pass, choices)
    if target.system == "none":  # Flash is short too, and there is no cache to block sums for.
        choices = choices.frugal()
    if choices.ram is None:
        scheduled = run_passes(graph, pipeline(target, choices, threads), after_pass)
    else:
        packs_alike = library is not None and library.packs_alike
        best = fit(graph, target, threads, choices, after_pass, packs_alike=packs_alike)
        scheduled, threads, choices = best.graph, best.threads, best.choices
    program = cpu.generate(scheduled, target, threads, progress, choices, library)
    manifest = replace(program.package.manifest, macs=graph.macs)
    if choices.ram is not None and (used := manifest.ram_bytes) > choices.ram:
        raise CompilerError(
            f"the code needs {used} bytes of RAM, but was planned for {choices.ram}"
        )
    return replace(program, package=replace(program.package, manifest=manifest))


def _beside_a_gpu() -> Target:
    """This machine's CPU, with only instructions that need no self-check."""
    return levels.without(host := detect_host(), levels.unexecuted(host))


def _compile_for_gpu(
    graph: Graph,
    target: Target,
    threads: int,
    progress: Callable[[int, int], None],
    after_pass: Observer | None,
    choices: Choices,
) -> "gpu.Program":
    """The CPU's turns are for this machine, in fp32."""
    from edgekiln.backends import gpu  # Slow to import.

    def schedule(turn: Graph) -> Graph:
        return run_passes(turn, for_gpu(choices), after_pass)

    def for_cpu(turn: Graph) -> Package:
        own = replace(choices, precision="fp32")
        return compile_graph(turn, host, threads, after_pass=after_pass, choices=own).package

    assert target.gpu
    host, simple = _beside_a_gpu(), run_passes(graph, SIMPLIFYING, after_pass)
    shares = gpu.share_out(simple, target.gpu, gpu.Costs.of(target.gpu, host, threads), choices)
    program = gpu.generate(shares, target, choices, schedule, for_cpu, progress)
    manifest = replace(program.package.manifest, macs=graph.macs)
    return replace(program, package=replace(program.package, manifest=manifest))
