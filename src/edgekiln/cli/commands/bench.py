"""`edgekiln bench`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import cast

from edgekiln import gpus, host
from edgekiln.analysis import timing
from edgekiln.api.model import checked_mode
from edgekiln.cli import counts, options, progress, rates, running
from edgekiln.cli.output import print_json, say, table
from edgekiln.errors import InputError
from edgekiln.runtime.remote import Emulator
from edgekiln.wording import counted


@dataclass(frozen=True)
class _Layer:
    name: str
    nodes: tuple[str, ...]
    kernel: str
    threads: int
    macs: int
    ms: float
    share_of_total: float
    gmacs_per_second: float
    share_of_peak: float
    device: str


@dataclass(frozen=True)
class _Report:
    target: str
    threads: int
    shapes: dict[str, tuple[int, ...]]
    median_ms: float
    best_ms: float
    runs: int
    peak_gmacs_per_second: float
    peak_cores: int
    layers: list[_Layer]
    gpu: str | None


def bench(
    model: options.Runnable,
    inputs: options.Inputs = None,
    *,
    settings: options.Settings,
    name: options.Name = None,
    device: options.Device = None,
    mode: options.Mode = "latency",
    json: options.Json = False,
) -> None:
    """Measure a model's latency, and profile its layers, or measure its throughput.

    Under an emulator, count its instructions instead, and for an NPU, estimate its cycles.
    Without an INPUT, it runs on seeded random numbers, with each range at its largest size.
    """
    if checked_mode(mode) == "throughput":
        if device is not None:
            raise InputError("--mode throughput measures only this machine, not a --device")
        rate = rates.measure(running.open_subject(model, settings, name), inputs, settings.threads)
        return print_json(asdict(rate)) if json else rates.show(rate)
    subject = running.open_subject(model, settings, name, running.connect(device))
    ready = subject.ready(inputs)
    if ready.job and ready.job.offload:
        from edgekiln.api.simulation import Simulation  # These load the compiler.
        from edgekiln.cli import estimates

        return estimates.bench(cast(Simulation, ready.runner), json)
    if isinstance(ready.runner, Emulator):
        tally = counts.measure(ready.runner, ready.inputs)
        return print_json(asdict(tally)) if json else counts.show(tally)
    report = _measure(ready, subject)
    return print_json(asdict(report)) if json else _show(report)


def _measure(ready: running.Ready, subject: running.Subject) -> _Report:
    (_, runner, inputs), device, target = ready, subject.device, running.target_of(ready)
    threads = min(runner.manifest.threads, subject.most_threads or runner.manifest.threads)
    progress.note("Timing")
    latency = timing.latency(runner, inputs)
    progress.note("Profiling the layers")
    times = timing.profile(runner, inputs)
    progress.note("Measuring the peak")
    cores = min(threads, (device.computer if device else host.here()).usable_cores())
    peak = timing.gpu_peak(target) if target.gpu else timing.core_peak(target, device) * cores
    return _Report(
        target=target.name,
        threads=threads,
        shapes={name: array.shape for name, array in inputs.items()},
        median_ms=1e3 * latency.median,
        best_ms=1e3 * latency.best,
        runs=latency.runs,
        peak_gmacs_per_second=peak / 1e9,
        peak_cores=cores,
        layers=_layers(times, runner.manifest.devices, peak),
        gpu=gpus.find(target.architecture).facts.name if target.gpu else None,
    )


def _layers(times: Sequence[timing.LayerTime], devices: Sequence[str], peak: float) -> list[_Layer]:
    total = sum(time.seconds for time in times)
    return [
        _Layer(
            name=layer.name,
            nodes=layer.nodes,
            kernel=layer.kernel,
            threads=layer.threads,
            macs=macs,
            ms=1e3 * seconds,
            share_of_total=seconds / total if seconds else 0.0,
            gmacs_per_second=macs / seconds / 1e9 if seconds else 0.0,
            share_of_peak=macs / seconds / peak if seconds else 0.0,
            device=device,
        )
        for (layer, seconds, macs), device in zip(times, devices, strict=True)
    ]


def _show(report: _Report) -> None:
    rows = [
        (
            f"{layer.ms:.3f}",
            f"{layer.share_of_total:.1%}",
            f"{layer.gmacs_per_second:.1f}" if layer.macs else "-",
            f"{layer.share_of_peak:.0%}" if layer.macs else "-",
            layer.name,
            f"{layer.device}: " * bool(report.gpu) + layer.kernel,
        )
        for layer in report.layers
    ]
    table((">ms", ">Share", ">GMAC/s", ">Peak", "Layer", "Kernel"), rows)
    rate = sum(layer.macs for layer in report.layers) / report.median_ms / 1e6
    peak = report.peak_gmacs_per_second
    say()
    gpu = f" on {report.gpu}" if report.gpu else ""
    say(f"Target   {report.target}{gpu}, {counted(report.threads, 'thread')}")
    for name, shape in report.shapes.items():
        say(f"Input    {name} {shape}")
    where = "the GPU" if report.gpu else f"one core, times {report.peak_cores}"
    say(f"Peak     {peak:.1f} GMAC/s in fp32 (measured on {where})")
    say(f"Overall  {rate:.1f} GMAC/s, {rate / peak:.0%} of the peak")
    spread = f"median of {report.runs} runs; best {report.best_ms:.3f} ms"
    say(f"Latency  {report.median_ms:.3f} ms ({spread})", bold=True)
