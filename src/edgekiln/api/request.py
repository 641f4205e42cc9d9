"""What a user asks of `quantize`, checked before any long work starts."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeGuard

from edgekiln import files
from edgekiln.api.job import Job
from edgekiln.data.samples import Samples
from edgekiln.data.scoring import Scorer
from edgekiln.dtypes import Array
from edgekiln.errors import InputError
from edgekiln.quantizer import Settings

MOST_CALIBRATED = 500
"""Samples taken from a folder or a file. More would only take longer."""


class Data:
    """At most so many of some samples."""

    def __init__(self, source: Samples, most: int | None) -> None:
        self.source, self.count = source, min(len(source.names), most or len(source.names))

    def inputs(self, most: int | None = None) -> Iterator[dict[str, Array]]:
        return self.source.inputs(min(self.count, most or self.count))


@dataclass(frozen=True)
class Request:
    job: Job
    """Without the recipe, whose work is done in the data."""
    output: Path
    page: Path | None
    settings: Settings
    budget: float | None
    """As a fraction."""
    calibration: Data
    evaluation: Data
    on_calibration_data: bool
    scorer: Scorer | None

    @staticmethod
    def of(
        job: Job,
        calibration: object,
        output: object,
        method: str,
        budget: object,
        evaluation: object,
        labels: object,
        report: object,
        integer_only: bool = False,
    ) -> "Request":
        """Check a user's arguments."""
        read = [Path(x) for x in (calibration, evaluation, labels) if _is_path(x)]
        model, page = _destinations(output, report, [*model_files(job), *read])
        job.open_inputs()  # Refuses shapes that do not suit the model.
        settings = Settings(method=method, threads=job.threads, integer_only=integer_only)
        if (allowed := _fraction(budget)) is not None and integer_only:
            raise InputError("a budget keeps layers in float, so it cannot go with integer-only")

        not_data = [Path(labels)] if _is_path(labels) else []

        def data(source: object, most: int | None = None) -> Data:
            return Data(job.samples(source, most_files=most, ignore=not_data), most)

        most = MOST_CALIBRATED if _is_path(calibration) else None
        first = second = data(calibration, most)
        is_same = _is_same(calibration, evaluation)
        if not is_same or (first.count == most and labels is not None):  # Labels are for all of it.
            second = data(calibration if is_same else evaluation)
        scorer = None if labels is None else Scorer(second.source, labels)
        return Request(_bare(job), model, page, settings, allowed, first, second, is_same, scorer)


def model_files(job: Job) -> list[Path]:
    """The model's own, and then any that hold its weights."""
    source = job.source
    own, suffix = Path(source.label), source.format.weights_suffix
    names = [own.name, *source.bare.external_files, *([own.stem + suffix] if suffix else [])]
    return [source.folder / name for name in names] if source.folder else []


def _bare(job: Job) -> Job:
    """The size at which a recipe feeds the model is the data's, so it need not be fixed."""
    bare, halves = job.apart()
    return replace(bare, shapes=job.source.bare_shapes) if halves else job


def _is_path(given: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(given, str | os.PathLike) and "\0" not in os.fsdecode(given)


def _is_same(calibration: object, evaluation: object) -> bool:
    if _is_path(calibration) and _is_path(evaluation):
        return os.path.realpath(calibration) == os.path.realpath(evaluation)
    return evaluation is None or evaluation is calibration


def _destinations(output: object, report: object, read: list[Path]) -> tuple[Path, Path | None]:
    model, page = _writable(output, read), None if report is None else _writable(report, read)
    if model.suffix.lower() == ".tflite":
        raise InputError(f"the result is an ONNX file, so {str(model)!r} would be misnamed")
    if page and files.followed(page) == files.followed(model):
        raise InputError(f"the model and the report cannot both be written to {str(page)!r}")
    return model, page


def _writable(given: object, read: list[Path]) -> Path:
    if not _is_path(given):
        raise InputError(f"a file to write must be given by its path, not as {given!r}")
    files.check_writable(path := Path(given))
    if path.exists() and any(os.path.exists(x) and x.samefile(path) for x in read):
        raise InputError(f"{str(path)!r} is one of the inputs; write to another file")
    return path


def _fraction(budget: Any) -> float | None:
    if budget is None:
        return None
    if isinstance(budget, bool) or not isinstance(budget, Real) or not 0 <= float(budget) <= 100:
        raise InputError(f"the budget must be a number from 0 to 100, not {budget!r}")
    return float(budget) / 100
