"""`compile`, and the `Model` that it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from edgekiln import runtime
from edgekiln.api.job import Job
from edgekiln.api.specialising import Specialiser
from edgekiln.dtypes import Array
from edgekiln.errors import ValuesNeeded
from edgekiln.package import Package

if TYPE_CHECKING:
    import numpy.typing as npt
    from onnx import ModelProto

_Run = Callable[[Mapping[str, object]], dict[str, Array]]


class Model:
    """A compiled model. Make one with `edgekiln.compile`.

    Several threads may run it at once, and it keeps working in a forked child.
    """

    def __init__(self, run: _Run, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._run = run
        self._inputs, self._outputs = tuple(inputs), tuple(outputs)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self._inputs

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._outputs

    def run(self, inputs: Mapping[str, npt.ArrayLike]) -> dict[str, Array]:
        """Run on arrays given by name, in any memory order and of exactly the model's dtypes.

        The outputs are new arrays, under the model's own names and in its order.
        """
        return self._run(inputs)

    def __repr__(self) -> str:
        return f"<edgekiln.Model {list(self._inputs)} -> {list(self._outputs)}>"


def compile(
    model: str | os.PathLike[str] | bytes | ModelProto,
    /,
    shapes: Mapping[str, Sequence[int | range]] | None = None,
    *,
    threads: int | None = None,
    target: str = "host",
    precision: str = "fp32",
    rounding: str | None = None,
    signature: str | None = None,
    recipe: str | os.PathLike[str] | None = None,
    without: Collection[str] = (),
    tuning: str | os.PathLike[str] | None = None,
) -> Model:
    """Compile an ONNX or TFLite model to native code, or load that code from the cache.

    Args:
        model: A path, `hf://owner/repo/file`, bytes or an `onnx.ModelProto`.
        shapes: Input shapes by name. A `range` makes one compile serve all of its sizes. Open
            dimensions that are left out are settled by the arrays given to `Model.run`. So are
            small inputs whose values decide a shape, such as the second input of a Reshape.
        threads: By default, the physical cores that this process may use.
        target: "host", or a target's name. Code for another architecture runs in an emulator.
        precision: "fp32".
        rounding: "tflite" makes a quantised ONNX model requantise in TFLite's fixed point. By
            default, each model rounds as its format does.
        signature: Which of a TFLite model's signatures to compile. Inputs and outputs then go by
            its names, and otherwise by their tensors'.
        recipe: "imagenet", "yolox" or a TOML file: pre- and post-processing to compile in. The
            input is then `image`, H×W×3 uint8 RGB of any size.
        without: Techniques to leave unused, such as "winograd", which makes weights larger.
        tuning: A file that `edgekiln tune` wrote. By default, the one that it keeps by the cache.

    Raises:
        edgekiln.Error: The model or an argument is refused.
    """
    job = Job.of(model, shapes, threads, target, precision, signature, rounding)
    job = job.with_recipe(recipe).without(without).tuned(tuning).for_any_image()
    if (package := job.cached()) is None and not job.open_inputs():
        with suppress(ValuesNeeded):
            package = job.compile()
    if package is None:
        source = job.source.model
        return Model(Specialiser(job).run, [x.name for x in source.inputs], source.output_names)
    inputs, outputs = package.manifest.inputs, package.manifest.outputs
    return Model(_loading(package), [x.name for x in inputs], [x.name for x in outputs])


def _loading(package: Package) -> _Run:
    """Load at the first run, so that any machine can compile for any target."""
    runner: runtime.Runner | None = None

    def run(inputs: Mapping[str, object]) -> dict[str, Array]:
        nonlocal runner
        runner = runner or runtime.load(package)
        return runner.run(inputs)

    return run
