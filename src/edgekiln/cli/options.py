"""The arguments and options that commands share."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from edgekiln.api.shapes import Shapes, Size
from edgekiln.choices import TECHNIQUES
from edgekiln.errors import InputError

FORMATS = "ONNX, TFLite, OpenVINO IR, PaddlePaddle or torch.export"
INPUT_FORMS = (
    "A .npy file (in the model's input order), a .npz file, NAME=FILE or, with a recipe, an image."
)

Model = Annotated[
    str, Argument(metavar="MODEL", help=f"A model ({FORMATS}), or hf://owner/repo/file.")
]
Runnable = Annotated[
    str,
    Argument(metavar="MODEL", help=f"A model ({FORMATS}), a .kiln file, or hf://owner/repo/file."),
]
Inputs = Annotated[list[str] | None, Argument(metavar="INPUT", help=INPUT_FORMS)]
Target = Annotated[
    str,
    Option(
        "--target", metavar="NAME", help="One that `edgekiln targets` lists, or an NPU's .toml."
    ),
]
Shape = Annotated[
    list[str] | None,
    Option(
        "--shape",
        metavar="NAME=SIZES",
        help="An input's shape, as in x=1,3,224,224. A size may be a range, 1..512, or a range "
        "with a step, 32..960..32. Repeat for each input.",
    ),
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", help="By default, the physical cores available."),
]
Precision = Annotated[
    str,
    Option(
        "--precision", metavar="NAME", help="fp32, bf16, or fp16 on a GPU or a CPU that has it."
    ),
]
Rounding = Annotated[
    str | None,
    Option(
        "--rounding",
        metavar="NAME",
        help="tflite requantises in fixed point. By default, as the model's format does.",
    ),
]
Signature = Annotated[
    str | None,
    Option("--signature", metavar="NAME", help="Which of a TFLite model's signatures to use."),
]
Recipe = Annotated[
    str | None,
    Option(
        "--recipe",
        metavar="RECIPE",
        help="Pre- and post-processing to compile in: imagenet, yolox, yolov3, yolov8, ssd, "
        "segmentation or a TOML file.",
    ),
]
Without = Annotated[
    list[str] | None,
    Option(
        "--without",
        metavar="NAME",
        help=f"A technique to leave unused: {', '.join(TECHNIQUES)}. Repeatable.",
    ),
]
Tuning = Annotated[
    str | None,
    Option("--tuning", metavar="FILE", help="Records from `edgekiln tune`, in place of its own."),
]
Ram = Annotated[
    str | None,
    Option("--ram", metavar="SIZE", help="The most memory that a run may use, as in 64KiB."),
]
Objective = Annotated[
    str | None,
    Option(
        "--objective",
        metavar="NAME",
        help="What an NPU's schedule spares: cycles, traffic or sram.",
    ),
]
Name = Annotated[
    str | None, Option("--name", metavar="NAME", help="Which of a .kiln file's models to use.")
]
Device = Annotated[
    str | None,
    Option("--device", metavar="URL", help="A board to run on: ssh://[USER@]HOST[:PORT]."),
]
Mode = Annotated[str, Option("--mode", metavar="NAME", help="latency or throughput.")]
Token = Annotated[
    str | None,
    Option("--token", metavar="TEXT", envvar="EDGEKILN_TOKEN", help="The server's secret."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@dataclass(frozen=True)
class Settings:
    """How a model is compiled. A command that takes one has all of these options."""

    target: Target = "host"
    shape: Shape = None
    threads: Threads = None
    precision: Precision = "fp32"
    signature: Signature = None
    recipe: Recipe = None
    rounding: Rounding = None
    ram: Ram = None
    objective: Objective = None
    without: Without = None
    tuning: Tuning = None


_SIZE = re.compile(r"([0-9]{1,10})(?:\.\.([0-9]{1,10})(?:\.\.([0-9]{1,10}))?)?")


def checked_token(token: str | None) -> str | None:
    """An empty one is most likely an unset variable, and would leave a server open."""
    is_empty = token is None and os.environ.get("EDGEKILN_TOKEN") == ""
    if is_empty or (token is not None and not re.fullmatch(r"[!-~]+", token)):
        raise InputError("a token is one or more ASCII letters, digits and signs, with no spaces")
    return token


def parse_shapes(texts: Sequence[str]) -> Shapes:
    shapes = {}
    for text in texts:
        name, _, sizes = text.rpartition("=")
        if not name:
            raise InputError(f"--shape takes NAME=SIZES, as in x=1,3,224,224, not {text!r}")
        if name in shapes:
            raise InputError(f"--shape is given twice for {name!r}")
        shapes[name] = tuple(_size(part, text) for part in sizes.split(",")) if sizes else ()
    return shapes


def _size(part: str, whole: str) -> Size:
    if match := _SIZE.fullmatch(part.strip()):
        if match[2] is None:
            return int(match[1])
        first, last, step = map(int, match.groups("1"))
        if 0 < first <= last and step > 0:
            return range(first, last + 1, step)
    raise InputError(
        f"--shape {whole!r}: {part!r} is neither a size nor a rising, positive range "
        "such as 1..512 or 32..960..32"
    )
