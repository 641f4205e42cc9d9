"""Models in the forms that peers take. Each converter's result, or its failure, is kept on disk."""

import hashlib
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

from benchmarks.files import CACHE
from benchmarks.models import Model

# MNN's own wrapper around this call reports usage.
_MNN_CONVERTER = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def frozen(model: Model) -> onnx.ModelProto:
    """The model with only its true inputs, of fixed shapes.

    Old exporters list weights among the inputs, which stops onnxruntime from folding them.
    """
    proto = onnx.load(model.path())
    proto.ir_version = max(proto.ir_version, 4)  # The first that lets weights be left out.
    del proto.graph.input[:]
    for name, array in model.inputs().items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        proto.graph.input.append(
            onnx.helper.make_tensor_value_info(name, element_type, array.shape)
        )
    return proto


def for_mnn(model: Model) -> list[Path]:
    command = [sys.executable, "-c", _MNN_CONVERTER, "--framework", model.format.upper()]
    command += ["--modelFile", f"model.{model.format}", "--MNNModel", "model.mnn"]
    return _converted(model, "MNN", [*command, "--optimizePrefer", "2"], ["model.mnn"])


def for_ncnn(model: Model) -> list[Path]:
    """By pnnx's own program, which unlike its Python wrapper needs no PyTorch."""
    program = metadata.distribution("pnnx").locate_file("pnnx/pnnx")
    examples = ",".join(f"{i}.npy" for i in range(len(model.shapes)))
    command = [str(program), "model.onnx", f"input={examples}", "fp16=0"]
    return _converted(model, "pnnx", command, ["model.ncnn.param", "model.ncnn.bin"])


def _converted(model: Model, package: str, command: list[str], results: list[str]) -> list[Path]:
    file = model.path().stat()
    facts = metadata.version(package), command[1:], model.shapes, file.st_size, file.st_mtime
    key = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    folder = CACHE / package / f"{model.name}-{key}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _convert(model, command, Path(scratch), results).rename(folder)
    paths = [folder / name for name in results]
    if not all(path.exists() for path in paths):
        raise RuntimeError(f"the conversion failed; see {folder / 'log'}")
    return paths


def _convert(model: Model, command: list[str], scratch: Path, results: list[str]) -> Path:
    """A new folder with the converter's log and, if it succeeded, its results."""
    source = frozen(model).SerializeToString() if model.format == "onnx" else None
    (scratch / f"model.{model.format}").write_bytes(source or model.path().read_bytes())
    for i, array in enumerate(model.inputs().values()):
        np.save(scratch / f"{i}.npy", array)
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}  # pnnx embeds onnxruntime.
    (kept := scratch / "kept").mkdir()
    with (kept / "log").open("wb") as log:
        status = subprocess.call(command, cwd=scratch, env=environment, stdout=log, stderr=log)
    for name in results:
        if status == 0 and (scratch / name).exists():
            (scratch / name).rename(kept / name)
    return kept
