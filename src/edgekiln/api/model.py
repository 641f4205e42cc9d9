"""`compile` and `load`, and the `Model` that they return."""

from __future__ import annotations

import os
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from edgekiln.api import packaged
from edgekiln.api.job import Job
from edgekiln.api.offload import Offload
from edgekiln.api.settled import Allowance, Engine, Settled
from edgekiln.api.specialising import Specialiser, build
from edgekiln.dtypes import Array
from edgekiln.errors import InputError, ValuesNeeded
from edgekiln.package import RecipeFacts, kiln

if TYPE_CHECKING:
    import numpy.typing as npt
    from onnx import ModelProto

    from edgekiln.api.source import Exported


class Model:
    """A compiled model. Make one with `edgekiln.compile` or `edgekiln.load`.

    Several threads may run it at once, and it keeps working in a forked child, unless it is on a
    GPU. It can be pickled. A pickle holds native code, so trust it as you would a program.
    """

    def __init__(
        self,
        name: str,
        code: Settled | Specialiser,
        inputs: Sequence[str],
        outputs: Sequence[str],
        recipe: RecipeFacts | None,
    ) -> None:
        self._name, self._code, self._recipe = name, code, recipe
        self._inputs, self._outputs = tuple(inputs), tuple(outputs)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self._inputs

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._outputs

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each class, if its recipe gives them."""
        return self._recipe.labels if self._recipe else ()

    def run(self, inputs: Mapping[str, npt.ArrayLike]) -> dict[str, Array]:
        """Run on arrays given by name, in any memory order and of exactly the model's dtypes.

        The outputs are new arrays, under the model's own names and in its order.
        """
        return self._code.run(inputs)

    def map(
        self, inputs: Iterable[Mapping[str, npt.ArrayLike]]
    ) -> Generator[dict[str, Array], None, None]:
        """What `run` gives for each dict of inputs, lazily and in order.

        In the throughput mode, the streams work a bounded way ahead, on copies of the inputs. An
        error comes after the outputs before it. Closing or dropping the iterator ends its threads.
        """
        if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
            kind = type(inputs).__name__
            raise InputError(f"map takes an iterable of dicts of arrays, not one {kind}")
        return self._code.map(inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.kiln` file, which `edgekiln.load` opens.

        The model is named after its source file or, if it came from memory, after this one. A
        loaded model keeps its name and all of its targets.

        Raises:
            edgekiln.Error: A dimension is unsettled, or the file cannot be written.
        """
        file = packaged.checked_path(path)
        packaged.save(file, {self._name or file.stem: self._code.packages()})

    def __repr__(self) -> str:
        return f"<edgekiln.Model {list(self._inputs)} -> {list(self._outputs)}>"


