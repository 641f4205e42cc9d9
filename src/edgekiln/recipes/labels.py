"""Reading the names of a model's classes, in the forms in which models come with them."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

from edgekiln.errors import InputError
from edgekiln.files import read_text
from edgekiln.forms import separators

_MOST_CLASSES = 1_000_000
_MOST_TITLES = 10
_BACKGROUND = re.compile(r"_*(background|bg|none|dummy|\?+|n/a)?_*", re.IGNORECASE)
_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:,;=\t]\s*|\s+)(.+)")
_WORDNET = re.compile(r"^n[0-9]{8}[\s,]+(?=\S)")
_QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'((?:[^']|'')*)')\s*,?\s*(?:#.*)?""")
_YAML_NAMES = re.compile(r"^names\s*:[ \t]*(\[[^\]]*\]|.*(?:\n(?:[ \t#-].*)?(?=\n|\Z))*)", re.M)
_INDEX = re.compile(r"[0-9]{1,9}([.,]0)?")
_NAME_HEADINGS = [
    re.compile(x, re.IGNORECASE)
    for x in ("display.?name", "((class|label|category).?)?names?", "label|class|category")
]
_INDEX_HEADING = re.compile(r"(class|label|category)?.?(id|idx|index)?", re.IGNORECASE)
_ITEM = r"\bitem\s*:?\s*\{"
_PYTHON = re.compile(r"""\s*(\w+\s*=\s*)?(?=[\[(]\s*["']|\{\s*["'0-9])""")
_LIST_ITEM = re.compile(r"""\s*("[^"]*"|'(?:[^']|'')*'|[^,\s][^,]*)""")


def read(path: Path) -> tuple[str, ...]:
    """By class. A class that the file skips has an empty name."""
    text = read_text(path, "labels")
    try:
        return _placed(_entries(text, path.suffix.lower()))
    except (ValueError, RecursionError, csv.Error) as fault:
        raise InputError(f"cannot read the labels {str(path)!r}: {fault}") from None


def aligned(names: Sequence[str], classes: int) -> tuple[str, ...]:
    """Without a first name for the background, if the model has no class for that.

    One that does not tell its `classes` has chosen its boxes, and so has left the background out.
    """
    if names and classes in (0, len(names) - 1) and _BACKGROUND.fullmatch(names[0]):
        return tuple(names[1:])
    if names and classes not in (0, len(names)):
        raise InputError(f"there are {len(names)} labels, but the model has {classes} classes")
    return tuple(names)


def _entries(text: str, suffix: str) -> Iterable[tuple[int, str]]:
    if "\0" in text:
        raise ValueError("it is not text")
    if suffix == ".json":
        return _in_json(json.loads(text))
    if re.search(rf"^\s*{_ITEM}", text, re.M):
        return map(_in_label_map, re.split(_ITEM, re.sub(r"(?m)^\s*#.*", "", text))[1:])
    if suffix in (".yaml", ".yml"):
        return _in_yaml(text)
    if literal := _PYTHON.match(text):
        return _in_python(text[literal.end() :])
    if suffix in (".csv", ".tsv"):
        return _in_table(text)
    return _in_lines(text.rstrip().split("\n"))


def _in_json(given: object) -> Iterable[tuple[int, str]]:
    if isinstance(given, dict):
        if holders := [key for key in ("id2label", "names", "labels", "classes") if key in given]:
            return _in_json(given[holders[0]])
        if all(key.isdecimal() for key in given):
            # Keras has a WordNet id before each name.
            names = [x[-1] if isinstance(x, list) and x else x for x in given.values()]
            return zip(map(int, given), (name for _, name in _in_json(names)), strict=True)
        if all(type(index) is int and index >= 0 for index in given.values()):
            return ((index, name) for name, index in given.items())
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        return enumerate(given)
    raise ValueError("it is neither a list of names nor a table of them by index")


def _in_python(text: str) -> Iterable[tuple[int, str]]:
    try:
        return _in_json(json.loads(json.dumps(ast.literal_eval(text))))
    except (SyntaxError, TypeError, MemoryError):
        raise ValueError("it starts as a Python list or dict, but is not one") from None


