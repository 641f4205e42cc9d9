"""Which tensors become bytes, and which of them share a scale.

Bytes are for what passes between layers. Whatever comes after the last layers stays float, so the
boxes and scores that a detector joins into one output are never quantised at all.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from edgekiln.dtypes import DType
from edgekiln.ir import Graph, Node, Value
from edgekiln.ops import Concat, Conv, Pad, Pointwise, Pool, Reindex, Split
from edgekiln.quantizer.layers import Layer


@dataclass(frozen=True, eq=False)
class Group:
    """Tensors that are rearrangements of each other's elements, and so have one scale."""

    sources: tuple[Value, ...]
    """Where floats are rounded to bytes."""
    moves: tuple[Node, ...]
    """The nodes that pass the bytes on, in order."""
    readers: tuple[Layer, ...]

    @property
    def values(self) -> tuple[Value, ...]:
        return (*self.sources, *(result for node in self.moves for result in node.results))


@dataclass(frozen=True)
class Placement:
    groups: list[Group]
    owners: dict[Value, set[Layer]]
    """A tensor is bytes as long as any of these layers is int8."""
    inner: set[Node]
    """The nodes that lead to some convolution, and so read bytes wherever there are any."""

    def bytes_for(self, layers: Collection[Layer]) -> set[Value]:
        return {value for value, owners in self.owners.items() if not owners.isdisjoint(layers)}


def place(graph: Graph, layers: Sequence[Layer]) -> Placement:
    owners: dict[Value, set[Layer]] = defaultdict(set)
    for layer in layers:
        owners[layer.input].add(layer)
    inner = _leading_to(graph, [layer for layer in layers if isinstance(layer.node.op, Conv)])
    for value, layer in _stored_maps(graph, layers, inner, set(owners)).items():
        owners[value].add(layer)
    moves = []
    for node in reversed(graph.nodes):
        wanting = set[Layer]().union(*(owners.get(result, ()) for result in node.results))
        if wanting and _moves(node):
            moves.append(node)
            for value in (*node.inputs, *node.results):
                owners[value] |= wanting
    return Placement(_groups(graph, owners, moves[::-1], layers), dict(owners), inner)


def _moves(node: Node) -> bool:
    """Whether it commutes with quantising."""
    match node.op:
        case Reindex() | Concat() | Split() | Pool(kind="max") | Pad(value=0):
            return True
    return False


def _leading_to(graph: Graph, layers: Sequence[Layer]) -> set[Node]:
    found = {layer.node for layer in layers}
    for node in reversed(graph.nodes):
        if node in found:
            found.update(x.producer for x in node.inputs if x.producer)
    return found


def _stored_maps(
    graph: Graph, layers: Sequence[Layer], inner: set[Node], wanted: set[Value]
) -> dict[Value, Layer]:
    """The results of convolutions that no layer reads, but that wait in memory all the same."""
    order = {layer: i for i, layer in enumerate(layers)}
    kernel = {layer.node.result: layer for layer in layers if isinstance(layer.node.op, Conv)}
    stored = {}
    for node in graph.nodes:
        maps = [x for x in node.inputs if x in kernel and x not in wanted]
        home = None
        if isinstance(node.op, Pointwise) and node.result.dtype == DType.f32:
            fitting = (kernel[x] for x in maps if x.shape == node.result.shape and x not in stored)
            if home := max(fitting, key=order.__getitem__, default=None):
                kernel[node.result] = home
        elif isinstance(node.op, Pointwise) or _moves(node):
            continue
        for x in maps if node in inner else ():
            is_map = x.shape[2:] != (1, 1)
            if is_map and kernel[x] is not home:
                stored[x] = kernel[x]
    return stored


def _groups(
    graph: Graph, values: Collection[Value], moves: Sequence[Node], layers: Sequence[Layer]
) -> list[Group]:
    joined = {value: {value} for value in values}
    for node in moves:
        union = set[Value]().union(*(joined[x] for x in (*node.inputs, *node.results)))
        joined.update(dict.fromkeys(union, union))
    moved = {result for node in moves for result in node.results}
    sources: dict[int, list[Value]] = defaultdict(list)
    for value in (*graph.inputs, *(result for node in graph.nodes for result in node.results)):
        if value in joined and value not in moved:
            sources[id(joined[value])].append(value)
    return [
        Group(
            tuple(found),
            tuple(node for node in moves if node.inputs[0] in joined[found[0]]),
            tuple(layer for layer in layers if layer.input in joined[found[0]]),
        )
        for found in sources.values()
    ]
