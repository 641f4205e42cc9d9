"""The attributes of an XML element, as the numbers, lists and choices that they spell."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from edgekiln.ir import InvalidGraph, require

T = TypeVar("T")

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Attributes:
    """Getters without a default insist that the attribute is there."""

    texts: Mapping[str, str]

    def has(self, name: str) -> bool:
        return name in self.texts

    def text(self, name: str, default: str | None = None) -> str:
        return self._read(name, str, "text", default)

    def integer(self, name: str, default: int | None = None) -> int:
        return self._read(name, integer, "an integer", default)

    def real(self, name: str, default: float | None = None) -> float:
        return self._read(name, float, "a number", default)

    def flag(self, name: str, default: bool | None = None) -> bool:
        return self._read(name, lambda text: _FLAGS[text.lower()], "true or false", default)

    def choice(self, name: str, options: Collection[str], default: str | None = None) -> str:
        """One of `options`, in lower case however it is written."""
        chosen = self.text(name, default).lower()
        require(chosen in options, f"{name} is {chosen!r}, not one of {', '.join(options)}")
        return chosen

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        return list(self._read(name, partial(_listed, integer), "a list of integers", default))

    def reals(self, name: str, default: Sequence[float] | None = None) -> list[float]:
        return list(self._read(name, partial(_listed, float), "a list of numbers", default))

    def words(self, name: str, default: Sequence[str] | None = None) -> list[str]:
        return list(self._read(name, partial(_listed, str.strip), "a list", default))

    def _read(self, name: str, parse: Callable[[str], T], kind: str, default: T | None) -> T:
        if name not in self.texts:
            if default is None:
                raise InvalidGraph(f"attribute {name!r} is missing")
            return default
        try:
            return parse(self.texts[name])
        except (ValueError, KeyError):
            text = self.texts[name][:40]
            raise InvalidGraph(f"attribute {name!r} must be {kind}, not {text!r}") from None


def integer(text: str) -> int:
    """Stricter than `int`, which also takes underscores and the digits of other scripts."""
    require(re.fullmatch(r"\s*-?[0-9]{1,20}\s*", text), f"{text[:40]!r} is not an integer")
    return int(text)


def _listed(parse: Callable[[str], T], text: str) -> Sequence[T]:
    return [parse(item) for item in text.split(",")] if text.strip() else []
