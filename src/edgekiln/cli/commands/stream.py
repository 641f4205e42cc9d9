"""`edgekiln stream`."""

from __future__ import annotations

import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgekiln import targets
from edgekiln.api import packaged
from edgekiln.api.model import checked_mode
from edgekiln.cli import options, running
from edgekiln.errors import InputError
from edgekiln.pixels import FORMATS, Coding

if TYPE_CHECKING:
    from edgekiln.streaming.pipeline import Viewer
    from edgekiln.streaming.sources import Source

_REMOTE_LANES = 2  # One frame travels while the server works on another.

_Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help=f"A model ({options.FORMATS}), a .kiln file, or with --remote a name there.",
    ),
]
_Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A video, a camera such as /dev/video0, a URL, a folder of pictures, or - for raw "
        "frames on standard input.",
    ),
]
_Outputs = Annotated[
    list[str] | None,
    Option(
        "-o",
        "--output",
        metavar="OUT",
        help="A .jsonl file, an annotated video such as .mp4, or a folder for annotated pictures. "
        "Repeatable. By default, JSON Lines on standard output.",
    ),
]
_Labels = Annotated[
    Path | None, Option("--labels", metavar="FILE", help="The classes' names, if not the recipe's.")
]
_Size = Annotated[
    str | None, Option("--size", metavar="WxH", help="Of raw frames, or to ask of a camera.")
]
_Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="NAME",
        help=f"Of raw frames, if not the recipe's: {', '.join(FORMATS)}.",
    ),
]
_Live = Annotated[
    bool | None,
    Option("--live/--no-live", help="Drop frames to keep up. By default, for cameras and RTSP."),
]
_Mode = Annotated[
    str | None,
    Option(
        "--mode",
        metavar="NAME",
        help="latency or throughput. By default, latency if live or on a GPU.",
    ),
]
_Remote = Annotated[
    str | None, Option("--remote", metavar="URL", help="Send the frames to an `edgekiln serve`.")
]


def stream(
    model: _Model,
    source: _Source,
    output: _Outputs = None,
    labels: _Labels = None,
    size: _Size = None,
    format: _Format = None,
    live: _Live = None,
    mode: _Mode = None,
    remote: _Remote = None,
    token: options.Token = None,
    *,
    settings: options.Settings,
    name: options.Name = None,
) -> None:
    """Run a model with a recipe on each frame of a video, a camera or a folder."""
    from edgekiln.recipes import labels as label_files
    from edgekiln.streaming import sinks, sources

    outputs = output or [sinks.STANDARD_OUTPUT]
    for each in outputs:
        sinks.check(each, [model, source, str(labels or ""), settings.recipe or ""])
    names = label_files.read(labels) if labels else None
    if format is not None and (format not in FORMATS or source != sources.STANDARD_INPUT):
        raise InputError(f"--format is for raw frames, and is one of {', '.join(FORMATS)}")
    if not (remote or settings.recipe or packaged.is_package(model)):
        raise InputError("a stream needs --recipe, to feed the model pictures")
    if source == sources.STANDARD_INPUT and size is None:
        raise InputError("raw frames need their size, as in --size 1280x720")
    sides = _sides(size)
    sources.require(source)
    is_live = sources.is_real_time(source) if live is None else live
    if remote:
        running.refuse_changes(model, settings)
        if name or mode or settings != options.Settings():
            raise InputError(
                "with --remote, the server chooses --name, --mode, --target and --threads"
            )
        viewers = [_remote_viewer(remote, model, options.checked_token(token))]
    else:
        is_one_at_a_time = is_live or targets.names_a_gpu(settings.target)
        mode = checked_mode(mode or ("latency" if is_one_at_a_time else "throughput"))
        viewers = _local_viewers(model, settings, name, mode)
    if names:
        viewers = [_labelled(each, names) for each in viewers]
    coding = viewers[0].coding
    coding = coding if format in (None, coding.format) else Coding(str(format))
    _pump(sources.open_source(source, coding, sides, live), viewers, outputs)


def _sides(size: str | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,5})[x×X]([0-9]{1,5})", size)):
        raise InputError(f"--size is a width and a height, as in 1280x720, not {size!r}")
    return int(match[2]), int(match[1])


def _labelled(viewer: Viewer, names: tuple[str, ...]) -> Viewer:
    from edgekiln.recipes.labels import aligned

    try:
        return viewer.labelled(aligned(names, viewer.recipe.classes))
    except InputError as fault:
        raise InputError(f"{viewer.name}: {fault}") from None


def _local_viewers(
    model: str, settings: options.Settings, name: str | None, mode: str
) -> list[Viewer]:
    from edgekiln.api.stream import viewer
    from edgekiln.cli.engines import open_engines

    return [viewer(*each) for each in open_engines([model], settings, name, mode).items()]


def _remote_viewer(url: str, name: str, token: str | None) -> Viewer:
    from edgekiln.serving.client import Remote
    from edgekiln.streaming.pipeline import Viewer

    connections = [Remote(url, name, token) for _ in range(_REMOTE_LANES)]
    recipe, *_ = [each.recipe() for each in connections]
    return Viewer(name, recipe, [each.run for each in connections])


def _pump(source: Source, viewers: list[Viewer], outputs: list[str]) -> None:
    from edgekiln.cli.interrupts import Interrupts
    from edgekiln.cli.meter import Meter
    from edgekiln.streaming import pipeline, sinks

    interrupts, meter = Interrupts(), Meter(may_redraw=sinks.STANDARD_OUTPUT not in outputs)
    with interrupts.held(), ExitStack() as stack:
        stack.callback(meter.finish)
        writers = [stack.enter_context(sinks.opened(x, source.rate)) for x in outputs]
        frames = stack.enter_context(closing(pipeline.results(source, viewers)))
        for results in interrupts.between(frames):
            for write in writers:
                write(results)
            meter.count(results)
    if meter.bad == meter.frames:
        raise InputError("every frame was bad" if meter.frames else "the source gave no frames")
