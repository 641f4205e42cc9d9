"""`edgekiln inspect`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from edgekiln import targets
from edgekiln.analysis.ports import Port, compiled_ports, declared_ports, result_port
from edgekiln.api.job import Job
from edgekiln.cli import jobs, options, running
from edgekiln.cli.output import print_json, say, table
from edgekiln.errors import InputError, ModelError, Refusal, UnsupportedError, ValuesNeeded
from edgekiln.files import check_writable
from edgekiln.package import Package
from edgekiln.runtime.frames import largest
from edgekiln.runtime.signature import describe_shape
from edgekiln.wording import byte_size, counted


@dataclass(frozen=True)
class _Layer:
    name: str
    nodes: tuple[str, ...]
    kernel: str
    threads: int
    macs: int
    result: Port
    device: str


@dataclass(frozen=True)
class _Report:
    """What only compiling can tell is None for a model that is unsupported or has open inputs."""

    target: str
    inputs: list[Port]
    outputs: list[Port]
    open_inputs: Sequence[str] = ()
    deciding_inputs: Sequence[str] = ()
    unsupported: Sequence[Refusal] = ()
    threads: int | None = None
    macs: int | None = None
    ram_bytes: int | None = None
    arena_bytes: int | None = None
    peak_live_bytes: int | None = None
    scratch_bytes_per_thread: int | None = None
    weight_bytes: int | None = None
    code_bytes: int | None = None
    layers: list[_Layer] = field(default_factory=list)
    left_to_cpu: dict[str, str] = field(default_factory=dict)
    """Beside a GPU: the reason for each of the model's nodes."""


def inspect(
    model: options.Runnable,
    ir: Annotated[bool, typer.Option("--ir", help="Print the scheduled graph instead.")] = False,
    llvm: Annotated[bool, typer.Option("--llvm", help="Print the LLVM IR, or the C.")] = False,
    asm: Annotated[bool, typer.Option("--asm", help="Print the assembly, or the PTX.")] = False,
    dump: Annotated[
        Path | None,
        typer.Option("--dump", metavar="DIR", help="Write the graph after each pass into DIR."),
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="For an NPU, try other MAC counts, SRAMs and latencies.")
    ] = False,
    page: Annotated[
        Path | None,
        typer.Option(
            "--report", metavar="OUT.html", help="For an NPU, draw its timeline and SRAM."
        ),
    ] = None,
    *,
    settings: options.Settings,
    name: options.Name = None,
    json: options.Json = False,
) -> None:
    """Show inputs, outputs, layers, memory and unsupported nodes."""
    forms = [form for form, wanted in {"ir": ir, "llvm": llvm, "asm": asm}.items() if wanted]
    job = running.open_subject(model, settings, name, must_run=False).model
    if isinstance(job, Job) and job.offload:
        from edgekiln.cli import estimates  # It loads the compiler.

        if ir or llvm or dump:
            raise InputError("--ir, --llvm and --dump are for a CPU; --asm lists an NPU's program")
        if page:
            check_writable(page)
        estimates.inspect(jobs.simulated(job.with_default_shapes()), asm, sweep, page, json)
        return
    if sweep or page:
        raise InputError("--sweep and --report are for an NPU; name one with --target")
    if isinstance(job, Package):
        if forms or dump:
            raise InputError(f"{model!r} keeps no IR or assembly; inspect its source model")
        report = _of_package(job)
        print_json(asdict(report)) if json else _show(report)
        return
    texts: Mapping[str, str] = {}
    try:
        job = jobs.with_default_shapes(job)
        if forms or dump:
            from edgekiln.cli.listings import listings

            jobs.require_settled(job)
            texts = listings(job, forms, dump)
        if texts and not json:
            typer.echo("\n".join(texts.values()), nl=False)
            return
        report = _examine(job)
    except ValuesNeeded as need:
        if forms or dump:
            raise
        report = _Report(job.target.name, *declared_ports(job.source), deciding_inputs=need.inputs)
    except UnsupportedError as error:
        report = _Report(job.target.name, *declared_ports(job.source), unsupported=error.refusals)

    if json:
        print_json({**asdict(report), **texts})
    else:
        _show(report)
        if report.open_inputs:
            say()
            say(f"Layers and memory are unknown, as {jobs.shape_advice(job)}.")
        if report.deciding_inputs:
            names = ", ".join(map(repr, report.deciding_inputs))
            say()
            say(f"Layers and memory are unknown, as they depend on the values of {names}.")
    if report.unsupported:
        raise ModelError(f"the model has {counted(len(report.unsupported), 'unsupported node')}")


def _examine(job: Job) -> _Report:
    package = job.cached()
    if package is None and (names := job.open_inputs()):
        return _Report(job.target.name, *declared_ports(job.source), open_inputs=names)
    return _of_package(package or jobs.compiled(job))


def _of_package(package: Package) -> _Report:
    m = package.manifest
    return _Report(
        m.target,
        *compiled_ports(m),
        threads=m.threads,
        macs=largest(m.macs, {}),
        ram_bytes=m.ram_bytes,
        arena_bytes=m.arena_bytes,
        peak_live_bytes=m.peak_live_bytes,
        scratch_bytes_per_thread=m.scratch_bytes,
        weight_bytes=package.weights.nbytes,
        code_bytes=len(package.code),
        layers=[
            _Layer(
                x.name,
                x.nodes,
                x.kernel,
                x.threads,
                largest(x.macs, {}),
                result_port(x.result),
                device,
            )
            for x, device in zip(m.layers, m.devices, strict=True)
        ],
        left_to_cpu={name: why for x in m.partitions for name, why in x.reasons.items()},
    )


def _show(report: _Report) -> None:
    _show_ports("Input", report.inputs)
    say()
    _show_ports("Output", report.outputs)
    if report.unsupported:
        say()
        table(("Unsupported node", "Operator", "Reason"), report.unsupported)
    if report.macs is None:
        return
    say()
    rows = [(f"{x.macs:,}", _shape(x.result), x.name, x.kernel) for x in report.layers]
    headings = ">MACs", "Result", "Layer", "Kernel"
    if targets.names_a_gpu(report.target):
        table(("On", *headings), [(x.device, *y) for x, y in zip(report.layers, rows, strict=True)])
    else:
        table(headings, rows)
    if report.left_to_cpu:
        say()
        table(("Left to the CPU", "Reason"), list(report.left_to_cpu.items()))
    say()
    memory = {
        "Arena": report.arena_bytes,
        "  largest live set": report.peak_live_bytes,
        "Scratch, per thread": report.scratch_bytes_per_thread,
        "RAM, with inputs and outputs": report.ram_bytes,
        "Weights": report.weight_bytes,
        "Code": report.code_bytes,
    }
    table(("Memory", ">Size"), [(name, byte_size(size or 0)) for name, size in memory.items()])
    say()
    work = f"{counted(report.macs, 'MAC')} in {counted(len(report.layers), 'layer')}"
    say(f"{work}, for {report.target} with {counted(report.threads or 1, 'thread')}.")


def _show_ports(heading: str, ports: Sequence[Port]) -> None:
    table((heading, "Type", "Shape"), [(x.name, x.dtype or "?", _shape(x)) for x in ports])


def _shape(port: Port) -> str:
    return "?" if port.shape is None else describe_shape(port.shape)
