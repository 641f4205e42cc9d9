"""The file in which tuning keeps its answers.

Users keep and share these files, so every later release must open them. It may add keys, and it
may ask other questions: whatever a release does not know, it ignores and leaves in place.
"""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from edgekiln import gpus, host
from edgekiln.api import cache
from edgekiln.errors import InputError
from edgekiln.files import read_text, writing
from edgekiln.runtime.hosting import lacking
from edgekiln.targets import Target
from edgekiln.wording import counted

VERSION = 1
_FORMAT = "edgekiln tuning"


class Machine(NamedTuple):
    """What the best answers depend on, besides the sizes that the questions state."""

    target: str
    cpu: str | None
    """Or the GPU. None stands for any."""
    threads: int

    @staticmethod
    def running(target: Target, threads: int, board: host.Computer | None = None) -> "Machine":
        """Code that cannot run here, or on the board, is meant for some other CPU."""
        if target.gpu:
            is_here = not gpus.obstacle(target.architecture, target.requires)
            name = gpus.find(target.architecture).facts.name if is_here else None
            return Machine(target.name, name, threads)
        computer = board or host.here()
        is_own = target.architecture == computer.architecture and not lacking(target, computer)
        return Machine(target.name, computer.cpu_name if is_own else None, threads)

    def __str__(self) -> str:
        return f"{self.target} on {self.cpu or 'any CPU'} with {counted(self.threads, 'thread')}"

    def matches(self, entry: Mapping[str, object]) -> bool:
        return all(mine in (None, entry[key]) for key, mine in self._asdict().items())


def default_path() -> Path:
    return cache.folder() / "tuning.json"


def read(path: Path, machine: Machine) -> dict[str, str] | None:
    """The answers for a machine, or None if the file does not list it. Later entries prevail."""
    entries = [entry for entry in load(path)["machines"] if machine.matches(entry)]
    answers = {q: answer for entry in entries for q, answer in entry["answers"].items()}
    return answers if entries else None


def update(
    path: Path, machine: Machine, questions: Collection[str], answers: Mapping[str, str]
) -> None:
    """Replace what the file says to `questions`. The rest stays, since it serves other models."""
    empty: dict[str, Any] = {"format": _FORMAT, "version": VERSION, "machines": []}
    document = load(path) if os.path.exists(path) else empty
    entries = [entry for entry in document["machines"] if machine.matches(entry)]
    if not entries:
        entries.append({**machine._asdict(), "answers": {}})
        document["machines"].append(entries[0])
    for entry in entries:
        entry["answers"] = {q: old for q, old in entry["answers"].items() if q not in questions}
    entries[-1]["answers"] = dict(sorted({**entries[-1]["answers"], **answers}.items()))
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    with writing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def load(path: Path) -> dict[str, Any]:
    """The whole file, checked."""

    def require(condition: bool, fault: str, advice: str = "repair or delete the file") -> None:
        if not condition:
            raise InputError(f"cannot use the tuning records {str(path)!r}: {fault}; {advice}")

    try:
        document: dict[str, Any] = json.loads(read_text(path, "tuning records"))
    except (ValueError, RecursionError) as fault:
        require(False, f"they are not valid JSON ({fault})")
    require(
        isinstance(document, dict) and document.get("format") == _FORMAT,
        f'they lack "format": "{_FORMAT}"',
        "only a file that `edgekiln tune` wrote will do",
    )
    version = document.get("version", 0)
    require(type(version) is int and version > 0, '"version" must be a positive whole number')
    require(
        version <= VERSION,
        f"they have version {version}, and this release reads up to {VERSION}",
        "upgrade edgekiln",
    )
    require(isinstance(document.get("machines"), list), '"machines" must be a list')
    for number, entry in enumerate(document["machines"], 1):
        require(isinstance(entry, dict), f"machine {number} must be an object")
        for key, (kind, name) in _ENTRY.items():
            require(type(entry.get(key)) is kind, f'"{key}" of machine {number} must be {name}')
        for question, answer in entry["answers"].items():
            require(isinstance(answer, str), f"the answer to {question!r} must be a string")
    return document


_ENTRY = {
    "target": (str, "a string"),
    "cpu": (str, "a string"),
    "threads": (int, "a whole number"),
    "answers": (dict, "an object"),
}
