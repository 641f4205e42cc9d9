"""Signs of life, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TypeAlias

import typer

from edgekiln.wording import printable

Advance: TypeAlias = Callable[[int, int], None]
"""Told the steps done, and their total."""

_SECONDS_BETWEEN_LINES = 1.0


def note(activity: str) -> None:
    """One line, for work that draws its own progress or that an animation would disturb."""
    typer.echo(f"{printable(activity)}...", err=True)


def stage(activity: str) -> AbstractContextManager[Advance]:
    """A bar in a terminal, and occasional lines elsewhere."""
    return _bar(activity) if sys.stderr.isatty() else _lines(activity)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int | None], None]]:
    """For work in many stages. It is told the one in hand, the steps done, and any total."""
    with ExitStack() as stack:
        current: dict[str, Advance] = {}

        def advance(activity: str, done: int, total: int | None) -> None:
            if activity not in current:
                stack.close()
                current.clear()
                current[activity] = stack.enter_context(stage(activity))
            if total is not None:
                current[activity](done, total)

        yield advance


@contextmanager
def _lines(activity: str) -> Iterator[Advance]:
    note(activity)
    latest = time.monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal latest
        if time.monotonic() - latest >= _SECONDS_BETWEEN_LINES:
            note(f"{activity}: step {done} of {total}")
            latest = time.monotonic()

    yield advance


@contextmanager
def _bar(activity: str) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(activity), total=None)
        # One step is held back, or the clock would stop during the work that follows the last.
        yield lambda done, total: bar.update(task, completed=done, total=total + 1)
