"""Which of a graph's nodes matter, and an order in which to convert them."""

from collections.abc import Collection, Iterator, Sequence

from onnx import GraphProto, NodeProto

from edgekiln.errors import ModelError


def label(node: NodeProto) -> str:
    """What messages and profiles call a node."""
    return str(node.name) or f"{node.op_type} {next(filter(None, node.output), '')}".strip()


def live_nodes(graph: GraphProto, given: Collection[str]) -> list[NodeProto]:
    """The nodes that the outputs depend on, each after its operands and otherwise in file order.

    `given` names the inputs and initializers.
    """
    nodes = list(graph.node)
    producers = _producers(nodes, given)

    def producer(name: str, reader: str) -> Iterator[int]:
        if name in producers:
            yield producers[name]
        elif name not in given:
            raise ModelError(f"{reader} needs the tensor {name!r}, which nothing defines")

    needs: dict[int, list[int]] = {}
    pending = [i for output in graph.output for i in producer(output.name, "the model's output")]
    while pending:
        if (index := pending.pop()) not in needs:
            node = nodes[index]
            names = [*filter(None, node.input), *filter(producers.__contains__, _captures(node))]
            reader = f"node {label(node)!r}"
            needs[index] = [i for name in names for i in producer(name, reader)]
            pending += needs[index]
    return [nodes[index] for index in _sorted(needs, nodes)]


def _producers(nodes: Sequence[NodeProto], given: Collection[str]) -> dict[str, int]:
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise ModelError(f"node {label(node)!r} defines the tensor {name!r} a second time")
            producers[name] = index
    return producers


def _captures(node: NodeProto) -> Iterator[str]:
    """The names that a node's nested graphs read, which may be those of the enclosing graph."""
    pending = [node]
    while pending:
        for attribute in pending.pop().attribute:
            if attribute.type == attribute.GRAPH:
                yield from (output.name for output in attribute.g.output)
                yield from (name for inner in attribute.g.node for name in inner.input)
                pending += attribute.g.node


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
