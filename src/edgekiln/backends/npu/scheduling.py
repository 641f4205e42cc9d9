"""Searches for the best program: each policy gives one, and the cycle model judges them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import Any, NamedTuple

from edgekiln.backends.npu import placing
from edgekiln.backends.npu.emitting import Emitter
from edgekiln.backends.npu.homes import Homes, size_of
from edgekiln.backends.npu.layers import Layer
from edgekiln.backends.npu.machines import Machine
from edgekiln.backends.npu.program import Grouping, Program
from edgekiln.backends.npu.stripes import layer_of
from edgekiln.backends.npu.timing import Estimate, estimate, timeline
from edgekiln.backends.npu.ways import Objective, Policy, Way, Ways
from edgekiln.backends.partition import Partition, Turn
from edgekiln.errors import InputError
from edgekiln.ir import Graph, Node
from edgekiln.schedule.strips import Group, long_groups
from edgekiln.wording import byte_size

_MOST_STAGES = 8  # Where maps can go off chip, longer groups gain little.
_MOST_STAGES_TO_FIT = 24
_ROUNDS = 5
_MARGIN = 1 / 64


class Schedule(NamedTuple):
    program: Program
    estimate: Estimate


def schedule(
    partition: Partition, machine: Machine, objective: Objective = "cycles", *, fuses: bool = True
) -> Schedule:
    """If it never `fuses`, each layer starts and ends off chip, and waits for the one before."""
    search, size = _Search(partition, machine, objective, fuses), machine.npu.sram_bytes
    if objective != "sram" and (found := search.within(size)):
        return found
    least, nodes = search.least()
    limit = least
    while not (found := search.within(min(limit, size))):
        if limit >= size:
            names = ", ".join(repr(node.origins[0]) for node in nodes if node.origins)
            raise InputError(
                f"the model does not fit in {byte_size(size)} of {machine.npu.name}'s SRAM; "
                f"{names} and the maps beside need about {byte_size(least)}"
            )
        limit += max(16, int(limit * _MARGIN), limit - least)
    return found


def oversized(partition: Partition, machine: Machine) -> list[Node]:
    """The layers that fit the SRAM neither alone nor in a group, even in the thinnest stripes."""
    size, policy = machine.npu.sram_bytes, Policy(0, 0, 0)
    ways = Ways(machine, Homes(partition, machine.npu, 0, False), policy, "sram")
    layers = (node for node in partition.graph.nodes if isinstance(node.op, Layer))
    if not (large := {node for node in layers if ways.alone(node) > size}):
        return []
    groups = _Search(partition, machine, "sram", fuses=True).thinnest()
    return [node for group in groups if group.cost > size for node in group.nodes if node in large]


def build(
    partition: Partition, machine: Machine, policy: Policy, chosen: Sequence[Way], limit: int
) -> Program:
    """The program for groups that are given, each after those that it reads."""
    homes = Homes(partition, machine.npu, policy.most_resident, policy.stages_inputs)
    emitter = Emitter(machine, homes, Ways(machine, homes, policy, "cycles"))
    for turn in partition.turns:
        own = set(turn.nodes)
        for way in (way for way in chosen if way.stripes.nodes[-1] in own):
            emitter.add_group(way, is_fenced=not policy.fuses and not machine.npu.is_ethos)
        if not turn.is_offloaded:
            emitter.add_host(turn)
    graph, ports = partition.graph, {x: emitter.port(x) for x in homes.ports}
    ends = ([ports[x] for x in xs if x in ports] for xs in (graph.inputs, graph.outputs.values()))
    instructions, sram_bytes, arena_bytes = placing.place(
        emitter.steps, next(ends), next(ends), machine, limit
    )
    return Program(
        npu=machine.npu,
        partition=partition,
        instructions=instructions,
        waits=placing.waits(instructions, sram_bytes),
        ports=ports,
        constants=bytes(emitter.constants),
        arena_bytes=arena_bytes,
        sram_bytes=sram_bytes,
        groups=tuple(Grouping(tuple(way.stripes.nodes), _manner(way)) for way in chosen),
    )


def _manner(way: Way) -> str:
    stripes = way.stripes
    words = ["whole" if stripes.count == 1 else f"{stripes.count} stripes of {stripes.rows} rows"]
    if stripes.count > 1 and any(stage.halo.kept for stage in stripes.stages):
        words.append("halos recomputed" if stripes.mode == "afresh" else "rolling buffers")
    pairs = zip(stripes.nodes, way.feeds, strict=True)
    if any(feed.channels < layer_of(node).shape.depth for node, feed in pairs):
        words.append("weights split")
    return ", ".join(words)


class _Search:
    def __init__(self, partition: Partition, machine: Machine, objective: Objective, fuses: bool):
        self._partition, self._machine = partition, machine
        self._objective: Objective = "traffic" if objective == "traffic" else "cycles"
        self._fuses = fuses
        self._turns = [turn for turn in partition.turns if turn.is_offloaded]

    def thinnest(self) -> list[Group]:
        """The groups that need the least SRAM, which is their cost."""
        return self._groups(Policy(0, 0, 0, fuses=self._fuses), "sram", max)[0]

    def least(self) -> tuple[int, Sequence[Node]]:
        """The SRAM that the neediest group can be brought down to, and that group."""
        worst = max(self.thinnest(), key=lambda group: group.cost, default=Group((), 0))
        return int(worst.cost), worst.nodes

    def within(self, limit: int) -> Schedule | None:
        """Changes one thing at a time, in the best policy so far or the best two."""
        npu, tried = self._machine.npu, dict[Policy, Schedule | None]()
        policy = Policy(limit, 0, max(limit // 8, 1), fuses=self._fuses, guide=self._objective)
        sizes = {size_of(node.result) for turn in self._turns for node in turn.nodes}
        residents = _spread(sorted(size for size in sizes if size <= limit))
        knobs: list[tuple[str, Sequence[Any], int]] = [
            ("most_resident", [0, *residents] if self._fuses and npu.has_arena else [0], 1),
            ("stages_inputs", [True] if npu.reads_offchip and npu.has_arena else [], 1),
            ("direct_within", [0, 1.02, 1.5, inf] if npu.reads_offchip else [], 1),
            ("guide", ["cycles", "traffic"], 2),
            ("slice_bytes", [limit // share for share in (2, 4, 16, 64) if limit >= share], 1),
        ]
        ranked = [policy]
        for name, values, contenders in knobs:
            for each in (replace(x, **{name: y}) for x in ranked[:contenders] for y in values):
                tried[each] = tried[each] if each in tried else self._fitted(each, limit)
            ranked = sorted(tried, key=lambda each: self._score(tried[each]))
        return tried[ranked[0]]

    def _score(self, found: Schedule | None) -> tuple[float, ...]:
        if found is None:
            return (inf,)
        total = found.estimate.total
        first = total.offchip_bytes if self._objective == "traffic" else total.cycles
        return first, total.cycles, total.offchip_bytes, found.program.sram_bytes

    def _fitted(self, policy: Policy, limit: int) -> Schedule | None:
        """The groups' sums leave out gaps and the order of branches, so aim lower by each miss."""
        for attempt in range(_ROUNDS):
            groups, ways = self._groups(policy, policy.guide, operator.add)
            if not all(isfinite(group.cost) for group in groups):
                return None
            chosen = [ways.best[tuple(group.nodes)] for group in groups]
            program = build(self._partition, self._machine, policy, chosen, limit)
            if (excess := program.sram_bytes - limit) <= 0:
                return Schedule(program, estimate(program, timeline(program, self._machine)))
            policy = replace(policy, sram_bytes=policy.sram_bytes - (excess << attempt))
        return None

    def _groups(
        self, policy: Policy, objective: Objective, combine: Callable[[float, float], float]
    ) -> tuple[list[Group], Ways]:
        npu = self._machine.npu
        homes = Homes(self._partition, npu, policy.most_resident, policy.stages_inputs)
        ways = Ways(self._machine, homes, policy, objective)
        most = (_MOST_STAGES if npu.has_arena else _MOST_STAGES_TO_FIT) if policy.fuses else 1
        return [x for turn in self._turns for x in _in_order(turn, ways, most, combine)], ways


def _in_order(
    turn: Turn, ways: Ways, most: int, combine: Callable[[float, float], float]
) -> Iterator[Group]:
    """Each group runs where its last layer stood."""
    graph = Graph(turn.inputs, turn.nodes, {str(n): x for n, x in enumerate(turn.outputs)})
    by_last = {group.nodes[-1]: group for group in long_groups(graph, ways, combine, most)}
    for node in turn.nodes:
        if node in by_last:
            yield by_last[node]
        elif isinstance(node.op, Layer) and not node.op.works_by_rows:
            yield Group([node], ways.alone(node))


def _spread(sizes: Sequence[int], most: int = 5) -> list[int]:
    """The largest, and a few that are each at most half of the one before."""
    kept = [*sizes[-1:]]
    for size in reversed(sizes):
        kept += [size] * (2 * size <= kept[-1])
    return kept[:most]
