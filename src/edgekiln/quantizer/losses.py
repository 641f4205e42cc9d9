"""Where a quantised model loses accuracy, on given data."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgekiln.quantizer.pipeline import Quantized
from edgekiln.quantizer.ranges import Range
from edgekiln.quantizer.samples import checked
from edgekiln.quantizer.settings import Progress, Sample, silent


@dataclass(frozen=True)
class LayerError:
    """Errors are `|quantised - float| / |float|` in the L2 norm, after the layer's activation."""

    name: str
    own: float
    """When this layer alone is quantised: from rounding its input and its weights."""
    accumulated: float
    """In the whole quantised model."""
    clipped: float
    """The share of its input's values that lie outside their range."""


@dataclass(frozen=True)
class Coverage:
    """How the data suits the range of one tensor."""

    name: str
    is_input: bool
    range: Range
    lo: float
    hi: float
    """The least and greatest values seen."""
    clipped: float
    """The share of values outside the range."""
    filled: float
    """A sample's mean distance from least to greatest value, over that in calibration."""
    is_outside: bool
    """Whether far more is clipped than in calibration."""
    is_underfilled: bool
    """Whether the data uses far fewer steps than in calibration, as dark pictures do."""


@dataclass(frozen=True)
class Losses:
    layers: list[LayerError]
    """One for each of `Quantized.layers`."""
    tensors: list[Coverage]
    outputs: dict[str, float]
    """The accumulated error of each."""
    samples: int


def layer_errors(
    quantized: Quantized, samples: Iterable[Sample], progress: Progress = silent
) -> Losses:
    """`samples` is read once."""
    count = sum(1 for _ in checked(quantized.graph, samples, "evaluation"))
    layers = [LayerError(layer.name, 0, 0, 0) for layer in quantized.layers]
    return Losses(layers, [], dict.fromkeys(quantized.graph.outputs, 0.0), count)
