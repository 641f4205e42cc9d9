"""Check this machine's GPU against the CPU, and time it beside PyTorch with CUDA graphs."""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from benchmarks import report
from benchmarks.engines import SUBJECT, TOLERANCE, Tensors
from benchmarks.files import ROOT
from benchmarks.models import ALL_MODELS, Model
from edgekiln import gpus, ops, runtime
from edgekiln.api.job import Job
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import DType
from edgekiln.errors import Error
from edgekiln.ir import Builder, Graph
from edgekiln.passes import SIMPLIFYING, run_passes

CHECKED = "resnet50", "efficientnet_lite0", "resnet18", "yolox_nano", "minilm_l6_128"
RACED = CHECKED[:2]
LIMITS = {"fp32": TOLERANCE, "fp16": 2e-2}
"""Of an output's largest magnitude."""
_PEERS = {"PyTorch": False, "PyTorch, fused": True}
_BURST_SECONDS = 0.05


class Entrant(NamedTuple):
    whole: Callable[[], Tensors]
    """From arrays to arrays."""
    resident: Callable[[], object]
    """With the inputs and outputs left on the device."""


def job(model: Model, target: str, precision: str = "fp32") -> Job:
    """Untuned, and with all that it can take on the GPU."""
    return Job.of(model.path(), model.shapes, None, target, precision).without(["sharing"])


def loaded(job: Job) -> runtime.Runner:
    return runtime.load(job.cached() or job.compile())


def on_cpu(model: Model, precision: str = "fp32") -> Tensors:
    """With operands rounded as on the GPU, since that alone moves some models by percents."""
    host = job(model, "host")
    if precision == "fp32":
        return loaded(host).run(model.inputs())
    graph = _with_rounded_products(run_passes(host.graph(), SIMPLIFYING))
    return runtime.load(compile_graph(graph, host.target, host.threads).package).run(model.inputs())


def _with_rounded_products(graph: Graph) -> Graph:
    b = Builder()
    values = {x: b.input(x.name, x.type) for x in graph.inputs}
    for node in graph.nodes:
        operands = [values[x] for x in node.inputs]
        if isinstance(node.op, ops.Conv | ops.MatMul):
            halves = (b.apply(ops.Cast(DType.f16), x) for x in operands)
            operands = [b.apply(ops.Cast(node.result.dtype), x) for x in halves]
        values.update(zip(node.results, b.copy(node, operands), strict=True))
    return b.finish({name: values[x] for name, x in graph.outputs.items()})


def error(outputs: Tensors, expected: Tensors) -> float:
    errors = (np.abs(outputs[name] - x).max() / np.abs(x).max() for name, x in expected.items())
    return float(np.max([*errors]))


def _ours(model: Model, target: str, precision: str) -> Entrant:
    runner, inputs = loaded(job(model, target, precision)), model.inputs()
    if (devices := set(runner.manifest.devices)) != {runner.manifest.architecture}:
        raise SystemExit(f"error: {model.name} runs on {', '.join(sorted(devices))}")
    return Entrant(lambda: runner.run(inputs), runner.session.prepare(runner.prepared(0).busy))


