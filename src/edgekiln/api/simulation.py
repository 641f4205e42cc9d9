"""A model on a simulated NPU. Its CPU layers, and any recipe, are compiled for this machine."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from edgekiln import npu_compiler, runtime
from edgekiln.api.job import Job
from edgekiln.backends.npu.running import CpuTurn
from edgekiln.backends.npu.scheduling import Schedule
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.ir import Graph
from edgekiln.package import Manifest, Tensor
from edgekiln.runtime.observing import Observer
from edgekiln.runtime.signature import match_inputs


class Simulation:
    """A `Runner`. It has no layers to observe, since most of their results are never whole."""

    def __init__(self, job: Job) -> None:
        assert job.offload
        self.job, self.offload, whole = job, job.offload, job.graph()
        self.bare, self._halves = job.apart()
        self.graph = self.bare.graph() if self._halves else whole
        if varying := [x.name for x in self.graph.inputs if not x.type.is_static]:
            raise InputError(f"an NPU needs one size for each axis of {varying[0]!r}, not a range")
        npu, objective = self.offload
        self.shares = npu_compiler.share_out(self.graph, npu)
        self.compiled = npu_compiler.compile(self.shares, npu, objective)
        self.schedule = self.compiled.schedule
        self.manifest = replace(_manifest(whole, self.schedule), recipe=job.source.recipe_facts)

    def run(
        self, inputs: Mapping[str, object], observe: Observer | None = None
    ) -> dict[str, Array]:
        tensors = self.manifest.inputs
        arrays, _ = match_inputs(tensors, inputs)
        if self._halves is None:
            return dict(self._run({x.name: y for x, y in zip(tensors, arrays, strict=True)}))
        (image,) = arrays
        size = self._halves.model.coding.size(image.shape)
        return self._halves.decode(self._run(self._halves.prepare(image)), size)

    @cached_property
    def _run(self) -> CpuTurn:
        job, shares = self.job, self.shares
        graphs = (shares.graph_of(turn) for turn in shares.turns if not turn.is_offloaded)
        programs = (
            compile_graph(x, job.trusted_target(x), job.threads, choices=job.choices)
            for x in graphs
        )
        return self.compiled.runner([runtime.load(program.package).run for program in programs])


def _manifest(graph: Graph, schedule: Schedule) -> Manifest:
    program = schedule.program
    return Manifest(
        abi=0,
        target=program.npu.name,
        architecture="npu",
        requires=(),
        threads=1,
        entry_points={},
        symbols=(),
        inputs=tuple(Tensor(x.name, x.dtype, x.shape) for x in graph.inputs),
        outputs=tuple(Tensor(name, x.dtype, x.shape) for name, x in graph.outputs.items()),
        partitions=(),
        arena_bytes=program.arena_bytes,
        peak_live_bytes=program.arena_bytes,
        scratch_bytes=0,
        constants=(),
        faults=(),
        macs=graph.macs,
    )
