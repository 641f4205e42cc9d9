"""Divides a graph into turns of the CPU and of an NPU or a GPU, as few as possible."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from edgekiln.ir import Builder, Graph, Node, Value


class Turn(NamedTuple):
    """What one side does before the other can go on. Its values are those of the whole graph."""

    is_offloaded: bool
    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]


class Fallback(NamedTuple):
    """A node of the source model that the CPU runs, wholly or in part."""

    name: str
    reason: str
    macs: int


@dataclass(frozen=True)
class Partition:
    graph: Graph
    turns: tuple[Turn, ...]
    names: dict[Value, str]
    """Of the tensors that enter or leave a turn or the model. No two are alike."""
    fallbacks: tuple[Fallback, ...]

    def graph_of(self, turn: Turn) -> Graph:
        b = Builder()
        values = {x: b.input(self.names[x], x.type) for x in turn.inputs}
        constants = {
            x.producer: None for node in turn.nodes for x in node.inputs if _is_constant(x)
        }
        constants |= {x.producer: None for x in turn.outputs if _is_constant(x)}
        for node in (*filter(None, constants), *turn.nodes):
            results = b.copy(node, [values[x] for x in node.inputs])
            values.update(zip(node.results, results, strict=True))
        return b.finish({self.names[x]: values[x] for x in turn.outputs})


def divide(
    graph: Graph,
    offloaded: Collection[Node],
    fallbacks: Iterable[Fallback],
    *,
    renamings: Collection[Node] = (),
    last: Collection[Node] = (),
) -> Partition:
    """`renamings` are offloaded nodes that do no work. The CPU ends with those that are `last`."""
    turns = tuple(_turns(graph, offloaded, renamings, last))
    return Partition(graph, turns, _names(graph, turns), tuple(fallbacks))


def _is_constant(value: Value) -> bool:
    return value.constant is not None


def _turns(
    graph: Graph, offloaded: Collection[Node], renamings: Collection[Node], last: Collection[Node]
) -> Iterator[Turn]:
    """Each node goes as early as it can. The CPU has the even turns."""
    numbers: dict[Value, int] = {}
    nodes, users = [node for node in graph.nodes if node.inputs], graph.users()
    for node in nodes:
        number = max(numbers.get(x, 0) for x in node.inputs)
        numbers.update(dict.fromkeys(node.results, number + (number + (node in offloaded)) % 2))
    for node in reversed(nodes):  # The CPU's tensor is renamed when it is first read.
        if node in renamings and numbers.get(node.inputs[0]) != numbers[node.result]:
            readers = filter(None, users[node.result])
            numbers[node.result] = min(numbers[reader.results[0]] for reader in readers)
    latest = max(numbers.values(), default=0)
    numbers.update((x, latest + latest % 2) for node in last for x in node.results)
    by_turn: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        by_turn[numbers[node.results[0]]].append(node)
    if constants := tuple(dict.fromkeys(filter(_is_constant, graph.outputs.values()))):
        yield Turn(False, (), (), constants)
    for number, nodes in sorted(by_turn.items()):
        own, read = set(nodes), (x for node in nodes for x in node.inputs)
        inputs = dict.fromkeys(x for x in read if x.producer not in own and not _is_constant(x))
        outputs = (x for node in nodes for x in node.results if not own.issuperset(users[x]))
        yield Turn(bool(number % 2), tuple(nodes), tuple(inputs), tuple(outputs))


def _names(graph: Graph, turns: tuple[Turn, ...]) -> dict[Value, str]:
    names = {x: name for name, x in reversed(list(graph.outputs.items()))}
    names |= {x: x.name for x in graph.inputs}
    taken = {*names.values(), *graph.outputs}
    for x in (x for turn in turns for x in turn.outputs if x not in names):
        name = stem = x.name or "crossing"
        while name in taken:
            name = f"{stem} {len(taken)}"
            stem = name
        names[x] = name
        taken.add(name)
    return names
