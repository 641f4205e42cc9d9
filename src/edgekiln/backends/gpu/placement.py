"""Which nodes the GPU takes: all that it can, unless the CPU is sooner done, transfers included."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from edgekiln import ops
from edgekiln.backends.partition import Fallback, Partition, divide
from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.ir import Graph, Node, Value
from edgekiln.symbolic import typical, upper
from edgekiln.targets import Gpu, Target

_FUSED = ops.Map | ops.Cast | ops.Select | ops.Checked
_VIEWS = ops.Reindex | ops.Concat | ops.Split
_KERNELS = (ops.Conv | ops.MatMul | ops.Pool | ops.Reduce | ops.Softmax) | (
    ops.Gather | ops.Resample | ops.Accumulate | ops.Pad
)
_CHEAPER = "the CPU is estimated to be done sooner, with the transfers"


class Speeds(NamedTuple):
    """Estimates. Only their ratios matter, and tuning can overrule what they lead to."""

    macs: float
    """In a second, as are the `bytes`."""
    bytes: float
    kernel_seconds: float

    def seconds(self, node: Node) -> float:
        if isinstance(node.op, _VIEWS):
            return 0
        if isinstance(node.op, _FUSED):  # Mostly an epilogue, whose work is in registers.
            return typical(node.result.type.size) / self.macs
        moved = node.results if isinstance(node.op, ops.Gather) else (*node.inputs, *node.results)
        return self.kernel_seconds + typical(node.macs) / self.macs + _bytes(moved) / self.bytes


class Costs(NamedTuple):
    cpu: Speeds
    gpu: Speeds
    turn_seconds: float
    """To hand over, and to wait for the other side to wake."""
    link_bytes: float
    """In a second."""

    @staticmethod
    def of(gpu: Gpu, cpu: Target, threads: int) -> "Costs":
        """Drivers count units in no one way. So whoever names a GPU is taken to have a good one."""
        cores = threads**0.75
        own = Speeds(cores * cpu.lanes(DType.f32) * 2.5e9, cores * 10e9, 1e-6)
        macs = max(gpu.units * gpu.lanes * 0.5e9, 4 * own.macs)
        fast = Speeds(macs, max(macs / 8, 2 * own.bytes), 3e-6)
        return Costs(own, fast, 20e-6, 5e9 if gpu.shares_memory else 8e9)


def share_out(graph: Graph, gpu: Gpu, costs: Costs, choices: Choices) -> Partition:
    """Of a simplified graph. Another machine's GPU takes all that it can, as does a stand-in."""
    nodes = [node for node in graph.nodes if node.inputs]
    first = next((i for i, node in enumerate(nodes) if node.op.defines_symbol), len(nodes))
    last = nodes[first:]
    reasons = {node: reason for node in nodes if (reason := _lack(node))}
    reasons = dict.fromkeys(last, "it may need a size that depends on the data") | reasons
    if any(_is_integer_product(node) for node in nodes):
        reasons = dict.fromkeys(nodes, "only the CPU has the exact arithmetic of a quantised model")
    if choices.allows("sharing") and gpu.is_here and not gpu.is_emulated:
        cheaper = [node for node in quickest_for_cpu(graph, reasons, costs) if node not in reasons]
        question = f"place of {len(cheaper)} of {len(nodes)} nodes, {typical(graph.macs)} MACs"
        if cheaper and choices.pick(question, ["CPU", "GPU"]) == "CPU":
            reasons |= dict.fromkeys(cheaper, _CHEAPER)
    return divide(graph, set(nodes) - reasons.keys(), _fallbacks(reasons), last=last)


def _is_integer_product(node: Node) -> bool:
    return isinstance(node.op, ops.Conv | ops.MatMul) and node.inputs[0].dtype.is_integer


def _lack(node: Node) -> str | None:
    if any(x.dtype == DType.f64 for x in (*node.inputs, *node.results)):
        return "it works on f64, which few GPUs have"
    if isinstance(node.op, ops.Control):
        return "it is a branch or a loop"
    if not isinstance(node.op, _FUSED | _VIEWS | _KERNELS):
        return f"the GPU has no kernel for {node.op.mnemonic.replace('_', ' ')}"
    return None


def quickest_for_cpu(graph: Graph, barred: Collection[Node], costs: Costs) -> list[Node]:
    """The CPU's nodes on the quickest way through the graph, which starts and ends there.

    Nodes keep their order, and a change of side is taken to move all that is live.
    """
    nodes = [node for node in graph.nodes if node.inputs]
    crossings = (costs.turn_seconds + size / costs.link_bytes for size in _live_bytes(graph, nodes))
    on_cpu, on_gpu, came_from_gpu = 0.0, math.inf, []
    for node, crossing in zip(nodes, crossings, strict=False):
        came_from_gpu.append((on_gpu + crossing < on_cpu, on_gpu <= on_cpu + crossing))
        on_cpu, on_gpu = min(on_cpu, on_gpu + crossing), min(on_gpu, on_cpu + crossing)
        on_cpu += costs.cpu.seconds(node)
        on_gpu += math.inf if node in barred else costs.gpu.seconds(node)
    is_on_gpu, found = on_gpu + next(crossings) < on_cpu, []
    for node, ways in zip(reversed(nodes), reversed(came_from_gpu), strict=True):
        found += [] if is_on_gpu else [node]
        is_on_gpu = ways[is_on_gpu]
    return found


def _live_bytes(graph: Graph, nodes: Sequence[Node]) -> Iterator[int]:
    """Before each node, and at the end."""
    live = {x for x in graph.outputs.values() if x.constant is None}
    sizes = [_bytes(live)]
    for node in reversed(nodes):
        born = live.intersection(node.results)
        new = {x for x in node.inputs if x.constant is None} - live
        live = (live - born) | new
        sizes.append(sizes[-1] - _bytes(born) + _bytes(new))
    return reversed(sizes)


def _bytes(values: Collection[Value]) -> int:
    return sum(typical(x.type.size) * x.dtype.size for x in values)


def _fallbacks(reasons: Mapping[Node, str]) -> Iterator[Fallback]:
    by_name = defaultdict(list)
    for node in reasons:
        for name in node.origins or ("",):
            by_name[name].append(node)
    for name, nodes in by_name.items():
        reason = next((reasons[node] for node in nodes if _lack(node)), reasons[nodes[0]])
        yield Fallback(name, reason, sum(upper(node.macs) for node in nodes))
