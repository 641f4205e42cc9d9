"""Shares a graph out between an NPU and the CPU, and says why the CPU has what it has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from edgekiln.backends.npu.layers import Layer
from edgekiln.backends.npu.offloading import Alias, Offloaded, offload
from edgekiln.backends.partition import Fallback, Partition, divide
from edgekiln.ir import Graph, Node
from edgekiln.ops import Recode, Reindex, Split
from edgekiln.symbolic import upper
from edgekiln.targets.npu import Npu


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
    fallbacks = (x._replace(reason=barred.get(x.name, x.reason)) for x in _fallbacks(found))
    nodes = set(filter(_on_npu, found.graph.nodes))
    aliases = {node for node in nodes if isinstance(node.op, Alias)}
    return divide(found.graph, nodes, fallbacks, renamings=aliases)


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
    values = [x for node in nodes for x in (*node.inputs, *node.results) if x.constant is None]
    if not all(x.type.is_static for x in values):
        return "its shape is not fixed"
    if any(x.dtype.is_float for x in values):
        return "it works on floats"
    if all(isinstance(node.op, Reindex | Split | Recode) for node in nodes):
        return "it rearranges data for or from the CPU, or in a way that the NPU cannot"
    return "no layer of the NPU has its arithmetic"