def compile(
    model: str | os.PathLike[str] | bytes | ModelProto | Exported,
    /,
    shapes: Mapping[str, Sequence[int | range]] | None = None,
    *,
    threads: int | None = None,
    mode: str = "latency",
    target: str = "host",
    precision: str = "fp32",
    rounding: str | None = None,
    signature: str | None = None,
    recipe: str | os.PathLike[str] | None = None,
    ram: int | str | None = None,
    objective: str | None = None,
    without: Collection[str] = (),
    tuning: str | os.PathLike[str] | None = None,
) -> Model:
    """Compile a model to native code, or load that code from the cache.

    Args:
        model: An ONNX, TFLite, OpenVINO IR, PaddlePaddle or torch.export model: its file, a folder
            that holds only one, `hf://owner/repo/file`, bytes, an `onnx.ModelProto` or a
            `torch.export.ExportedProgram`. A second file of weights lies beside the first.
        shapes: Input shapes by name. A `range` makes one compile serve all of its sizes. Open
            dimensions that are left out are settled by the arrays given to `Model.run`. So are
            small inputs whose values decide a shape, such as the second input of a Reshape.
        threads: By default, the physical cores that this process may use: the big ones for
            latency, and all of them for throughput.
        mode: "latency" puts all threads on each run. "throughput" shares them out among streams,
            which `Model.map` keeps busy.
        target: "host", a target's name, or an NPU's TOML description. Code for another
            architecture runs in an emulator, and an NPU's in a simulator. "opencl" and "cuda" are
            this machine's GPU, with the CPU beside it.
        precision: "fp32", "bf16", or "fp16" on GPUs and on CPUs that have its arithmetic.
        rounding: "tflite" makes a quantised ONNX model requantise in TFLite's fixed point. By
            default, each model rounds as its format does.
        signature: Which of a TFLite model's signatures to compile. Inputs and outputs then go by
            its names, and otherwise by their tensors'.
        recipe: A preset such as "imagenet" or "yolox", or a TOML file: pre- and post-processing to
            compile in. The input is then `image`, by default H×W×3 uint8 RGB of any size.
        ram: The most memory that a run may use besides the weights: bytes, or text as in "64KiB".
            For an NPU, its SRAM.
        objective: What an NPU's schedule spares: "cycles" (the default), "traffic" or "sram".
        without: Techniques to leave unused, such as "winograd", which makes weights larger.
        tuning: A file that `edgekiln tune` wrote. By default, the one that it keeps by the cache.

    Raises:
        edgekiln.Error: The model or an argument is refused.
    """
    is_streamed = checked_mode(mode) == "throughput"
    offload = Offload.of(str(target), objective, ram)
    if offload and is_streamed:
        raise InputError(f"the throughput mode is for CPUs, and {offload.npu.name} is an NPU")
    if is_streamed:
        from edgekiln.api import throughput  # Slow to import.

        throughput.require_cpu(str(target))
    job = Job.of(model, shapes, threads, target, precision, signature, rounding, offload)
    allowance = Allowance(None if is_streamed and threads is None else job.threads)
    job = replace(job, threads=1) if is_streamed else job
    job = job.with_recipe(recipe).with_ram(ram).without(without).tuned(tuning).for_any_image()
    package = None if is_streamed else job.cached()
    if package is None and not offload and not job.open_inputs():
        with suppress(ValuesNeeded):
            package = build(job, mode, allowance)
    if package is not None:
        return _model(job.source.name, Settled([package], allowance))
    source, plans = job.source.model, Specialiser(job, mode, allowance)
    if offload:
        plans.started()
    names = [x.name for x in source.inputs], source.output_names
    return Model(job.source.name, plans, *names, job.source.recipe_facts)


def load(
    path: str | os.PathLike[str], name: str | None = None, threads: int | None = None
) -> Model:
    """Open a `.kiln` file. This needs only NumPy, and maps the weights from the disk.

    The file holds native code, so trust it as you would a program. Of its targets, the best that
    this machine runs is taken, or else one that it can emulate. Models from one file share their
    threads and, when they run in turn, their working memory.

    Args:
        path: What `Model.save` or `edgekiln compile` wrote.
        name: Which model, if the file has several.
        threads: The most to use. By default, the physical cores that this process may use. A run
            never uses more than it was compiled for, but the throughput mode adds streams.

    Raises:
        edgekiln.Error: The file is damaged, has nothing that runs here, or an argument is refused.
    """
    allowance = Allowance(None if threads is None else packaged.most_threads(threads))
    models = kiln.read(file := packaged.checked_path(path))
    name, packages = packaged.named(file, models, name)
    packaged.best(packages)  # Says why, if nothing runs here.
    code = Settled(
        packages, allowance, packaged.common_workspace(file) if len(models) > 1 else None
    )
    code.started()
    return _model(name, code)


def started(model: Model) -> tuple[str, Engine | None]:
    """Its name and what runs it, unless that depends on its inputs."""
    return model._name, model._code.started()


def checked_mode(mode: object) -> str:
    if mode not in ("latency", "throughput"):
        raise InputError(f"there is no mode {mode!r}; use 'latency' or 'throughput'")
    return str(mode)


def _model(name: str, code: Settled) -> Model:
    m = code.packages()[0].manifest
    return Model(name, code, [x.name for x in m.inputs], [x.name for x in m.outputs], m.recipe)
