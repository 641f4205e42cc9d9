"""Samples, checked once and kept on disk for as many passes as are needed."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgekiln.errors import InputError
from edgekiln.ir import Graph
from edgekiln.package import Tensor
from edgekiln.quantizer.settings import Progress, Sample
from edgekiln.runtime.signature import match_inputs
from edgekiln.symbolic import Symbol


def checked(graph: Graph, samples: Iterable[Sample], purpose: str) -> Iterator[Sample]:
    """Refuses a sample that does not suit the graph or is not finite, and a lack of any."""
    if isinstance(samples, Mapping | str) or not isinstance(samples, Iterable):
        kind = type(samples).__name__
        raise InputError(f"{purpose} data must be an iterable of dicts of arrays, not a {kind}")
    number = 0
    for number, sample in enumerate(samples, 1):
        try:
            arrays, _ = match_inputs(_ports(graph), sample)
        except InputError as fault:
            raise InputError(f"{purpose} sample {number}: {fault}") from None
        named = {x.name: array for x, array in zip(graph.inputs, arrays, strict=True)}
        for name, array in named.items():
            if not np.isfinite(array).all():
                raise InputError(f"{purpose} sample {number}: input {name!r} holds NaN or infinity")
        yield named
    if not number:
        raise InputError(f"there is no {purpose} data")


def sizes_in(graph: Graph, sample: Sample) -> dict[Symbol, int]:
    return match_inputs(_ports(graph), sample)[1]


def _ports(graph: Graph) -> list[Tensor]:
    return [Tensor(x.name, x.dtype, x.shape) for x in graph.inputs]


@dataclass(frozen=True)
class Spool:
    """Samples in a folder. Only the one in use is in memory."""

    folder: Path
    names: list[str]
    numbers: range
    progress: Progress

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Sample]:
        for number in self.numbers:
            with (self.folder / str(number)).open("rb") as file:
                sample = {name: np.lib.format.read_array(file) for name in self.names}
            yield sample

    def during(self, stage: str) -> Iterator[Sample]:
        """One pass, with its progress shown."""
        for done, sample in enumerate(self):
            self.progress(stage, done, len(self))
            yield sample
        self.progress(stage, len(self), len(self))

    def thinned(self, most: int) -> "Spool":
        """At most so many, from all over."""
        return replace(self, numbers=self.numbers[:: -(-len(self) // most)])


@contextmanager
def spooled(graph: Graph, samples: Iterable[Sample], progress: Progress) -> Iterator[Spool]:
    with tempfile.TemporaryDirectory(prefix="edgekiln-") as folder:
        count = 0
        for sample in checked(graph, samples, "calibration"):
            try:
                with Path(folder, str(count)).open("wb") as file:
                    for array in sample.values():
                        np.lib.format.write_array(file, array)
            except OSError as fault:
                raise InputError(f"cannot keep calibration data in {folder}: {fault}") from None
            count += 1
            progress("Reading samples", count, None)
        yield Spool(Path(folder), [x.name for x in graph.inputs], range(count), progress)
