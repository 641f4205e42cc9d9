"""Which of a graph's nodes matter, and an order in which to convert them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from edgekiln.errors import ModelError


def label(node: NodeProto) -> str:
    """What messages and profiles call a node."""
    return str(node.name) or f"{node.op_type} {next(filter(None, node.output), '')}".strip()


def live_nodes(
    listed: Iterable[NodeProto],
    outputs: Iterable[str],
    given: Collection[str],
    *,
    is_nested: bool = False,
) -> list[NodeProto]:
    """The nodes that the outputs depend on, each after its operands and otherwise in file order.

    `given` names the inputs and initializers. A nested graph may also read what it never defines.
    """
    nodes = list(listed)
    producers = _producers(nodes, given)

    def producer(name: str, reader: str) -> Iterator[int]:
        if name in producers:
            yield producers[name]
        elif name not in given and not is_nested:
            raise ModelError(f"{reader} needs the tensor {name!r}, which nothing defines")

    needs: dict[int, list[int]] = {}
    pending = [i for output in outputs for i in producer(output, "the model's output")]
    while pending:
        if (index := pending.pop()) not in needs:
            node = nodes[index]
            names = [*filter(None, node.input), *filter(producers.__contains__, _captures(node))]
            reader = f"node {label(node)!r}"
            needs[index] = [i for name in names for i in producer(name, reader)]
            pending += needs[index]
    return [nodes[index] for index in _sorted(needs, nodes)]


def reads(node: NodeProto) -> list[str]:
    return [*filter(None, node.input), *_captures(node)]


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH]


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their graphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested_nodes(graph.node)


def _producers(nodes: Sequence[NodeProto], given: Collection[str]) -> dict[str, int]:
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise ModelError(f"node {label(node)!r} defines the tensor {name!r} a second time")
            producers[name] = index
    return producers


def _captures(node: NodeProto) -> Iterator[str]:
    """The names that a node's graphs read from outside. The parser bounds the recursion."""
    for graph in subgraphs(node):
        own = {x.name for x in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [*(x.name for x in graph.output), *(x for inner in graph.node for x in reads(inner))]
        yield from (name for name in read if name not in own)


def _sorted(needs: dict[int, list[int]], nodes: Sequence[NodeProto]) -> Iterator[int]:
    """A depth-first search, on a stack of its own because models are deeper than Python's."""
    entered: set[int] = set()
    done: set[int] = set()
    stack = [(index, False) for index in sorted(needs, reverse=True)]
    while stack:
        index, is_ready = stack.pop()
        if is_ready:
            done.add(index)
            yield index
        elif index not in entered:
            entered.add(index)
            stack += [(index, True), *((need, False) for need in needs[index])]
        elif index not in done:
            raise ModelError(f"the graph has a cycle through node {label(nodes[index])!r}")
