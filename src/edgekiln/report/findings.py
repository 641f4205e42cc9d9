"""The report's content. Its field names are public, as attributes and as keys in JSON.

An error is `|int8 - float| / |float|` in the L2 norm. Errors, shares and scores are fractions.
Only `Change` is a tuple, since the others may gain fields.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from edgekiln.quantizer import Losses, Quantized


class Change(NamedTuple):
    before: float
    after: float


@dataclass(frozen=True)
class Score:
    metric: str
    before: float
    after: float
    samples: int


@dataclass(frozen=True)
class Output:
    name: str
    part: str
    """A subscript such as `[:, :, 0:4]`, or nothing for the whole."""
    rms: float
    """Of the float model's values."""
    error: float


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    macs: int
    precision: str
    reason: str
    """Why it stays float."""
    own_error: float
    accumulated_error: float
    clipped: float


@dataclass(frozen=True)
class Tensor:
    """How the data suits the range of one tensor that is held in bytes."""

    name: str
    range: tuple[float, float]
    seen: tuple[float, float]
    clipped: float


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
    return [
        Tensor(x.name, (x.range.lo, x.range.hi), (x.lo, x.hi), x.clipped) for x in losses.tensors
    ]
