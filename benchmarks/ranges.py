"""Time models compiled once for ranges of sizes beside builds specialised to each size."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

import edgekiln
from benchmarks import report
from benchmarks.engines import disagreement
from benchmarks.models import MINILM, MODELS
from edgekiln.dtypes import Array

_TURNS = 9
_RUNS_PER_TURN = 4

Case = tuple[str, Path, Mapping[str, tuple[int | range, ...]], dict[str, dict[str, Array]]]
"""A name, a model, its ranges, and inputs under the size that they have."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranges", description=__doc__)
    parser.add_argument("--write", action="store_true", help=f"put the table in {report.PAGE.name}")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    options = parser.parse_args()
    lines = [
        "| Model | Size | Threads | Specialised (ms) | Ranges (ms) | Ratio |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for name, path, ranges, samples in _cases():
        for threads in options.threads:
            general = edgekiln.compile(path, shapes=ranges, threads=threads)
            for size, inputs in samples.items():
                shapes = {key: array.shape for key, array in inputs.items()}
                special = edgekiln.compile(path, shapes=shapes, threads=threads)
                if fault := disagreement(general.run(inputs), special.run(inputs)):
                    sys.exit(f"error: {name} at {size}: {fault}")
                fixed, ranged = in_turns([special.run, general.run], inputs)
                cells = (
                    name,
                    size,
                    threads,
                    f"{fixed:.2f}",
                    f"{ranged:.2f}",
                    f"{ranged / fixed:.2f}×",
                )
                lines.append(f"| {' | '.join(map(str, cells))} |")
                print(lines[-1], flush=True)
    if options.write:
        report.write_section("ranges", "\n".join([*lines, "", f"Measured on {report.cpu()}."]))


def _cases() -> Iterator[Case]:
    numbers = np.random.default_rng(0)

    def tokens(count: int) -> dict[str, Array]:
        ids = numbers.integers(1000, 9000, (1, count))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}

    path = MINILM.path()
    ranges = dict.fromkeys(tokens(1), (1, range(1, 513)))
    yield (
        "MiniLM, 1..512",
        path,
        ranges,
        {str(count): tokens(count) for count in (1, 7, 30, 128, 512)},
    )

    detector, sides = MODELS["ppocr_v4_det"], range(32, 961, 32)
    ((name, photo),) = detector.inputs().items()
    tiled = np.tile(photo, (1, 1, 3, 3))
    crops = {
        f"{side}×{side}": {name: tiled[..., :side, :side].copy()} for side in (32, 96, 320, 960)
    }
    yield "ppocr_v4_det, 32..960", detector.path(), {name: (1, 3, sides, sides)}, crops


def in_turns(runs: list[Callable[..., object]], inputs: Mapping[str, Array]) -> list[float]:
    """Each one's median time in milliseconds. The first run of a turn warms the caches."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(_TURNS):
        for run, samples in zip(runs, times, strict=True):
            run(inputs)
            for _ in range(_RUNS_PER_TURN):
                start = time.perf_counter()
                run(inputs)
                samples.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(samples) for samples in times]


if __name__ == "__main__":
    main()
