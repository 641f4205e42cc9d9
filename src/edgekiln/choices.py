"""The scheduler's open choices: the techniques that it may use, and answers that tuning found."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from edgekiln.errors import InputError

TECHNIQUES = {
    "winograd": "3×3 convolutions with fewer multiplies, but larger weights and more rounding",
    "strassen": "wide 1×1 convolutions with 7 multiplies for 8, but larger weights",
    "strips": "chains of layers run a few rows at a time",
    "restructuring": "convolutions and pools are split or merged, to read and multiply less",
    "rows": "normalisations and attention run row by row",
    "prefetch": "weights are fetched ahead of their use",
    "float-requantizing": "fixed-point requantisation by floats, where proved equal",
    "narrow-sums": "16-bit partial sums, where proved safe",
    "sharing": "beside a GPU, the CPU takes the layers that it is estimated to finish sooner",
    "tuning": "the answers that `edgekiln tune` has recorded",
}

_T = TypeVar("_T")


@dataclass(frozen=True)
class Choices:
    without: frozenset[str] = frozenset()
    answers: Mapping[str, str] = field(default_factory=dict)
    ram: int | None = None
    """The most bytes that a run may use for its inputs, outputs, arena and scratch memory."""
    is_frugal: bool = False
    """Whether kernels keep little in scratch memory: no partial sums, and few rows at a time."""
    precision: str = "fp32"
    asked: dict[str, list[str]] = field(default_factory=dict, compare=False, repr=False)
    """Each question that a compile has met, and its possible answers, the likeliest first."""
    subjects: dict[str, set[str]] = field(default_factory=dict, compare=False, repr=False)
    """The model's nodes whose speed each question decides, where that is known."""
    _nodes: list[Collection[str]] = field(default_factory=list, compare=False, repr=False)

    def __post_init__(self) -> None:
        if unknown := sorted(self.without - TECHNIQUES.keys()):
            known = ", ".join(TECHNIQUES)
            raise InputError(f"there is no technique {unknown[0]!r}; choose from {known}")

    def allows(self, technique: str) -> bool:
        assert technique in TECHNIQUES
        return technique not in self.without

    def frugal(self) -> Choices:
        """Without the methods that spend memory to save time on a CPU with caches."""
        return replace(self, without=self.without | {"winograd", "strassen"}, is_frugal=True)

    def afresh(self, answers: Mapping[str, str]) -> Choices:
        """The same limits with other answers, for a compile that has yet to ask anything."""
        return Choices(self.without, answers, self.ram, self.is_frugal, self.precision)

    @contextmanager
    def about(self, nodes: Collection[str]) -> Iterator[None]:
        """Say which of the model's nodes the questions in the block concern.

        Tuning tries answers about different nodes in one build. The rest need a build each.
        """
        self._nodes.append(nodes)
        try:
            yield
        finally:
            self._nodes.pop()

    def pick(self, question: str, candidates: Sequence[_T]) -> _T:
        """The first candidate, unless tuning chose another. All must give right results.

        A question describes a layer by its sizes, never its name, so that answers carry over to
        other models. An answer is a candidate's `str`.
        """
        named = {str(candidate): candidate for candidate in reversed(candidates)}
        known = self.asked.get(question, [])
        self.asked[question] = list(dict.fromkeys([*known, *map(str, candidates)]))
        self.subjects.setdefault(question, set()).update(*self._nodes)
        return named.get(self.answers.get(question, ""), candidates[0])