def _pytorch(model: Model, *, fuses: bool) -> Entrant:
    """Its copies are in its graph too, through pinned memory, as ours are."""
    import torch

    from benchmarks.torch_twin import Twin

    torch.backends.cudnn.benchmark = True
    graph, (array,) = job(model, "host").graph(), model.inputs().values()
    twin, pinned = (
        Twin(graph, "cuda", torch.float16, fuses=fuses),
        torch.from_numpy(array).pin_memory(),
    )
    image, stream = pinned.cuda(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.inference_mode(), torch.cuda.stream(stream):
        results = [torch.empty(x.shape, pin_memory=True) for x in twin(image)]
        whole, resident = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(resident, stream=stream):
            twin(image)
        with torch.cuda.graph(whole, stream=stream):
            for result, x in zip(
                results, twin(image.copy_(pinned, non_blocking=True)), strict=True
            ):
                result.copy_(x, non_blocking=True)
    staged, outputs = (
        pinned.numpy(),
        dict(zip(graph.outputs, map(np.asarray, results), strict=True)),
    )
    usual = torch.cuda.current_stream()

    def replay(recorded: torch.cuda.CUDAGraph, _kept: object = (twin, image)) -> None:
        recorded.replay()
        usual.synchronize()

    def run() -> Tensors:
        staged[...] = array
        replay(whole)
        return {name: x.copy() for name, x in outputs.items()}

    return Entrant(run, lambda: replay(resident))


def _race(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """In turns. Each one's median burst, in milliseconds."""

    def burst(call: Callable[[], object]) -> float:
        stamps = [time.perf_counter()]
        while len(stamps) < 4 or stamps[-1] < stamps[0] + _BURST_SECONDS:
            call()
            stamps.append(time.perf_counter())
        return 1e3 * float(np.median(np.diff(stamps)))

    found = [{name: burst(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in found) for name in calls}


def _checked(name: str, entrant: Entrant, expected: Tensors, precision: str) -> str:
    if not (found := error(entrant.whole(), expected)) <= LIMITS[precision]:
        raise SystemExit(
            f"error: {name} in {precision} is off by {found:.2g} of its largest output"
        )
    return f"{found:.0e}"


def _rows(model: Model, target: str, rounds: int, races: bool) -> tuple[list[str], list[list[str]]]:
    expected = {precision: on_cpu(model, precision) for precision in LIMITS}
    ours = {precision: _ours(model, target, precision) for precision in LIMITS}
    errors = [_checked(model.name, x, expected[kind], kind) for kind, x in ours.items()]
    times = _race({precision: x.whole for precision, x in ours.items()}, rounds)
    own, raced = [model.name, *errors, *map(report.figure, times.values())], []
    if races and model.name in RACED:
        rivals = {name: _pytorch(model, fuses=fuses) for name, fuses in _PEERS.items()}
        for name, rival in rivals.items():
            _checked(f"{model.name} on {name}", rival, expected["fp16"], "fp16")
        rivals[SUBJECT] = ours["fp16"]
        for way, data in enumerate(["Arrays in and out", "On the device"]):
            ms = _race({name: rival[way] for name, rival in rivals.items()}, rounds)
            lead = min(ms[peer] for peer in _PEERS) / ms[SUBJECT]
            raced.append([model.name, data, *map(report.figure, ms.values()), f"{lead:.2f}×"])
    return report.shown([own])[0], report.shown(raced)


def _peer_versions(target: str) -> str | None:
    if target != "cuda" or not importlib.util.find_spec("torch"):
        return None
    import torch

    is_able = torch.cuda.is_available() and torch.backends.cudnn.is_available()
    return (
        f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}" if is_able else None
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--target", choices=gpus.APIS, help="default: cuda if there is a device, or else opencl")
    add("--models", nargs="+", choices=ALL_MODELS, default=CHECKED, metavar="NAME")
    add("--rounds", type=int, default=9, help="default: %(default)s")
    add("--no-tests", action="store_true", help="leave the kernels' property tests out")
    options = parser.parse_args()
    target = options.target or ("opencl" if gpus.obstacle("cuda", ()) else "cuda")
    facts = gpus.find(target).facts
    tests = [sys.executable, "-m", "pytest", "-q", "tests/gpu/test_kernels.py", "--machine", target]
    if not options.no_tests and subprocess.run(tests, cwd=ROOT, check=False).returncode:
        raise SystemExit(f"error: kernels give wrong results on {facts.name}")

    versions, models = _peer_versions(target), [ALL_MODELS[name] for name in options.models]
    for model in models:
        if not model.available:
            print(f"Leaving {model.name} out, as the corpus is missing.", file=sys.stderr)
    found = [_rows(x, target, options.rounds, bool(versions)) for x in models if x.available]
    headings = ["Model", "fp32 error", "fp16 error", "fp32 ms", "fp16 ms"]
    parts = [report.table([headings, *(own for own, _ in found)])]
    if raced := [row for _, rows in found for row in rows]:
        parts.append(
            report.table([["fp16, ms", "Data", *_PEERS, SUBJECT, "Lead"], *raced], names=2)
        )
    stand_in = ", which is a CPU: these times say nothing of a GPU" * facts.is_emulated
    parts.append(f"{facts.name}{stand_in}; {versions or f'through {target}'}.")
    print("\n\n".join(parts))


if __name__ == "__main__":
    try:
        main()
    except Error as fault:
        raise SystemExit(f"error: {fault}") from None
