"""Time the models that edgekiln quantises beside their float builds."""

import argparse

import edgekiln
from benchmarks import report
from benchmarks.accuracy import CLASSIFIERS, DETECTOR, calibration_crops
from benchmarks.models import MODELS
from benchmarks.ranges import in_turns
from edgekiln.api.job import Job
from edgekiln.quantizer import quantize_graph
from edgekiln.writer import to_onnx

_CROPS = range(4)  # More would change the scales, but hardly the time.


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quantized", description=__doc__)
    parser.add_argument("models", nargs="*", default=[*CLASSIFIERS, DETECTOR, "resnet18"])
    parser.add_argument("--write", action="store_true", help=f"put the table in {report.PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.models) - MODELS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(MODELS)}")
    lines = ["| Model | Threads | Float (ms) | Int8 (ms) | Speed-up |", "|---|--:|--:|--:|--:|"]
    for model in map(MODELS.get, options.models):
        graph = Job.of(model.path(), model.shapes, 1, "host").graph()
        int8 = to_onnx(quantize_graph(graph, calibration_crops(model, _CROPS)).graph)
        for threads in (1, 2):
            builds = (
                edgekiln.compile(x, model.shapes, threads=threads) for x in (model.path(), int8)
            )
            before, after = in_turns([build.run for build in builds], model.inputs())
            times = f"{before:.2f} | {after:.2f} | {before / after:.2f}×"
            lines.append(f"| {model.name} | {threads} | {times} |")
            print(lines[-1], flush=True)
    if options.write:
        report.write_section("quantized", "\n".join([*lines, "", f"Measured on {report.cpu()}."]))


if __name__ == "__main__":
    main()
