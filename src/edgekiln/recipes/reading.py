"""Reading a recipe from a preset's name or a TOML file."""

import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from edgekiln.errors import InputError
from edgekiln.files import read_text
from edgekiln.recipes import keys
from edgekiln.recipes.keys import Mismatch, suggestion
from edgekiln.recipes.recipe import VERSION, Input, Output, Recipe, Resize

_Table = TypeVar("_Table", Resize, Input, Output)

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}

_TABLES = {name: list(vars(table)) for name, table in vars(Recipe()).items()}
_HEADINGS = ("version", "preset")
_NORMALISING = {"range", "mean", "std"}


def load(recipe: object) -> Recipe:
    """A preset's name wins over a file of the same name, so that it means the same everywhere."""
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str | os.PathLike):
        raise InputError(f"a recipe is a preset's name or a TOML file, not {type(recipe).__name__}")
    name = os.fsdecode(recipe)
    path = PRESETS.get(name, Path(name)) if isinstance(recipe, str) else Path(name)
    if not os.path.lexists(path) and not path.suffix:
        hint = suggestion(name, PRESETS)
        raise InputError(f"the recipe {name!r} is no file, nor one of {', '.join(PRESETS)}{hint}")
    text = read_text(path, "recipe")
    try:
        return _recipe(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as fault:
        raise InputError(f"the recipe {name!r} is not valid TOML: {fault}") from None
    except InputError as fault:
        raise InputError(f"the recipe {name!r}: {fault}") from None


def _recipe(given: Mapping[str, Any]) -> Recipe:
    _check_version(given)
    _check_names(given)
    base = Recipe()
    if "preset" in given:
        base = load(_value("preset", keys.choice(*PRESETS), given["preset"]))
    resize, input, output = (given.get(name, {}) for name in _TABLES)
    if _NORMALISING & input.keys():  # A file's own normalisation is never ignored.
        input = {"integers": "quantized", **input}
    return Recipe(
        _changed(base.resize, "resize", resize),
        _checked_levels(_changed(base.input, "input", input)),
        _changed(base.output, "output", output),
    )


def _check_version(given: Mapping[str, object]) -> None:
    """Before all else, since a newer file's keys are not misspelt."""
    if "version" not in given:
        raise InputError(f"it must start with the line `version = {VERSION}`")
    version = _value("version", keys.whole(1, 1_000_000), given["version"])
    if version > VERSION:
        raise InputError(
            f"it has version {version}, and this edgekiln reads up to {VERSION}; upgrade edgekiln"
        )


def _check_names(given: Mapping[str, object]) -> None:
    for name, table in given.items():
        if name in _HEADINGS:
            continue
        if name not in _TABLES:
            what = f"table [{name}]" if isinstance(table, dict) else f"key {name!r}"
            raise InputError(f"there is no {what}{_advice(name, [*_HEADINGS, *_TABLES])}")
        if not isinstance(table, dict):
            raise InputError(f"{name} must be a table: a line [{name}], and then its keys")
        for key in table:
            if key not in _TABLES[name]:
                raise InputError(f"[{name}] has no key {key!r}{_advice(key, _TABLES[name])}")


def _advice(name: str, known: list[str]) -> str:
    if name in _HEADINGS:
        return "; it belongs above the first table"
    if homes := [table for table, names in _TABLES.items() if name in names]:
        return f"; it belongs under [{homes[0]}]"
    return suggestion(name, known) or f"; the choices are {', '.join(known)}"


def _changed(base: _Table, title: str, given: Mapping[str, object]) -> _Table:
    rules = {key.name: key.metadata for key in fields(base)}
    changes = {name: _value(f"{title}.{name}", rules[name]["kind"], given[name]) for name in given}
    table = replace(base, **changes)
    for name in given:
        for other, allowed in rules[name]["only_with"].items():
            if (actual := getattr(table, other)) not in allowed:
                wanted = " or ".join(map(repr, allowed))
                raise InputError(f"{title}.{name} needs {other} = {wanted}, not {actual!r}")
    return table


def _value(name: str, kind: keys.Kind[Any], value: object) -> Any:
    try:
        return kind(value)
    except Mismatch as fault:
        shown = json.dumps(value, ensure_ascii=False, default=str)
        raise InputError(f"{name} must be {fault.expected}, not {shown}{fault.advice}") from None


def _checked_levels(input: Input) -> Input:
    """Model cards give a mean and a std for pixels of 0..1 or of 0..255, and seldom say which."""
    low, high = sorted(input.range)
    if low == high:
        raise InputError("input.range must have two different ends")
    if max(len(input.mean), len(input.std)) > input.depth:
        raise InputError("input.mean and input.std must be one number each for channels = 'gray'")
    is_for_bytes = max(input.mean) > max(high, 1)
    is_for_fractions = high > 2 and all(0 < x < 1 for x in input.mean + input.std)
    if is_for_bytes or is_for_fractions:
        raise InputError(
            f"input.mean {list(input.mean)} does not suit pixels from {low:g} to {high:g}; "
            f"add range = [0, {255 if is_for_bytes else 1}] under [input]"
        )
    return input
