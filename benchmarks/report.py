"""Timings as a Markdown table, and that table's place in the docs."""

import platform
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.engines import PEERS, SUBJECT, TOLERANCE, version
from benchmarks.files import ROOT, write_atomically
from benchmarks.worker import BURST_SECONDS, WARM_UP_SECONDS

PAGE = ROOT / "docs" / "performance.md"
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "**Geometric mean**": statistics.geometric_mean,
    "**Minimum**": min,
}


class Timing(NamedTuple):
    model: str
    threads: int
    ms: dict[str, float]  # By engine. A peer is absent unless it ran the model and was right.

    @property
    def speedup(self) -> float:
        """How many times as fast as the faster peer edgekiln is."""
        return min(self.ms[peer] for peer in PEERS if peer in self.ms) / self.ms[SUBJECT]


def figure(ms: float | None) -> str:
    return "–" if ms is None else f"{ms:.2f}" if ms >= 0.5 else f"{ms:.4f}"


def table(timings: Sequence[Timing], engines: Sequence[str]) -> str:
    compared = SUBJECT in engines and all(len(timing.ms) > 1 for timing in timings)
    header = ["Model", "Threads", *(f"{engine} (ms)" for engine in engines)]
    rows = [[*header, "Speed over the faster peer"] if compared else header]
    for threads in dict.fromkeys(timing.threads for timing in timings):
        group = [timing for timing in timings if timing.threads == threads]
        for timing in group:
            row = [timing.model, str(threads), *(figure(timing.ms.get(name)) for name in engines)]
            rows.append([*row, f"{timing.speedup:.2f}×"] if compared else row)
        if compared:
            speedups = [timing.speedup for timing in group]
            blanks = [""] * len(engines)
            for label, summarise in _SUMMARIES.items():
                rows.append([label, str(threads), *blanks, f"**{summarise(speedups):.2f}×**"])
    return _markdown(rows)


def method(engines: Sequence[str], rounds: int, target: str, is_quantized: bool) -> str:
    versions = ", ".join(f"{engine} {version(engine)}" for engine in engines)
    check = (
        "In every turn edgekiln's outputs must equal the reference kernels'; LiteRT's need not."
        if is_quantized
        else "Every turn's outputs are checked against those of the format's own runtime, to "
        f"{TOLERANCE:g} of their largest magnitude. A peer counts only where it loads the model "
        "and is right."
    )
    return (
        f"{cpu()}; {versions}; target `{target}`. Batch 1, {'int8' if is_quantized else 'fp32'}, "
        "static shapes. Each engine has its own process, stopped between turns. A turn is "
        f"{WARM_UP_SECONDS} s of warm-up and {BURST_SECONDS} s of timed runs, and a figure is the "
        f"median of {rounds} turns' medians. {check}"
    )


def write_section(name: str, text: str) -> None:
    """Replace what stands between `<!-- name:begin -->` and `<!-- name:end -->` in the page."""
    before, begin, rest = PAGE.read_text("utf-8").partition(f"<!-- {name}:begin -->")
    _, end, after = rest.partition(f"<!-- {name}:end -->")
    if not end:
        raise SystemExit(f"error: {PAGE} has no {name} section")
    write_atomically(PAGE, f"{before}{begin}\n{text}\n{end}{after}".encode())


def _markdown(rows: list[list[str]]) -> str:
    """Padded to read well in a terminal too: names to the left, figures to the right."""
    first, *rest = (max(map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in rest)]
    return "\n".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, figures, rest)])} |"
        for name, *figures in [rows[0], rule, *rows[1:]]
    )


def cpu() -> str:
    text = Path("/proc/cpuinfo").read_text()
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    if "cpu family" not in info:
        return platform.machine()
    # Virtual machines often report only a brand, so the numbers say which core it is.
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"
