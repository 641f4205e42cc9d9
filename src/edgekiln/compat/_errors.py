"""Refusals that a program catches as it did those of the runtime that it was written for."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from edgekiln.errors import Error, InputError


def also(error: Error, *builtins: type[Exception]) -> Error:
    """The same refusal, of a class that derives from the built-in ones too."""
    if isinstance(error, builtins):
        return error
    return _made(type(error), builtins, error.args).with_traceback(error.__traceback__)


def bad_value(message: str) -> Error:
    return also(InputError(message), ValueError)


def bad_state(message: str) -> Error:
    return also(InputError(message), RuntimeError)


@contextmanager
def raising(builtin: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise also(error, builtin) from None


def _made(kind: type, builtins: tuple[type, ...], args: tuple[object, ...]) -> Error:
    return _blend(kind, builtins)(*args)


@cache
def _blend(kind: type, builtins: tuple[type, ...]) -> type[Error]:
    # A process pool pickles its workers' errors, and this class cannot be found by its name.
    def reduce(self: Error) -> tuple[object, ...]:
        return _made, (kind, builtins, self.args)

    members = {"__module__": kind.__module__, "__reduce__": reduce}
    return type(kind.__name__, (kind, *builtins), members)
