"""Finding the fewest layers to keep in float for a budget to be met."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.errors import InputError
from edgekiln.ir import Graph, TensorType, Value
from edgekiln.ops import Concat, Reindex, Reshape, Select, Slice
from edgekiln.quantizer.emitting import Emitter, Plan
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.noise import Noise
from edgekiln.quantizer.running import Host
from edgekiln.quantizer.samples import Spool
from edgekiln.quantizer.settings import Budget, Run

_RANKING_SAMPLES = 8
_SECOND_CHANCES = 8
_SWITCHES = "edgekiln.switches"
_PART = "edgekiln.part"


def layers_to_keep(
    plan: Plan, candidates: Collection[Layer], budget: Budget, host: Host, spool: Spool
) -> list[Layer]:
    """The most sensitive first. What is left in int8 has met the budget as compiled code."""
    judge = _Judge(budget, host.runner(plan.graph), spool)

    def is_enough(kept: Collection[Layer]) -> bool:
        int8 = [layer for layer in candidates if layer not in kept]
        return not int8 or judge.accepts(host.runner(plan.emit(int8)))

    if is_enough([]):
        return []
    simulation = _Simulation(plan, candidates, host, by_parts=budget.score is not None)

    def seems_enough(kept: Collection[Layer]) -> bool:
        return judge.accepts(simulation.with_int8(set(candidates) - set(kept)))

    ranked = simulation.by_sensitivity(spool)
    count = bisect_left(range(len(ranked)), True, 1, key=lambda n: seems_enough(ranked[:n]))
    kept = ranked[:count]
    for layer in reversed(kept[:-1][-_SECOND_CHANCES:]):
        if seems_enough(fewer := [other for other in kept if other is not layer]):
            kept = fewer
    more = 1
    while not is_enough(kept):  # The simulation may round a last bit differently.
        kept += [layer for layer in ranked if layer not in kept][:more]
        more *= 2
    return kept


@dataclass(frozen=True)
class _Judge:
    budget: Budget
    exact: Run
    spool: Spool

    def accepts(self, run: Run) -> bool:
        if (most := self.budget.error) is not None:
            noises = defaultdict[str, Noise](Noise)
            for sample in self.spool.during("Checking the budget"):
                got = run(sample)
                for name, expected in self.exact(sample).items():
                    noises[name].add(got[name], expected)
            if any(noise.relative > most for noise in noises.values()):
                return False
        return self.budget.score is None or self.budget.score(run) >= self._least_score

    @cached_property
    def _least_score(self) -> float:
        assert self.budget.score and self.budget.loss is not None
        if not math.isfinite(score := self.budget.score(self.exact)):
            raise InputError(f"the float model's score is {score}")
        return score - self.budget.loss


class _Simulation(Emitter):
    """The model in both precisions, with a switch for each layer. So it is compiled only once."""

    def __init__(
        self, plan: Plan, layers: Collection[Layer], host: Host, *, by_parts: bool
    ) -> None:
        super().__init__(plan, layers)
        self._layers = layers
        self._owners: dict[Layer | Value, set[Layer]] = {layer: {layer} for layer in layers}
        self._owners.update(plan.placement.owners.items())
        self._positions = {subject: i for i, subject in enumerate(self._owners)}
        self._switches = self.b.input(_SWITCHES, TensorType(DType.bool, (len(self._owners),)))
        graph = self.emit()
        # A score may hang on a part, such as confidences, that is small in the whole.
        parts = [y for x in graph.outputs.values() for y in _parts(x)] if by_parts else []
        outputs = {**graph.outputs, **{f"{_PART}{i}": x for i, x in enumerate(parts)}}
        self._run = host.runner(Graph(graph.inputs, graph.nodes, outputs))

    def choose(self, subject: Layer | Value, quantized: Value, exact: Value) -> Value:
        switch = self.b.apply(Slice(0, self._positions[subject], 1), self._switches)
        switch = self.b.apply(Reshape((1,) * exact.type.rank), switch)
        return self.b.apply(Select(), switch, quantized, exact)

    def with_int8(self, layers: Collection[Layer]) -> Run:
        run = self._with_parts(layers)
        return lambda sample: {k: x for k, x in run(sample).items() if k in self.plan.graph.outputs}

    def by_sensitivity(self, spool: Spool) -> list[Layer]:
        """By the error in the outputs when each layer alone is int8, greatest first."""
        noises = {layer: defaultdict[str, Noise](Noise) for layer in self._layers}
        for sample in spool.thinned(_RANKING_SAMPLES).during("Ranking layers"):
            exact = self._with_parts([])(sample)
            for layer, found in noises.items():
                for name, got in self._with_parts([layer])(sample).items():
                    found[name].add(got, exact[name])
        return sorted(noises, key=lambda x: -math.hypot(*(y.relative for y in noises[x].values())))

    def _with_parts(self, layers: Collection[Layer]) -> Run:
        switches = np.array([not owners.isdisjoint(layers) for owners in self._owners.values()])
        return lambda sample: self._run({**sample, _SWITCHES: switches})


def _parts(x: Value) -> Iterator[Value]:
    """The tensors that an output is put together from."""
    if isinstance(x.op, Concat | Reindex):
        for operand in dict.fromkeys(x.operands):
            yield from _parts(operand)
    else:
        yield x
