"""Time edgekiln beside its peers, in turns, and check every engine's outputs."""

import argparse
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from importlib.util import find_spec

from benchmarks import report, worker
from benchmarks.engines import (
    ENGINES,
    PACKAGES,
    REFERENCES,
    SUBJECT,
    Tensors,
    disagreement,
    exact_outputs,
    reads,
)
from benchmarks.files import CORPUS
from benchmarks.models import SUITES, Model
from edgekiln.errors import Error


def main() -> None:
    options = _parse_options()
    timings, wrong = [], []
    for model in options.models:
        name, reference = model.name, REFERENCES[model.format]
        model.path()  # Builds a ResNet here, where a failed download reads as one line.
        if model.is_quantized:
            expected, reference = exact_outputs(model), "the reference kernels"
        else:
            with worker.start(reference, model, threads=1) as turn:
                expected = turn().outputs
        for threads in options.threads:
            ms, faults = _measure(model, threads, expected, options)
            counted = {e: time for e, time in ms.items() if e == SUBJECT or e not in faults}
            timings.append(report.Timing(name, threads, counted))
            figures = ", ".join(f"{engine} {report.figure(time)} ms" for engine, time in ms.items())
            print(f"{name}, threads={threads}: {figures}", file=sys.stderr)
            for engine, fault in faults.items():
                print(f"  {engine} disagrees with {reference}: {fault}", file=sys.stderr)
            if SUBJECT in faults:
                wrong.append(f"{name} (threads={threads})")

    is_quantized = all(model.is_quantized for model in options.models)
    method = report.method(options.engines, options.rounds, options.target, is_quantized)
    text = f"{report.table(timings, options.engines)}\n\n{method}"
    print(text)
    if wrong:
        sys.exit(f"error: {SUBJECT}'s outputs are wrong for {', '.join(wrong)}")
    if options.write:
        report.write_section(options.suite, text)


def _measure(
    model: Model, threads: int, expected: Tensors, options: argparse.Namespace
) -> tuple[dict[str, float], dict[str, str]]:
    """Each engine's time, and what is wrong with the outputs of those that disagree.

    Short turns let a drifting clock or a noisy neighbour fall on all engines alike.
    """
    times: dict[str, list[float]] = defaultdict(list)
    turns, faults = {}, {}
    with ExitStack() as stack:
        for engine in (engine for engine in options.engines if reads(engine, model)):
            try:
                started = worker.start(engine, model, threads, options.target)
                turns[engine] = stack.enter_context(started)
            except worker.EngineError as error:
                if engine in (SUBJECT, REFERENCES[model.format]):
                    raise
                print(f"  {error}", file=sys.stderr)
        for _ in range(options.rounds):
            for engine, turn in turns.items():
                burst = turn()
                times[engine].append(burst.median_ms)
                # LiteRT's fast quantised kernels round in their own way, and count all the same.
                is_checked = engine == SUBJECT or not model.is_quantized
                if is_checked and (fault := disagreement(burst.outputs, expected)):
                    faults[engine] = fault
    return {engine: statistics.median(ms) for engine, ms in times.items()}, faults


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    known = {name: model for suite in SUITES.values() for name, model in suite.items()}
    add("--suite", choices=SUITES, default="peers", help="default: %(default)s")
    add("--models", nargs="+", choices=known, help="default: all of the suite")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="default: all")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=7, help="turns for each engine (default: %(default)s)")
    add("--target", default="host", help="edgekiln's target (default: %(default)s)")
    add("--write", action="store_true", help=f"put the table in docs/{report.PAGE.name}")
    options = parser.parse_args()
    options.models = [known[name] for name in options.models or SUITES[options.suite]]
    options.engines = [e for e in options.engines if any(reads(e, m) for m in options.models)]
    needed = {*options.engines, *(REFERENCES[model.format] for model in options.models)}

    # A run takes minutes, so refuse now whatever would fail it later.
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if missing := [PACKAGES[engine] for engine in needed if not find_spec(PACKAGES[engine])]:
        parser.error(f"not installed: {', '.join(missing)}")
    if missing := [model.name for model in options.models if not model.available]:
        parser.error(f"{CORPUS} lacks {', '.join(missing)}; set EDGEKILN_CORPUS")
    return options


if __name__ == "__main__":
    try:
        main()
    except (Error, worker.EngineError) as error:
        sys.exit(f"error: {error}")
