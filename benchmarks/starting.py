"""A new process's time to its first result and its peak memory, beside a peer's."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.builds import UNTUNED
from benchmarks.engines import REFERENCES, SUBJECT
from benchmarks.models import Model
from edgekiln import host

_SCRIPT = """
import json, sys, numpy
path, threads, without, files = json.loads(sys.argv[1])
inputs = {name: numpy.load(file) for name, file in files.items()}
%s
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], flush=True)
"""
# What a user would write, with each runtime's defaults.
_BODIES = {
    "edgekiln": """
import edgekiln
shapes = {name: array.shape for name, array in inputs.items()}
edgekiln.compile(path, shapes, threads=threads, without=without).run(inputs)
""",
    "onnxruntime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = threads, 3
onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, inputs)
""",
    "litert": """
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(path, num_threads=threads)
interpreter.allocate_tensors()
for x in interpreter.get_input_details():
    interpreter.set_tensor(x["index"], inputs[x["name"]])
interpreter.invoke()
""",
}
_WITH_LARGER_WEIGHTS = ("resnet50", "resnet18")
_FAST_SCHEMES = ("winograd", "strassen")


class Start(NamedTuple):
    seconds: float
    mebibytes: float


def rows(models: Sequence[Model], rounds: int) -> Iterator[list[str]]:
    yield ["Model", "Peer", "Cold (s)", "Cached (s)", "Peer (s)", "Peak (MiB)", "Peer (MiB)"]
    for model in models:
        yield [model.name, *_cells(model, (), rounds)]
        if model.name in _WITH_LARGER_WEIGHTS:
            yield [f"{model.name}, plain weights", *_cells(model, _FAST_SCHEMES, rounds)]


def first_result(
    engine: str, path: Path, inputs: dict[str, str], cache: Path, without: Sequence[str] = ()
) -> Start:
    """`inputs` names `.npy` files. The time runs from before the process exists."""
    arguments = json.dumps([str(path), host.usable_cores(), [*without, *UNTUNED], inputs])
    command = [sys.executable, "-c", _SCRIPT % _BODIES[engine], arguments]
    environment = os.environ | {"EDGEKILN_CACHE_DIR": str(cache), "ORT_DISABLE_TELEMETRY": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryFile("w+") as log:
        begin = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child:
            kibibytes, seconds = child.stdout.readline(), time.perf_counter() - begin
        if not kibibytes:
            log.seek(0)
            sys.exit(f"{log.read()}error: {engine} failed on {path}")
    return Start(seconds, int(kibibytes) / 1024)


def _cells(model: Model, without: Sequence[str], rounds: int) -> list[str]:
    peer = REFERENCES[model.format]
    with tempfile.TemporaryDirectory() as folder:
        files = {name: f"{folder}/{i}.npy" for i, name in enumerate(model.shapes)}
        for name, array in model.inputs().items():
            np.save(files[name], array)
        arguments = model.path(), files, Path(folder, "cache"), without
        cold = first_result(SUBJECT, *arguments)
        turns = [[first_result(e, *arguments) for e in (SUBJECT, peer)] for _ in range(rounds)]
    ours, theirs = (
        Start(*map(statistics.median, zip(*starts, strict=True)))
        for starts in zip(*turns, strict=True)
    )
    times = f"{cold.seconds:.1f}", f"{ours.seconds:.3f}", f"{theirs.seconds:.3f}"
    return [peer, *times, f"{ours.mebibytes:.0f}", f"{theirs.mebibytes:.0f}"]
