"""Measure what is not inference: compiling, loading, the arena's slack and the cost of a call."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import edgekiln
from benchmarks import report
from benchmarks.models import MODELS
from edgekiln.api.job import Job

_COMPILE = """
import sys, time
start = time.perf_counter()
import edgekiln
edgekiln.compile(sys.argv[1])
print(time.perf_counter() - start)
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overheads", description=__doc__)
    parser.add_argument("--write", action="store_true", help=f"put the table in {report.PAGE.name}")
    options = parser.parse_args()
    lines = ["| Measure | Result |", "|---|---|"]
    with tempfile.TemporaryDirectory() as folder:
        for measure, result in _measurements(Path(folder)):
            lines.append(f"| {measure} | {result} |")
            print(lines[-1], flush=True)
    if options.write:
        report.write_section("overheads", "\n".join([*lines, "", f"Measured on {report.cpu()}."]))


def _measurements(folder: Path) -> Iterator[tuple[str, str]]:
    resnet = MODELS["resnet50"].path()
    for label in ("cold compile", "load from the cache"):
        seconds = statistics.median(_compile_seconds(resnet, folder / str(i)) for i in range(3))
        yield f"ResNet-50, {label}", f"{seconds:.2f} s"
    for count in (1250, 2500, 5000):
        onnx.save(_chain(count), path := folder / "chain.onnx")
        yield (
            f"Cold compile of {count:,} nodes",
            f"{_compile_seconds(path, folder / 'chain'):.1f} s",
        )

    os.environ["EDGEKILN_CACHE_DIR"] = str(folder / "rest")
    models = [model for model in MODELS.values() if model.available]
    manifests = [Job.of(m.path(), m.shapes, None, "host").compile().manifest for m in models]
    slack = max(m.arena_bytes / m.peak_live_bytes for m in manifests)
    yield f"Arena over the largest live set, worst of {len(models)} models", f"{slack:.3f}×"
    yield "One call of a one-node model", f"{_call_seconds() * 1e6:.1f} µs"


def _compile_seconds(model: Path, cache: Path) -> float:
    """In a new process, with its imports."""
    environment = {**os.environ, "EDGEKILN_CACHE_DIR": str(cache)}
    return float(subprocess.check_output([sys.executable, "-c", _COMPILE, model], env=environment))


def _chain(count: int) -> onnx.ModelProto:
    """Residual blocks of five nodes, each with weights of its own."""
    numbers, nodes, weights, x = np.random.default_rng(0), [], [], "x"
    for i in range(count // 5):
        for name, shape in {f"d{i}": (16, 1, 3, 3), f"p{i}": (16, 16, 1, 1)}.items():
            weights.append(numpy_helper.from_array(numbers.normal(0, 0.1, shape).astype("f"), name))
        nodes += [
            helper.make_node("Conv", [x, f"d{i}"], [f"a{i}"], group=16, pads=[1] * 4),
            helper.make_node("Relu", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Conv", [f"b{i}", f"p{i}"], [f"c{i}"]),
            helper.make_node("Add", [f"c{i}", x], [f"e{i}"]),
            helper.make_node("Relu", [f"e{i}"], [x := f"x{i}"]),
        ]
    return _model(nodes, (1, 16, 8, 8), weights)


def _model(
    nodes: list[onnx.NodeProto], shape: tuple[int, ...], weights: list[TensorProto]
) -> onnx.ModelProto:
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, shape)
        for n in ("x", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "benchmark", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def _call_seconds() -> float:
    model = edgekiln.compile(_model([helper.make_node("Relu", ["x"], ["y"])], (1, 8), []))
    inputs, batches = {"x": np.ones((1, 8), np.float32)}, []
    for _ in range(21):
        start = time.perf_counter()
        for _ in range(1000):
            model.run(inputs)
        batches.append((time.perf_counter() - start) / 1000)
    return statistics.median(batches)


if __name__ == "__main__":
    main()
