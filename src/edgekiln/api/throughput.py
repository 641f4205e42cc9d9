"""The throughput mode: compiles a model for one stream, and shares a machine out among streams."""

from __future__ import annotations

from dataclasses import replace

from edgekiln import cores, host, runtime, targets
from edgekiln.api import shapes
from edgekiln.api.job import Job
from edgekiln.errors import Error, InputError
from edgekiln.package import Package
from edgekiln.runtime import batching, planning
from edgekiln.runtime.planning import Machine, Work
from edgekiln.runtime.pool import WeightPool
from edgekiln.runtime.streams import Streams
from edgekiln.symbolic import Dim, product, substitute, symbols_of, typical
from edgekiln.targets import Target

_USUAL_ROWS = 64
"""The most in a batch, unless the model's own shapes have more."""


def build(job: Job, threads: int | None) -> Package:
    """The job's shapes are settled. `threads` is for all streams, and by default every core.

    The plan rests on a build for one thread and one sample, which is most often the one to keep.
    """
    require_cpu(job.target.name)
    rows = _separable_rows(job)

    def built(width: int, batch: int) -> Package:
        each = replace(_with_rows(job, batch) if rows else job, threads=width)
        if width != job.threads:  # Tuning's answers are for one number of threads.
            each = replace(each, choices=each.choices.afresh({}))
        package = each.cached() or each.compile()
        manifest = replace(package.manifest, mode="throughput", separable_rows=rows)
        return replace(package, manifest=manifest)

    package = built(1, 1)
    machine = _machine(job.target, 1 if job.target.system == "none" else threads)
    batches = [1 << power for power in range(max(1, rows).bit_length())]
    plan = planning.choose(_work(package, job.target), machine, batches)
    return package if plan.threads == plan.batch == 1 else built(plan.threads, plan.batch)


def start(package: Package, threads: int | None, pool: WeightPool | None = None) -> Streams:
    """As many streams of this code as repay on this machine, which need not have compiled it."""
    m, caches = package.manifest, host.cache_sizes()
    target = targets.TARGETS.get(m.target) or targets.detect_host()
    machine = _machine(target, threads)
    l2, l3 = caches.get(2, machine.l2_bytes), caches.get(3, machine.l3_bytes)
    machine = Machine(machine.kinds, l2, l3)
    plan = planning.choose(_work(package, target), machine, [batching.batch_size(m)], m.threads)
    return Streams(runtime.load(package, pool, plan.threads), plan)


def require_cpu(target: str) -> None:
    if targets.names_a_gpu(target):
        raise InputError(f"the throughput mode is for CPUs, and {target} is a GPU")


def all_cores() -> int:
    return sum(kind.cores for kind in host.core_kinds())


def _machine(target: Target, threads: int | None) -> Machine:
    kinds = host.core_kinds()
    if threads is not None:
        extra = max(0, threads - sum(kind.cores for kind in kinds))
        kinds = cores.fastest(
            [kinds[0]._replace(cores=kinds[0].cores + extra), *kinds[1:]], threads
        )
    return Machine(kinds, target.l2_bytes, target.l3_bytes)


def _work(package: Package, target: Target) -> Work:
    m = package.manifest
    one_row = dict.fromkeys(symbols_of(m.inputs[0].shape[:1]), 1) if m.separable_rows else {}

    def usual(dim: Dim) -> int:
        return typical(substitute(dim, one_row))

    vector = max(4, target.vector_bytes)
    sizes = [usual(product(x.result.shape)) * x.result.dtype.size for x in m.layers]
    # Two multiply-accumulates of floats in a cycle, and a few cycles to finish a vector.
    cycles = [(2 * usual(x.macs) + 4 * n) / vector for x, n in zip(m.layers, sizes, strict=True)]
    arena = m.arena_bytes // batching.batch_size(m)
    per_call = m.separable_rows if m.separable_rows > _USUAL_ROWS else 1
    return Work(cycles, len(package.weights), arena, 2 * sum(sizes), per_call)


def _separable_rows(job: Job) -> int:
    """Up to how many rows the model keeps its samples apart, or 0 if that cannot be shown."""
    inputs = job.source.model.inputs
    is_closed = any(x.shape is not None and not _opens(x.shape) for x in inputs)
    # A limit on memory is met for the shapes that were asked for.
    if is_closed or job.source.recipe or job.values or job.choices.ram is not None:
        return 0
    asked = {shape[0] if shape else 0 for shape in shapes.settle(inputs, job.shapes).values()}
    if len(asked) != 1:
        return 0
    (size,) = asked
    sizes = size if isinstance(size, range) else [size]
    from edgekiln.api.separable import is_separable  # It loads the IR.

    rows = max(sizes[-1], _USUAL_ROWS)
    try:
        return rows if sizes[0] > 0 and is_separable(_with_rows(job, rows).graph()) else 0
    except Error:  # The model takes only some sizes.
        return 0


def _opens(declared: tuple[int | str | None, ...]) -> bool:
    return bool(declared) and not isinstance(declared[0], int)


def _with_rows(job: Job, most: int) -> Job:
    rows = range(1, most + 1) if most > 1 else 1
    return job.with_shapes({name: (rows, *shape[1:]) for name, shape in job.shapes.items()})
