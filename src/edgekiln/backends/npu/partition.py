"""Shares a graph out between an NPU and the CPU, in as few turns as possible."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from edgekiln.backends.npu.layers import Layer
from edgekiln.backends.npu.offloading import Alias, Offloaded, offload
from edgekiln.ir import Builder, Graph, Node, Value
from edgekiln.ops import Recode, Reindex, Split
from edgekiln.symbolic import upper
from edgekiln.targets.npu import Npu


class Turn(NamedTuple):
    """What one side does before the other can go on. Its values are those of the whole graph."""

    on_npu: bool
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

    def cpu_graph(self, turn: Turn) -> Graph:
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


def partition(
    graph: Graph, npu: Npu, barred: Mapping[str, str], *, keeps_operators: bool = False
) -> Partition:
    """`barred` names nodes of the source model that stay on the CPU, each with the reason.

    With `keeps_operators`, no node of the source model is divided between the two sides.
    """
    barred = dict(barred)
    found = offload(graph, npu, barred)
    while keeps_operators and (divided := _divided(found)).keys() - barred:
        barred |= divided
        found = offload(graph, npu, barred)
    turns = tuple(_turns(found.graph))
    fallbacks = (x._replace(reason=barred.get(x.name, x.reason)) for x in _fallbacks(found))
    return Partition(found.graph, turns, _names(found.graph, turns), tuple(fallbacks))


def _is_constant(value: Value) -> bool:
    return value.constant is not None


def _on_npu(node: Node) -> bool:
    return isinstance(node.op, Layer | Alias)


def _divided(found: Offloaded) -> dict[str, str]:
    layers = (node for node in found.graph.nodes if isinstance(node.op, Layer))
    offloaded = {name for node in layers for name in node.origins}
    return {x.name: x.reason for x in _fallbacks(found, has_moves=False) if x.name in offloaded}


def _fallbacks(found: Offloaded, *, has_moves: bool = True) -> Iterator[Fallback]:
    by_name = defaultdict(list)
    for node in found.graph.nodes:
        is_move = isinstance(node.op, Reindex | Split | Recode)
        if node.inputs and not _on_npu(node) and node not in found.conversions:
            for name in (node.origins or ("",)) if has_moves or not is_move else ():
                by_name[name].append(node)
    for name, nodes in by_name.items():
        near_misses = (found.reasons[node] for node in nodes if node in found.reasons)
        macs = sum(upper(node.macs) for node in nodes if node.origins[:1] == (name,))
        yield Fallback(name, next(near_misses, "") or _plain_reason(nodes), macs)


def _plain_reason(nodes: list[Node]) -> str:
    values = [x for node in nodes for x in (*node.inputs, *node.results) if not _is_constant(x)]
    if not all(x.type.is_static for x in values):
        return "its shape is not fixed"
    if any(x.dtype.is_float for x in values):
        return "it works on floats"
    if all(isinstance(node.op, Reindex | Split | Recode) for node in nodes):
        return "it rearranges data for or from the CPU, or in a way that the NPU cannot"
    return "no layer of the NPU has its arithmetic"


def _turns(graph: Graph) -> Iterator[Turn]:
    """Each node goes as early as it can. The CPU has the even turns."""
    numbers: dict[Value, int] = {}
    nodes, users = [node for node in graph.nodes if node.inputs], graph.users()
    for node in nodes:
        number = max(numbers.get(x, 0) for x in node.inputs)
        numbers.update(dict.fromkeys(node.results, number + (number + _on_npu(node)) % 2))
    for node in reversed(nodes):  # The CPU's tensor is renamed when it is first read.
        if isinstance(node.op, Alias) and numbers.get(node.inputs[0]) != numbers[node.result]:
            readers = filter(None, users[node.result])
            numbers[node.result] = min(numbers[reader.results[0]] for reader in readers)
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
