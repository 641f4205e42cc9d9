"""The chart of the docs, drawn from their own tables: `python -m benchmarks.chart`."""

import math
from collections.abc import Iterator
from html import escape

from benchmarks import report
from benchmarks.files import write_atomically
from benchmarks.models import ALL_MODELS
from benchmarks.standings import LEAD

FILE = report.PAGE.with_name("speed.svg")

_TITLE = "edgekiln's speed over the fastest peer"
_GROUPS = {"float": "Float", "int8": "Int8"}
_COLOURS = {"1": "#1f5fa8", "2": "#f0a43a"}  # By thread count.
_WIDTH, _LEFT, _RIGHT, _TOP = 720, 230, 50, 56
_ROW, _BAR = 30, 11

_Leads = dict[str, dict[str, float]]
"""By model, and then by thread count."""


def write() -> None:
    write_atomically(FILE, drawn().encode())


def drawn() -> str:
    groups = {title: _leads(suite) for suite, title in _GROUPS.items()}
    most = max([1, *(x for group in groups.values() for y in group.values() for x in y.values())])
    halves = math.ceil(2 * most)
    unit = (_WIDTH - _LEFT - _RIGHT) / (halves / 2)
    bottom = _TOP + _ROW * sum(1 + len(group) for group in groups.values())
    height = bottom + 30
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">',
        f"<title>{_TITLE}</title>",
        _box(0, 0, _WIDTH, height, "#fff"),  # So that it reads on a dark page.
        _text(16, 28, _TITLE, 'font-size="16" font-weight="bold"'),
        *_legend(),
    ]
    for half in range(halves + 1):
        x = _LEFT + unit * half / 2
        lines.append(_box(x, _TOP, 1, bottom - _TOP, "#222" if half == 2 else "#ddd"))
        lines.append(_text(x, bottom + 18, f"{half / 2:g}×", 'text-anchor="middle"'))
    return "\n".join([*lines, *_bars(groups, unit), "</svg>\n"])


def _leads(suite: str) -> _Leads:
    leads: _Leads = {}
    for row in report.read_table(suite):
        if row["Model"] in ALL_MODELS and row["Threads"] in _COLOURS and "×" in row[LEAD]:
            leads.setdefault(row["Model"], {})[row["Threads"]] = float(row[LEAD].rstrip("×"))
    return leads


def _legend() -> Iterator[str]:
    for i, (threads, colour) in enumerate(_COLOURS.items()):
        x = _WIDTH - 220 + 100 * i
        yield _box(x, 18, _BAR, _BAR, colour)
        yield _text(x + _BAR + 6, 28, f"{threads} thread{'s' * (threads != '1')}")


def _bars(groups: dict[str, _Leads], unit: float) -> Iterator[str]:
    y = _TOP
    for title, group in groups.items():
        yield _text(_LEFT - 10, y + 22, title, 'text-anchor="end" font-weight="bold"')
        y += _ROW
        for model, leads in group.items():
            yield _text(_LEFT - 10, y + _BAR + 5, model, 'text-anchor="end"')
            for i, (threads, lead) in enumerate(leads.items()):
                top, length = y + i * (_BAR + 1), unit * lead
                yield _box(_LEFT, top, length, _BAR, _COLOURS[threads], 'opacity=".85"')
                yield _text(_LEFT + length + 4, top + _BAR - 1, f"{lead:.2f}", 'font-size="11"')
            y += _ROW


def _box(x: float, y: float, width: float, height: float, colour: str, style: str = "") -> str:
    return (
        f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}" {style}/>'
    )


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text, quote=False)}</text>'


if __name__ == "__main__":
    write()
