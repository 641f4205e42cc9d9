"""Time edgekiln beside its peers, in turns, and check every engine's outputs."""

import argparse
import sys
from functools import partial
from importlib.util import find_spec

from benchmarks import builds, chart, engines, report, standings
from benchmarks.builds import PROCESSES, Build
from benchmarks.engines import PACKAGES, PEERS, REFERENCES, SUBJECT, Tensors
from benchmarks.files import CORPUS
from benchmarks.models import ALL_MODELS, SUITES, Model
from benchmarks.race import Entrant, Result, race
from benchmarks.standings import Standing
from edgekiln import targets
from edgekiln.analysis.timing import core_peak
from edgekiln.errors import Error


def main() -> None:
    options = _parse_options()
    for suite in options.suite:
        if models := [model for model in options.models if model.name in SUITES[suite]]:
            text = _run_suite(models, options)
            print(f"\n{text}\n", flush=True)
            if options.write:
                report.write_section(suite, text)
                chart.write()


def _run_suite(models: list[Model], options: argparse.Namespace) -> str:
    wanted = [Build(model, count, options.target) for model in models for count in options.threads]
    made = builds.make(wanted)
    with PROCESSES.Pool(1) as pool:  # So that no engine's threads stay in this process.
        expected = {model.name: pool.apply(_expected, [model]) for model in models}
    rows, peak = [], 0.0
    for build, built in zip(wanted, made, strict=True):
        # The clock drifts, so the peak is the best of many moments.
        peak = max(peak, core_peak(targets.find(options.target)))
        results = _race(build, expected[build.model.name], options)
        rows.append(Standing(build.model.name, build.threads, built.manifest.macs, results))
    entered = dict.fromkeys(engine for row in rows for engine in row.results)
    return (
        f"{standings.table(rows, REFERENCES[models[0].format], peak)}\n\n"
        f"{report.setting(entered)}. Target `{options.target}`, {options.rounds} rounds, "
        f"peak {peak / 1e9:.1f} GMAC/s a core."
    )


def _expected(model: Model) -> Tensors:
    if model.is_quantized:
        return engines.exact_outputs(model)
    return engines.load(REFERENCES[model.format], model, threads=1)(model.inputs())


def _race(build: Build, expected: Tensors, options: argparse.Namespace) -> dict[str, Result]:
    model, label = build.model, f"{build.model.name}, threads={build.threads}"
    strict = partial(engines.disagreement, expected=expected)
    fair = partial(engines.rough_disagreement, expected=expected) if model.is_quantized else strict

    def in_any_order(outputs: Tensors) -> str | None:
        return fair({name: outputs[name] for name in expected if name in outputs})

    entrants = {SUBJECT: Entrant(build.load, strict)} | {
        peer: Entrant(partial(engines.load, peer, model, build.threads), in_any_order)
        for peer in options.peers
        if engines.reads(peer, model)
    }
    results = race(entrants, model.inputs(), options.rounds)
    times = ", ".join(f"{name} {report.figure(result.ms)}" for name, result in results.items())
    print(f"{label}: {times}", file=sys.stderr)
    if fault := results[SUBJECT].fault:
        sys.exit(f"error: {SUBJECT} is wrong on {label}: {fault}")
    for name, result in results.items():
        if result.fault:
            print(f"  {name} does not count: {result.fault}", file=sys.stderr)
    return results


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, default=list(SUITES), help="default: all")
    add("--models", nargs="+", choices=ALL_MODELS, metavar="NAME", help="default: the suites'")
    add("--peers", nargs="+", choices=PEERS, default=PEERS, help="default: all")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=7, help="turns for each engine (default: %(default)s)")
    add("--target", default="host", help="edgekiln's target (default: %(default)s)")
    add("--write", action="store_true", help=f"put the tables in docs/{report.PAGE.name}")
    options = parser.parse_args()
    names = options.models or [name for suite in options.suite for name in SUITES[suite]]
    options.models = [ALL_MODELS[name] for name in names]
    needed = {*options.peers, *(REFERENCES[model.format] for model in options.models)}
    packages = [PACKAGES[engine] for engine in needed] + ["pnnx"] * ("ncnn" in needed)

    # A run takes minutes, so refuse now whatever would fail it later.
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if missing := [package for package in packages if not find_spec(package)]:
        parser.error(f"not installed: {', '.join(missing)}")
    if missing := [model.name for model in options.models if not model.available]:
        parser.error(f"{CORPUS} lacks {', '.join(missing)}; set EDGEKILN_CORPUS")
    return options


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"error: {error}")
