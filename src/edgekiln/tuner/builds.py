"""Compiles one model again and again, with different answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from edgekiln import runtime
from edgekiln.analysis.difference import difference
from edgekiln.analysis.samples import random_inputs
from edgekiln.api.job import Job
from edgekiln.backends import cpu
from edgekiln.choices import Choices
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import Array
from edgekiln.errors import CompilerError, InputError
from edgekiln.ir import Graph
from edgekiln.package import Layer, Package
from edgekiln.passes import pipeline, run_passes
from edgekiln.runtime import Runner

_TOLERANCE = 1e-3  # As in `edgekiln compare`. Only a change of algorithm alters the rounding.
_IN_HALVES = 2e-2  # On a GPU, another order of a sum tips the rounding of some stored halves.


@dataclass(frozen=True, eq=False)
class Build:
    choices: Choices
    executable: Runner

    @property
    def layers(self) -> Sequence[Layer]:
        return self.executable.manifest.layers

    @property
    def answers(self) -> dict[str, str]:
        """Those that took effect."""
        given, asked = self.choices.answers, self.choices.asked
        return {q: answer for q, answer in given.items() if answer in asked.get(q, ())}


class Builder:
    """Kernels are compiled once, and so are the passes before the first that asks a question."""

    def __init__(
        self,
        job: Job,
        inputs: Mapping[str, Array] | None,
        load: Callable[[Package], Runner] = runtime.load,
    ) -> None:
        self._load = load
        self._graph, self._passes_done = job.graph(), 0
        self._job = replace(job, target=job.trusted_target(self._graph))
        self._library = cpu.KernelLibrary(packs_alike=False)
        self.untuned = self._build({})
        self.inputs = inputs or random_inputs(self.untuned.executable.manifest.inputs)
        self._expected = self.untuned.executable.run(self.inputs)

    def checked(self, answers: Mapping[str, str]) -> Build | None:
        """None unless it compiles, and its outputs are those of the untuned build."""
        try:
            build = self._build(answers)
        except (CompilerError, InputError):
            return None
        outputs = build.executable.run(self.inputs)
        is_rounded = self._job.target.gpu and self._job.choices.precision == "fp16"
        errors = (difference(outputs[name], array) for name, array in self._expected.items())
        tolerance = _IN_HALVES if is_rounded else _TOLERANCE
        return build if all(error.within(tolerance) for error in errors) else None

    def _build(self, answers: Mapping[str, str]) -> Build:
        job, choices = self._job, self._job.choices.afresh(answers)
        # Any answer may change what fits, or a GPU's share, so there no pass is done for good.
        if choices.ram is not None or job.target.gpu:
            program = compile_graph(
                self._graph, job.target, job.threads, library=self._library, choices=choices
            )
            return Build(choices, self._load(program.package))

        def after_pass(name: str, graph: Graph) -> None:
            if not choices.asked:
                self._graph, self._passes_done = graph, self._passes_done + 1

        passes = pipeline(job.target, choices, job.threads)[self._passes_done :]
        graph = run_passes(self._graph, passes, after_pass)
        program = cpu.generate(
            graph, job.target, job.threads, lambda done, total: None, choices, self._library
        )
        return Build(choices, self._load(program.package))
