"""Assembles the kernels of the GPU's turns, and the packages of the CPU's, into one package."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from edgekiln.backends.gpu.memory import DeviceMemory
from edgekiln.backends.gpu.sources import Sources
from edgekiln.backends.gpu.steps import Kernels, Written
from edgekiln.backends.partition import Partition as Shares
from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.errors import TargetError
from edgekiln.ir import Graph, TensorType, Value
from edgekiln.kernels.grid.site import MOST_BYTES
from edgekiln.loops.grid import ALIGNMENT
from edgekiln.package import Layer, Location, Manifest, Package, Partition, Tensor, abi, allocate
from edgekiln.package.turns import CpuTurn, GpuTurn, KernelCall, Turns
from edgekiln.schedule import Compute, aligned, assign_storage
from edgekiln.symbolic import Dim
from edgekiln.targets import Target


@dataclass(frozen=True)
class Program:
    package: Package
    sources: Sources
    graphs: tuple[Graph, ...]
    """The GPU's turns, as scheduled."""

    def source(self) -> str:
        return self.sources.source()

    def assembly(self) -> str:
        return Turns.of(self.package).source


def generate(
    shares: Shares,
    target: Target,
    choices: Choices,
    schedule: Callable[[Graph], Graph],
    compile_for_cpu: Callable[[Graph], Package],
    progress: Callable[[int, int], None],
) -> Program:
    """`schedule` takes a turn's graph through the GPU's passes."""
    whole, sizes = shares.graph, _sizes_input(shares)
    parts = [
        schedule(graph) if turn.is_offloaded else compile_for_cpu(_taking(sizes, graph))
        for turn in shares.turns
        for graph in [shares.graph_of(turn)]
    ]
    packages = [part for part in parts if isinstance(part, Package)]
    steps = {part: _steps(part) for part in parts if isinstance(part, Graph)}
    kernels, total = Kernels(target, whole.symbols, choices), sum(map(len, steps.values()))
    written: dict[Graph, list[Written]] = {graph: [] for graph in steps}
    for done, (graph, step) in enumerate(((g, x) for g in steps for x in steps[g]), 1):
        written[graph].append(kernels.write(step))
        progress(done, total)

    memory = DeviceMemory(steps)
    calls = {g: tuple(_call(x, g, whole, memory) for x in written[g]) for g in steps}
    if (size := memory.weights_offset + memory.weight_bytes) > MOST_BYTES:
        raise TargetError(
            f"the model needs {size:,} bytes on the GPU, and kernels reach only 2 GiB"
        )
    ends = [*accumulate((aligned(len(x.weights)) for x in packages), initial=memory.weight_bytes)]
    memory.fill(weights := allocate(ends[-1]))

    outputs = {name: shares.names[x] for name, x in whole.outputs.items()}
    wanted = {*outputs.values(), *(x.name for part in packages for x in part.manifest.inputs)}
    reasons = {x.name: x.reason for x in shares.fallbacks}
    starts, on_device, turns, partitions = iter(ends), set[str](), list[GpuTurn | CpuTurn](), []
    for part in parts:
        if isinstance(part, Package):
            span = (start := next(starts)), start + len(part.weights)
            weights[slice(*span)] = part.weights
            turns.append(CpuTurn(part.manifest, part.code, span))
            layers = tuple(part.manifest.layers)
            own = {name: reasons[name] for x in layers for name in x.nodes if name in reasons}
            partitions.append(Partition("cpu", layers, own))
            continue
        uploads = tuple(x.name for x in part.inputs if x.name not in on_device)
        downloads = tuple(name for name in part.outputs if name in wanted)
        on_device.update(uploads, part.outputs)
        has_checks = any(x.has_checks for x in written[part])
        turns.append(GpuTurn(uploads, calls[part], downloads, has_checks))
        layers = tuple(_layer(x, part, memory) for x in written[part])
        partitions.append(Partition(target.architecture, layers))

    plan = Turns(
        source=kernels.sources.for_driver(),
        staged_bytes=memory.staged_bytes,
        weights_offset=memory.weights_offset,
        weight_bytes=memory.weight_bytes,
        ports=memory.ports,
        turns=tuple(turns),
        outputs=outputs,
        sizes=sizes.name,
    )
    beside = [package.manifest for package in packages]
    manifest = Manifest(
        abi=abi.VERSION,
        target=target.name,
        architecture=target.architecture,
        requires=tuple(sorted(target.requires)),
        threads=max((m.threads for m in beside), default=1),
        entry_points={},
        symbols=tuple(dict.fromkeys([*whole.symbols, *(s for m in beside for s in m.symbols)])),
        inputs=tuple(Tensor(x.name, x.dtype, x.shape) for x in whole.inputs),
        outputs=tuple(Tensor(name, x.dtype, x.shape) for name, x in whole.outputs.items()),
        partitions=tuple(partitions),
        arena_bytes=memory.arena_bytes + max((m.arena_bytes for m in beside), default=0),
        peak_live_bytes=max([memory.peak_live_bytes, *(m.peak_live_bytes for m in beside)]),
        scratch_bytes=max((m.scratch_bytes for m in beside), default=0),
        constants=(),
        faults=tuple(kernels.faults),
    )
    return Program(Package(manifest, plan.encoded(), weights), kernels.sources, tuple(steps))


def _sizes_input(shares: Shares) -> Value:
    """A turn's own inputs may not show the value of every symbol that it needs."""
    name = "sizes"
    while name in shares.names.values():
        name += "'"
    return Value(TensorType(DType.bool, (0, *(s.dim for s in shares.graph.symbols))), name)


def _taking(first: Value, graph: Graph) -> Graph:
    return replace(graph, inputs=(first, *graph.inputs))


def _steps(graph: Graph) -> Sequence[Compute]:
    steps = assign_storage(graph)
    kernels = [step for step in steps if isinstance(step, Compute)]
    assert len(kernels) == len(steps), "control flow is the CPU's"
    return kernels


def _call(kernel: Written, graph: Graph, whole: Graph, memory: DeviceMemory) -> KernelCall:
    places = ((memory.offset(graph, x.buffer) + x.offset) // ALIGNMENT for x in kernel.arguments)
    sizes: list[Dim] = [unknown.dim for unknown in whole.symbols]
    return KernelCall(kernel.name, kernel.groups, kernel.items, (*sizes, *places))


def _layer(kernel: Written, graph: Graph, memory: DeviceMemory) -> Layer:
    step, view = kernel.step, kernel.step.result
    assert view.strides is not None
    offset = memory.offset(graph, view.buffer)
    return Layer(
        nodes=step.origins,
        kernel=kernel.description,
        macs=step.op.body.macs,
        threads=1,
        result=Tensor(step.tensor, view.dtype, view.shape),
        location=Location(int(abi.Frame.ARENA), offset, view.origin, view.strides),
    )
