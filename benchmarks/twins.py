"""Time models that come as OpenVINO IR or from PaddlePaddle against their ONNX twins."""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import edgekiln
from benchmarks import report
from benchmarks.engines import Run, disagreement
from benchmarks.files import ROOT
from benchmarks.models import TWINNED_MODELS, Model, PhotoModel
from benchmarks.race import Entrant, race
from edgekiln import Error
from edgekiln.wording import counted

PAGE = ROOT / "docs" / "openvino.md"
FORMS = {"IR": False, "IR, fp16 weights": True}
"""Whether each is compressed."""


def write_ir(model: Model, folder: Path, *, compress: bool) -> Path:
    """As OpenVINO's `read_model` and `save_model` leave it."""
    import openvino as ov  # type: ignore[import-untyped]

    path = folder / f"{model.name}{'_fp16' * compress}.xml"
    ov.save_model(ov.Core().read_model(model.path()), path, compress_to_fp16=compress)
    return path


def _load(path: Path, shapes: dict[str, tuple[int, ...]], threads: int) -> Run:
    return edgekiln.compile(path, shapes, threads=threads).run


def _row(model: PhotoModel, folder: Path, options: argparse.Namespace) -> list[str]:
    paths = {"ONNX": model.path()}
    paths |= {form: write_ir(model, folder, compress=x) for form, x in FORMS.items()}
    if (paddle := model.path().with_suffix(".pdmodel")).exists():
        paths["Paddle"] = paddle
    loads = {form: partial(_load, x, model.shapes, options.threads) for form, x in paths.items()}
    # This also fills the cache, so that no entrant compiles while another is timed.
    first = {form: load()(model.inputs()) for form, load in loads.items()}
    entrants = {x: Entrant(loads[x], partial(disagreement, expected=first[x])) for x in loads}
    results = race(entrants, model.inputs(), options.rounds)
    for form, result in results.items():
        if result.fault:
            sys.exit(f"error: {model.name} as {form}: {result.fault}")
    twin = results["ONNX"]
    ratios = (f"{results[x].over(twin):.2f}×" if x in results else "" for x in (*FORMS, "Paddle"))
    return [model.name, report.figure(twin.ms), *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.twins", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=TWINNED_MODELS,
        default=[*TWINNED_MODELS],
        metavar="MODEL",
        help="default: all",
    )
    add("--threads", type=int, default=1, help="default: %(default)s")
    add("--rounds", type=int, default=15, help="default: %(default)s")
    add("--write", action="store_true", help=f"put the table in docs/{PAGE.name}")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        rows = report.shown(_row(TWINNED_MODELS[x], Path(folder), options) for x in options.models)
    table = report.table([["Model", "ONNX, ms", *FORMS, "Paddle"], *rows])
    text = f"{table}\n\n{counted(options.threads, 'thread')} of an {report.cpu()}."
    print(text)
    if options.write:
        report.write_section("twins", text, PAGE)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"error: {error}")