def _in_label_map(item: str) -> tuple[int, str]:
    """TensorFlow's .pbtxt."""
    index = re.search(r"\bid\s*:\s*([0-9]+)", item)
    names = dict(re.findall(r"""\b(display_name|name)\s*:\s*("[^"]*"|'[^']*')""", item))
    if not (index and names):
        raise ValueError("an item lacks its id or its name")
    return int(index[1]), (names.get("display_name") or names["name"])[1:-1]


def _in_yaml(text: str) -> Iterable[tuple[int, str]]:
    """A YOLO data set's `names`."""
    if not (found := _YAML_NAMES.search(text)):
        raise ValueError("it has no `names:`")
    body = re.sub(r"(^|\s)#.*", "", found[1]).strip()
    if body.startswith("["):
        return enumerate(map(_unquoted, _LIST_ITEM.findall(body[1:].removesuffix("]"))))
    if body.startswith("{"):
        raise ValueError("write its `names` as a list, or one to a line")
    lines = [line.strip() for line in body.split("\n") if line.strip()]
    if all(line.startswith("-") for line in lines):
        return enumerate(_unquoted(line[1:]) for line in lines)
    if not all(map(_NUMBERED.fullmatch, lines)):
        raise ValueError("each of its `names` must be written as `0: cat`, or each as `- cat`")
    return _in_lines(lines)


def _in_lines(lines: Sequence[str]) -> Iterable[tuple[int, str]]:
    """Names may start with digits, so they are indices only if every line has one."""
    found = [_NUMBERED.fullmatch(line.strip()) for line in lines if line.strip()]
    pairs = [(int(match[1]), _unquoted(match[2])) for match in found if match]
    if pairs and len(pairs) == len(found) and min(pairs)[0] <= 1:
        return pairs
    return enumerate(map(_unquoted, lines))


def _in_table(text: str) -> Iterable[tuple[int, str]]:
    separator = separators.guess(text.split("\n"), "\t;,", ",")
    read = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in read if "".join(row).strip()]
    columns = _headed(rows) or [x for x in zip_longest(*rows, fillvalue="") if any(x)]
    indices = [x for x in columns if _are_indices(x)]
    names = [x for x in columns if not _are_indices(x)]
    if len(names) != 1 or len(indices) > 1:
        raise ValueError(
            "each row must have a name, and may have its index; "
            "if there are more columns, head the right ones `name` and `id`"
        )
    if not indices:
        return enumerate(names[0])
    return zip((int(float(x.replace(",", "."))) for x in indices[0]), names[0], strict=True)


def _headed(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """The column of names and any of indices, under the headings that say which they are."""
    for start, headings in enumerate(rows[:_MOST_TITLES], 1):
        columns = [*zip(headings, zip_longest(*rows[start:], fillvalue=""), strict=False)]
        indices = [x for title, x in columns if _INDEX_HEADING.fullmatch(title) and _are_indices(x)]
        if (start > 1 and not indices) or any(map(_INDEX.fullmatch, headings)):
            continue  # A class may be called "label" too.
        for pattern in _NAME_HEADINGS:
            names = [x for title, x in columns if pattern.fullmatch(title) and not _are_indices(x)]
            if names:
                return [names[0], *indices[-1:]]
    return []


def _are_indices(cells: Sequence[str]) -> bool:
    return all(map(_INDEX.fullmatch, cells))


def _unquoted(text: str) -> str:
    if match := _QUOTED.fullmatch(text):
        return match[1] or (match[2] or "").replace("''", "'")
    return _WORDNET.sub("", text.strip())


def _placed(entries: Iterable[tuple[int, str]]) -> tuple[str, ...]:
    names: dict[int, str] = {}
    for index, name in entries:
        if index in names or index >= _MOST_CLASSES:
            raise ValueError(f"class {index} is {'named twice' if index in names else 'too high'}")
        names[index] = name.encode(errors="replace").decode()
    if not any(names.values()):
        raise ValueError("it has no names")
    return tuple(names.get(index, "") for index in range(max(names) + 1))
