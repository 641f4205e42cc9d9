"""Gathers nodes into kernels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from edgekiln.ir import Builder, Constant, Graph, Node, Op, Shape, Value
from edgekiln.ops import Concat, Control, Fused, Pointwise, Reduce, Reindex, Sequential, Trim

_NO_KERNEL = Constant | Reindex | Concat | Trim | Control
_MOST_NODES = 64  # Keeps each kernel, and so the time that LLVM takes over it, bounded.


@dataclass(eq=False)
class _Group:
    nodes: list[Node] = field(default_factory=list)
    """Last first."""
    anchor: Node | None = None
    feeding_anchor: set[Node] = field(default_factory=set)
    """The anchor, and the nodes that are computed on its way in."""

    def admits(self, node: Node, users: Sequence[Node], is_epilogue: bool) -> bool:
        """Whether `node`, all of whose users are in this group, can be computed in registers."""
        is_pointwise = isinstance(node.op, Pointwise)
        if len(self.nodes) >= _MOST_NODES or isinstance(node.op, Sequential):
            return False
        if is_epilogue and self.anchor and node.result.dtype.size < self.anchor.result.dtype.size:
            return False  # The end of another anchor's epilogue, and the cheapest place to store.
        if self.feeding_anchor.isdisjoint(users):
            return node.result.shape == self._shape and (is_pointwise or self.anchor is None)
        assert self.anchor is not None
        reads_once = isinstance(self.anchor.op, Reduce) and self.feeding_anchor.issuperset(users)
        widens = node.result.dtype.size > node.inputs[0].dtype.size
        is_free = is_pointwise and (widens or not is_epilogue)
        return reads_once and is_free and node.result.shape == self.anchor.inputs[0].shape

    def add(self, node: Node, users: Sequence[Node] = ()) -> None:
        self.nodes.append(node)
        if not isinstance(node.op, Pointwise):
            self.anchor = node
        if node is self.anchor or not self.feeding_anchor.isdisjoint(users):
            self.feeding_anchor.add(node)

    @property
    def _shape(self) -> Shape:
        return self.nodes[0].result.shape


def fuse(graph: Graph) -> Graph:
    """Wrap all computation in `Fused` nodes, leaving views, concatenations and control flow.

    Going backwards, a node joins the group that holds all of its users. So each group has one
    result, no value is computed twice, and no cycle can form.
    """
    users = graph.users()
    epilogues = _epilogues(graph, users)
    groups: dict[Node, _Group] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, _NO_KERNEL):
            continue
        readers = [user for user in users[node.result] if user]
        homes = {groups.get(user) if user else None for user in users[node.result]}
        group = homes.pop() if len(homes) == 1 else None
        if group and group.admits(node, readers, node in epilogues):
            group.add(node, readers)
        else:
            group = _Group()
            group.add(node)
        groups[node] = group
    return outline(graph, [(g.nodes[::-1], Fused) for g in dict.fromkeys(groups.values())])


def _epilogues(graph: Graph, users: Mapping[Value, list[Node | None]]) -> set[Node]:
    """The anchors, and the pointwise nodes that follow them with nothing stored on the way."""
    found: set[Node] = set()
    for node in graph.nodes:
        if isinstance(node.op, Pointwise):
            sources = (
                x for x in node.inputs if x.producer in found and x.shape == node.result.shape
            )
            if any(
                all(user and isinstance(user.op, Pointwise) for user in users[x]) for x in sources
            ):
                found.add(node)
        elif not isinstance(node.op, _NO_KERNEL | Sequential):
            found.add(node)
    return found


def outline(graph: Graph, groups: Iterable[tuple[Sequence[Node], Callable[[Graph], Op]]]) -> Graph:
    """Replace each group of nodes by one op that holds them, where the last of them stood."""
    by_last = {nodes[-1]: (nodes, wrap) for nodes, wrap in groups}
    grouped = {node for nodes, _ in by_last.values() for node in nodes}
    shared = {x for node in graph.nodes if node not in grouped for x in node.inputs}
    shared.update(graph.outputs.values())
    b = Builder()
    values = {value: b.input(value.name, value.type) for value in graph.inputs}
    for node in graph.nodes:
        if node in by_last:
            nodes, wrap = by_last[node]
            body, operands = extract(nodes)
            inputs, result = (
                [values[x] for x in operands],
                Value(node.result.type, node.result.name),
            )
            (values[node.result],) = b.append(wrap(body), inputs, [result], _origins(nodes))
        elif node not in grouped and (node.inputs or not shared.isdisjoint(node.results)):
            results = b.copy(node, [values[x] for x in node.inputs])
            values.update(zip(node.results, results, strict=True))
    return b.finish({name: values[value] for name, value in graph.outputs.items()})


def extract(nodes: Sequence[Node]) -> tuple[Graph, list[Value]]:
    """The nodes and their constants as a graph of their own, and the values that it takes."""
    b = Builder()
    inner: dict[Value, Value] = {}
    operands = []
    for node in nodes:
        for x in node.inputs:
            if x in inner:
                continue
            if x.producer and x.constant is not None:
                (inner[x],) = b.copy(x.producer, ())
            else:
                inner[x] = b.input(x.name, x.type)
                operands.append(x)
        (inner[node.result],) = b.copy(node, [inner[x] for x in node.inputs])
    result = inner[nodes[-1].result]
    return b.finish({result.name: result}), operands


def _origins(nodes: Sequence[Node]) -> tuple[str, ...]:
    """A kernel goes by the name of its anchor, so that comes first."""
    ranked = sorted(nodes, key=lambda node: isinstance(node.op, Pointwise))
    return tuple(dict.fromkeys(name for node in ranked for name in node.origins))
