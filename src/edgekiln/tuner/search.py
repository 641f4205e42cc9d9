"""The search: each build tries one new answer on every costly layer, and keeps those that win."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.tuner.builds import Build, Builder
from edgekiln.tuner.timing import Stopwatch, beats, race

_TURNS = 11
_MARGIN = 0.02  # Where its buffers happen to lie moves a layer's time by about this much.
_DOUBT = 0.04
_PROMISE_OF_THE_NEXT = 0.7  # Of an answer, against that of the one ranked before it.
_LEAST_PROMISE = 0.05  # Against the best. A small layer takes as long to compile as a large one.


class Search:
    def __init__(
        self, builder: Builder, watch: Stopwatch, start: Build, tried: Mapping[str, Sequence[str]]
    ) -> None:
        self._builder, self._measure = builder, partial(watch.layers, inputs=builder.inputs)
        self.best = start
        self.tried = {question: list(answers) for question, answers in tried.items()}
        self.wrong: dict[str, str] = {}
        """Answers that did not compile, or that changed the outputs."""
        self._suspects: list[dict[str, str]] = []
        self._seconds = race([start], self._measure, 3)[0].min(axis=0)

    def untried(self) -> dict[str, list[str]]:
        """For each question that has any, the likeliest first."""
        held, left = self.best.answers, {}
        for question, answers in self.best.choices.asked.items():
            known = held.get(question), *self.tried.get(question, ())
            left[question] = [answer for answer in answers[1:] if answer not in known]
        return {question: answers for question, answers in left.items() if answers}

    def step(self) -> None:
        trials = self._suspects.pop() if self._suspects else self._most_promising()
        build = self._builder.checked(self.best.answers | trials)
        if build is None and len(trials) > 1:
            pairs = list(trials.items())
            self._suspects += dict(pairs[::2]), dict(pairs[1::2])
            return
        for question, answer in trials.items():
            self.tried.setdefault(question, []).append(answer)
        if build is None:
            self.wrong |= trials
        else:
            self._keep_winners(trials, build)

    def _most_promising(self) -> dict[str, str]:
        """Answers whose questions have no layer in common, so that each has its own verdict."""
        untried, subjects = self.untried(), self.best.choices.subjects
        layers = {question: _layers_of(self.best, subjects[question]) for question in untried}

        def promise(question: str) -> float:
            seconds = self._seconds[layers[question]].sum() or self._seconds.mean()
            return float(seconds * _PROMISE_OF_THE_NEXT ** len(self.tried.get(question, ())))

        ranked = sorted(untried, key=promise, reverse=True)
        trials: dict[str, str] = {}
        taken: set[int] = set()
        for question in ranked:
            affected = layers[question] or range(len(self.best.layers))
            if promise(question) >= _LEAST_PROMISE * promise(ranked[0]) and taken.isdisjoint(
                affected
            ):
                trials[question] = untried[question][0]
                taken.update(affected)
        return trials

    def _keep_winners(self, trials: dict[str, str], build: Build) -> None:
        old, new = race([self.best, build], self._measure, _TURNS)

        def wins(question: str) -> bool:
            before, after = same_work(self.best, build, self.best.choices.subjects[question])
            return beats(_sums(new, after), _sums(old, before), _MARGIN, _DOUBT)

        winners = {question: answer for question, answer in trials.items() if wins(question)}
        self._seconds = old.min(axis=0)
        if not winners:
            return
        better = build if winners == trials else self._builder.checked(self.best.answers | winners)
        if better is not None:
            self.best, self._seconds = better, race([better], self._measure, 2)[0].min(axis=0)


def _sums(turns: Array, layers: list[int]) -> Array:
    return np.asarray(turns[:, layers].sum(axis=1))


def _layers_of(build: Build, nodes: set[str]) -> list[int]:
    """Those wholly within `nodes`. A neighbour may share one, if it does a part of its work."""
    return [n for n, layer in enumerate(build.layers) if layer.nodes and set(layer.nodes) <= nodes]


def same_work(one: Build, other: Build, nodes: set[str]) -> tuple[list[int], list[int]]:
    """The layers of each build that compute `nodes`, and whatever only one has fused with them.

    Without `nodes`, they are the layers that the builds do not share, or else all.
    """
    ours, theirs = ({(x.nodes, x.kernel) for x in build.layers} for build in (one, other))
    nodes = nodes or {node for changed, _ in ours ^ theirs for node in changed}
    regrouped = {group for group, _ in ours} ^ {group for group, _ in theirs}
    while joined := [group for group in regrouped if not nodes.isdisjoint(group)]:
        nodes, regrouped = nodes.union(*joined), regrouped.difference(joined)
    first, second = _layers_of(one, nodes), _layers_of(other, nodes)
    if first and second:
        return first, second
    return list(range(len(one.layers))), list(range(len(other.layers)))
