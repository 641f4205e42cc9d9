"""Time edgekiln beside onnxruntime and OpenVINO, in turns, and check every engine's outputs."""

import argparse
import statistics
import sys
from contextlib import ExitStack
from importlib.util import find_spec

from benchmarks import report, worker
from benchmarks.engines import ENGINES, REFERENCE, SUBJECT, Tensors, disagreement
from benchmarks.files import CORPUS
from benchmarks.models import MODELS, Model
from edgekiln.errors import Error


def main() -> None:
    options = _parse_options()
    timings, wrong = [], []
    for name in options.models:
        model = MODELS[name]
        model.path()  # Builds a ResNet here, where a failed download reads as one line.
        with worker.start(REFERENCE, model, threads=1) as turn:
            expected = turn().outputs
        for threads in options.threads:
            ms, faults = _measure(model, threads, expected, options)
            timings.append(report.Timing(name, threads, ms))
            figures = ", ".join(f"{engine} {time:.2f} ms" for engine, time in ms.items())
            print(f"{name}, threads={threads}: {figures}", file=sys.stderr)
            for engine, fault in faults.items():
                print(f"  {engine} disagrees with {REFERENCE}: {fault}", file=sys.stderr)
            if SUBJECT in faults:
                wrong.append(f"{name} (threads={threads})")

    method = report.method(options.engines, options.rounds, options.target)
    text = f"{report.table(timings)}\n\n{method}"
    print(text)
    if wrong:
        sys.exit(f"error: {SUBJECT}'s outputs are wrong for {', '.join(wrong)}")
    if options.write:
        report.write_section("peers", text)


def _measure(
    model: Model, threads: int, expected: Tensors, options: argparse.Namespace
) -> tuple[dict[str, float], dict[str, str]]:
    """Each engine's time, and what is wrong with the outputs of those that disagree.

    Short turns let a drifting clock or a noisy neighbour fall on all engines alike.
    """
    times: dict[str, list[float]] = {engine: [] for engine in options.engines}
    faults = {}
    with ExitStack() as stack:
        turns = {
            engine: stack.enter_context(worker.start(engine, model, threads, options.target))
            for engine in times
        }
        for _ in range(options.rounds):
            for engine, turn in turns.items():
                burst = turn()
                times[engine].append(burst.median_ms)
                if fault := disagreement(burst.outputs, expected):
                    faults[engine] = fault
    return {engine: statistics.median(ms) for engine, ms in times.items()}, faults


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="default: all")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=7, help="turns for each engine (default: %(default)s)")
    add("--target", default="host", help="edgekiln's target (default: %(default)s)")
    add("--write", action="store_true", help=f"put the table in docs/{report.PAGE.name}")
    options = parser.parse_args()

    # A run takes minutes, so refuse now whatever would fail it later.
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if missing := [name for name in {REFERENCE, *options.engines} if not find_spec(name)]:
        parser.error(f"not installed: {', '.join(missing)}")
    if missing := [name for name in options.models if not MODELS[name].available]:
        parser.error(f"{CORPUS} lacks {', '.join(missing)}; set EDGEKILN_CORPUS")
    return options


if __name__ == "__main__":
    try:
        main()
    except (Error, worker.EngineError) as error:
        sys.exit(f"error: {error}")
