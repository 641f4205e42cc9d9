"""Time LiteRT with edgekiln's delegate, against `Model.run` and against LiteRT as it comes."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks import engines, report
from benchmarks.builds import UNTUNED, Build
from benchmarks.engines import Tensors
from benchmarks.files import ROOT
from benchmarks.models import ALL_MODELS, Model
from benchmarks.race import Entrant, race
from edgekiln import Error

_PAGE = ROOT / "docs" / "delegate.md"
_USUAL = "mobilenet_v2_224_int8", "mlperf_tiny_vww_int8", "mediapipe_hand_landmark_lite"
_HEADINGS = "Model", "Threads", "Delegate, ms", "÷ `Model.run`", "÷ LiteRT's default"


def _export(model: Model, threads: int, folder: str) -> str:
    options = f"--name=net --delegate --threads={threads} --without={UNTUNED[0]}".split()
    command = sys.executable, "-m", "edgekiln", "export", model.path(), "-o", folder, *options
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(f"error: {model.name} could not be exported")
    return f"{folder}/libnet.so"


def _row(model: Model, threads: int, rounds: int) -> list[str]:
    build, inputs = Build(model, threads), model.inputs()
    expected = build.load()(inputs)

    def check(outputs: Tensors) -> str | None:
        is_same = all(np.array_equal(outputs[name], x) for name, x in expected.items())
        return None if is_same else "its results are not those of Model.run"

    with tempfile.TemporaryDirectory() as folder:
        library = _export(model, threads, folder)
        entrants = {
            "the delegate": Entrant(partial(engines.delegated, model, threads, library), check),
            "Model.run": Entrant(build.load, check),
            # Its kernels round in their own way.
            "LiteRT": Entrant(partial(engines.load, "litert", model, threads), lambda _: None),
        }
        results = race(entrants, inputs, rounds)
    for name, result in results.items():
        if result.fault:
            sys.exit(f"error: {name}, on {model.name}: {result.fault}")
    ours, *others = results.values()
    ratios = (f"{ours.over(other):.2f}" for other in others)
    return [model.name, str(threads), report.figure(ours.ms), *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.delegate", description=__doc__)
    names = [name for name, model in ALL_MODELS.items() if model.format == "tflite"]
    add = parser.add_argument
    add("--models", nargs="+", choices=names, default=_USUAL, metavar="NAME", help="TFLite ones")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=15, help="default: %(default)s")
    add("--write", action="store_true", help=f"put the table in docs/{_PAGE.name}")
    options = parser.parse_args()
    models = [ALL_MODELS[name] for name in options.models]
    if missing := [x.path() for x in models if not x.available]:
        sys.exit(f"error: there is no {missing[0]}")
    rows = report.shown(_row(x, n, options.rounds) for x in models for n in options.threads)
    text = f"{report.table([_HEADINGS, *rows])}\n\n{report.setting(['edgekiln', 'litert'])}."
    print(text)
    if options.write:
        report.write_section("delegate", text, _PAGE)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"error: {error}")
