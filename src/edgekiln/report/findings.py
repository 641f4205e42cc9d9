"""The report's content. Its field names are public, as attributes and as keys in JSON.

An error is `|int8 - float| / |float|` in the L2 norm. Errors, shares and scores are fractions.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from edgekiln.quantizer import Losses, Quantized

_NOTABLE_TENSORS = 0.25  # A few inner tensors stray on any new data.
_NOTABLE_INPUT_FILLING = 0.7


class Change(NamedTuple):
    before: float
    after: float


class Score(NamedTuple):
    metric: str
    before: float
    after: float
    samples: int


class Output(NamedTuple):
    name: str
    part: str
    """A subscript such as `[:, :, 0:4]`, or nothing for the whole."""
    rms: float
    """Of the float model's values."""
    error: float


class Layer(NamedTuple):
    name: str
    kind: str
    macs: int
    precision: str
    reason: str
    """Why it stays float."""
    own_error: float
    accumulated_error: float
    clipped: float


class Tensor(NamedTuple):
    """How the data suits the range of one tensor that is held in bytes."""

    name: str
    is_input: bool
    range: tuple[float, float]
    seen: tuple[float, float]
    clipped: float
    filled: float
    """The data's usual span, over that in calibration."""
    is_outside: bool
    is_underfilled: bool


@dataclass(frozen=True)
class Report:
    model: str
    output: str
    inputs: dict[str, str] = field(repr=False)
    """Their shapes. An open size is the range over which the model was checked."""
    method: str = field(repr=False)
    budget: float | None = field(repr=False)
    calibration_samples: int = field(repr=False)
    evaluation_samples: int = field(repr=False)
    on_calibration_data: bool = field(repr=False)
    int8_share: float
    """Of the multiply-accumulates."""
    size: Change
    """In bytes."""
    milliseconds: Change
    threads: int = field(repr=False)
    score: Score | None
    outputs: list[Output]
    layers: list[Layer] = field(repr=False)
    tensors: list[Tensor] = field(repr=False)
    warnings: list[str]


def layers(quantized: Quantized, losses: Losses) -> list[Layer]:
    return [
        Layer(x.name, x.kind, x.macs, x.precision, x.reason, e.own, e.accumulated, e.clipped)
        for x, e in zip(quantized.layers, losses.layers, strict=True)
    ]


def tensors(losses: Losses) -> list[Tensor]:
    """The first is the input, or all that is seen of it. Later layers even out a lack of range."""
    return [
        Tensor(
            x.name,
            is_input := x.is_input or x is losses.tensors[0],
            (x.range.lo, x.range.hi),
            (x.lo, x.hi),
            x.clipped,
            x.filled,
            x.is_outside,
            x.is_underfilled or (is_input and x.filled < _NOTABLE_INPUT_FILLING),
        )
        for x in losses.tensors
    ]


def range_warnings(report: Report) -> list[str]:
    """Where the evaluation data is unlike the calibration data."""

    def among(some: list[Tensor]) -> str:
        return f" (one of {len(some)} such tensors)" if len(some) > 1 else ""

    signs = []
    if outside := _if_notable([x for x in report.tensors if x.is_outside], report):
        x = max(outside, key=lambda x: x.clipped)
        signs.append(f"{x.clipped:.1%} of {x.name!r}{among(outside)} is clipped")
    if narrow := _if_notable([x for x in report.tensors if x.is_underfilled], report):
        x = narrow[0]
        signs.append(
            f"{x.name!r}{among(narrow)} spans only {x.filled:.0%} of what it did in calibration, "
            "as with darker or flatter pictures"
        )
    if report.on_calibration_data or not signs:
        return []
    return [
        f"The evaluation data lies outside what was calibrated: {', and '.join(signs)}. "
        "Calibrate on data like it."
    ]


def _if_notable(some: list[Tensor], report: Report) -> list[Tensor]:
    are_many = len(some) > _NOTABLE_TENSORS * len(report.tensors)
    return some if are_many or any(x.is_input for x in some) else []
