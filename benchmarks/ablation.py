"""Time builds that lack one technique each, in turns with the full build, on one thread."""

import argparse
import sys
from functools import partial

from benchmarks import builds, report
from benchmarks.builds import UNTUNED, Build
from benchmarks.engines import SUBJECT, disagreement
from benchmarks.models import ALL_MODELS
from benchmarks.race import Entrant, race
from edgekiln.choices import TECHNIQUES
from edgekiln.errors import Error

# Each pair costs a compile, so a technique is tried only on models of the kind that it is for.
_SUBJECTS = {
    "winograd": ["resnet50", "resnet18", "ppocr_v4_det"],
    "strassen": ["resnet50"],
    "strips": ["efficientnet_lite0", "mediapipe_hand_landmark_lite", "deeplabv3_257_float"],
    "restructuring": ["deeplabv3_257_float", "yolox_nano", "ppocr_v4_det"],
    "rows": ["minilm_l6_128"],
    "prefetch": ["resnet50", "resnet18", "minilm_l6_128"],
    "float-requantizing": ["mobilenet_v2_224_int8", "mlperf_tiny_vww_int8"],
    "narrow-sums": ["mobilenet_v2_224_uint8"],
}
_USUAL_SUBJECTS = ["resnet50", "yolox_nano", "ultraface_rfb_320", "mobilenet_v2_224_int8"]
_FULL = "all"


def main() -> None:
    options = _parse_options()
    pairs = [
        (technique, name)
        for technique in options.techniques
        for name in options.models or _SUBJECTS.get(technique, _USUAL_SUBJECTS)
    ]
    wanted = {(_FULL, name): Build(ALL_MODELS[name], 1) for _, name in pairs}
    wanted |= {(lack, name): Build(ALL_MODELS[name], 1, without=(lack,)) for lack, name in pairs}
    code = {key: x.digest for key, x in zip(wanted, builds.make(wanted.values()), strict=True)}
    changed = [(lack, name) for lack, name in pairs if code[lack, name] != code[_FULL, name]]

    slowdowns = {}
    for name in dict.fromkeys(name for _, name in changed):
        lacks = [_FULL, *(lack for lack, other in changed if other == name)]
        slowdowns[name] = _slowdowns({lack: wanted[lack, name] for lack in lacks}, options.rounds)
    rows = [["Without", "Which is", "Time over the full build's"]]
    for technique in options.techniques:
        cells = [
            f"{name} {slowdowns[name][lack]:.2f}×" for lack, name in changed if lack == technique
        ]
        rows.append([f"`{technique}`", TECHNIQUES[technique], ", ".join(cells) or "The same code"])
    text = f"{report.table(rows, names=3)}\n\n{report.setting([SUBJECT])}. {options.rounds} rounds."
    print(text)
    if options.write:
        report.write_section("ablation", text)


def _slowdowns(rivals: dict[str, Build], rounds: int) -> dict[str, float]:
    model = rivals[_FULL].model
    check = partial(disagreement, expected=rivals[_FULL].load()(model.inputs()))
    entrants = {lack: Entrant(build.load, check) for lack, build in rivals.items()}
    results = race(entrants, model.inputs(), rounds)
    for lack, result in results.items():
        if result.fault:
            sys.exit(f"error: {model.name} without {lack}: {result.fault}")
    times = ", ".join(f"{lack} {report.figure(result.ms)}" for lack, result in results.items())
    print(f"{model.name}: {times}", file=sys.stderr)
    return {lack: result.over(results[_FULL]) for lack, result in results.items()}


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablation", description=__doc__)
    add = parser.add_argument
    techniques = [name for name in TECHNIQUES if name not in (*UNTUNED, "sharing")]
    add("--techniques", nargs="+", choices=techniques, default=techniques, help="default: all")
    add("--models", nargs="+", choices=ALL_MODELS, metavar="NAME", help="default: a few for each")
    add("--rounds", type=int, default=9, help="turns for each build (default: %(default)s)")
    add("--write", action="store_true", help=f"put the table in docs/{report.PAGE.name}")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"error: {error}")
