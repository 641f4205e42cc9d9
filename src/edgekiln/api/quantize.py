"""`quantize`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from edgekiln.api.job import Job

if TYPE_CHECKING:
    from onnx import ModelProto

    from edgekiln.api.source import Exported
    from edgekiln.report import Report

_Path: TypeAlias = str | os.PathLike[str]


def quantize(
    model: _Path | bytes | ModelProto | Exported,
    /,
    calibration: _Path | Iterable[Any],
    output: _Path,
    recipe: _Path | None = None,
    *,
    shapes: Mapping[str, Sequence[int | range]] | None = None,
    method: str = "mse",
    integer_only: bool = False,
    budget: float | None = None,
    evaluation: _Path | Iterable[Any] | None = None,
    labels: _Path | Sequence[int] | None = None,
    report: _Path | None = None,
    threads: int | None = None,
    signature: str | None = None,
) -> Report:
    """Quantise a float model of any format to int8, and write it as a QDQ ONNX file.

    Args:
        model: As for `compile`.
        calibration: Typical inputs: an iterable of dicts of arrays, which is read once, or a folder
            or file of `.npy` or `.npz` arrays. With a recipe, images too.
        output: The file to write. It has the model's own inputs and outputs, without the recipe.
        recipe: "imagenet", "yolox" or a TOML file: how images become the model's input.
        shapes: Sizes or ranges for open dimensions. Left out, they stay open where they can.
        method: How ranges are chosen: "mse", "minmax", "percentile" or "entropy".
        integer_only: Leave no float step between layers, as an NPU needs. It costs accuracy.
        budget: Keep the fewest layers in float so as to lose at most so many points of top-1 or
            mAP or, without labels, to leave at most so many percent of error in each output.
        evaluation: The data that the report is about. By default, the calibration data.
        labels: Of that data: COCO annotations for mAP, or classes for top-1.
        report: Where to write the report as an HTML page.
        threads: As for `compile`.
        signature: As for `compile`.

    Returns:
        The report. Each of its `warnings` is also issued as a Python warning.

    Raises:
        edgekiln.Error: The model, the data or an argument is refused.
    """
    job = Job.of(model, shapes, threads, "host", signature=signature).with_recipe(recipe)
    from edgekiln.api.quantizing import fulfil  # These load the whole compiler.
    from edgekiln.api.request import Request

    result = fulfil(
        Request.of(
            job, calibration, output, method, budget, evaluation, labels, report, integer_only
        )
    )
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result
