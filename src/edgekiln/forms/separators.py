"""Telling what separates the cells of a table that a person or a spreadsheet wrote."""

import re
from collections.abc import Iterable

_QUOTED = re.compile(r'"[^"]*"')


def guess(lines: Iterable[str], among: str, otherwise: str) -> str:
    """The first that is in most lines. A name may hold any, but only the real one is so common."""
    rows = [_QUOTED.sub("", line) for line in lines if line.strip()]
    return next((x for x in among if 2 * sum(x in row for row in rows) > len(rows)), otherwise)
