"""The commands under one name, and the ways in which they end."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

from edgekiln import Error, __version__
from edgekiln.cli.commands import (
    bench,
    compare,
    compile,
    demo,
    export,
    inspect,
    quantize,
    run,
    serve,
    stream,
    targets,
    tune,
)
from edgekiln.cli.expanding import expanded
from edgekiln.wording import printable

_REFUSED = 2
_INTERRUPTED = 130  # As a shell reports SIGINT,
_PIPE_CLOSED = 141  # and SIGPIPE.

_COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    run.run,
    bench.bench,
    inspect.inspect,
    compare.compare,
    quantize.quantize,
    tune.tune,
    compile.compile,
    export.export,
    stream.stream,
    serve.serve,
    targets.targets,
)


def obey(arguments: Sequence[str] | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names need not fit the locale.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_edgekiln)
    for command in _COMMANDS:
        app.command()(expanded(_without_tracebacks()(command)))
    app(arguments, prog_name="edgekiln")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"edgekiln {__version__}")
        raise typer.Exit


def _edgekiln(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Compile models to native code, and run, measure and check them."""


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """A warning loses its place in our source too."""
    usual, warnings.formatwarning = warnings.formatwarning, _plain_warning
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        _discard_output()
        sys.exit(_PIPE_CLOSED)
    except Error as refusal:
        _refuse(str(refusal))
    except MemoryError:
        _refuse("there is not enough memory for this model at these shapes")
    except OSError as fault:
        _discard_output()
        _refuse(str(fault))
    finally:
        warnings.formatwarning = usual


def _plain_warning(message: object, *_: object, **__: object) -> str:
    return f"warning: {printable(str(message))}\n"


def _refuse(message: str) -> NoReturn:
    typer.echo("\n".join(map(printable, f"error: {message}".split("\n"))), err=True)
    sys.exit(_REFUSED)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
