"""Results, on standard output. Whatever passes through here is text, never markup or escapes."""

import json
import math
import shutil
import sys
from collections.abc import Sequence

import typer

from edgekiln.wording import printable

_GAP = "  "


def say(line: str = "", *, bold: bool = False) -> None:
    typer.secho(printable(line), bold=bold or None)


def print_json(result: object) -> None:
    typer.echo(json.dumps(_strict(result), indent=2, allow_nan=False))


def _strict(item: object) -> object:
    """JSON has no NaN or infinity, and a named tuple should keep its names."""
    match item:
        case float() if not math.isfinite(item):
            return None
        case tuple() if hasattr(item, "_asdict"):
            return _strict(item._asdict())
        case dict():
            return {key: _strict(value) for key, value in item.items()}
        case list() | tuple():
            return list(map(_strict, item))
    return item


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns, in full. A heading that starts with `>` aligns its column right.

    A pipe gets one line for each row. In a terminal too narrow for that, each row's last cell
    moves to a second line.
    """
    from rich.cells import cell_len

    is_right = [heading.startswith(">") for heading in headings]
    titles = [heading.removeprefix(">") for heading in headings]
    lines = [list(map(printable, cells)) for cells in (titles, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    starts = [sum(widths[:i]) + i * len(_GAP) for i in range(len(widths))]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    is_folded = starts[-1] + widths[-1] > room
    indent = " " * max(len(_GAP), min(starts[-2] + len(_GAP), room - widths[-1]))

    for number, cells in enumerate(lines):
        padded = []
        for cell, width, right in zip(cells, widths, is_right, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if right else cell + padding)
        say(_GAP.join(padded[:-1] if is_folded else padded).rstrip(), bold=number == 0)
        if is_folded and cells[-1]:
            typer.secho(indent + cells[-1], dim=True)
