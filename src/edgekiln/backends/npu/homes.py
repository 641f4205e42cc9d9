"""Where whole maps live: in SRAM or off chip, alone or inside another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, cast

from edgekiln.backends.npu.layers import Layer
from edgekiln.backends.npu.offloading import Alias
from edgekiln.backends.npu.program import aligned
from edgekiln.backends.partition import Partition
from edgekiln.ir import Node, Value
from edgekiln.symbolic import upper
from edgekiln.targets.npu import Npu


class Home(NamedTuple):
    root: Value
    """The value whose bytes it is among."""
    whole: Value
    """The value that gives those bytes their shape."""
    first_channel: int = 0


def size_of(value: Value) -> int:
    return upper(value.type.size) * value.dtype.size


def row_size(value: Value) -> int:
    *_, width, depth = value.shape
    return cast(int, width * depth) * value.dtype.size


class Homes:
    """Maps of up to `most_resident` bytes stay in SRAM, unless the CPU sees them."""

    def __init__(
        self, partition: Partition, npu: Npu, most_resident: int, stages_inputs: bool = False
    ) -> None:
        self._npu, self._most_resident = npu, most_resident
        turns = [turn for turn in partition.turns if turn.is_offloaded]
        nodes = [node for turn in turns for node in turn.nodes]
        self._homes: dict[Value, Home] = {}
        for node in (node for node in nodes if isinstance(node.op, Alias)):
            self._homes[node.result] = Home(self[node.inputs[0]].root, node.result)
        self.ports = [x for turn in turns for x in (*turn.inputs, *turn.outputs)]
        self._shared = {self[x].root for x in self.ports}
        entering = (x for x in self._shared if not isinstance(x.op, Layer))
        self._staged = set(entering if stages_inputs else ())
        self.plain = self._shared | {home.root for home in self._homes.values()}
        for node in reversed(nodes):
            if isinstance(node.op, Layer) and node.op.kind == "concat":
                self._give_slots(node, node.op)
        self._positions, self._lives = _lives(partition, self)
        cuts = (cut for node in nodes for cut in self._cuts(node)) if npu.brick else ()
        self._ragged = {
            self[x].root for x, cut in cuts if (self[x].first_channel + cut) % npu.brick
        }

    def __getitem__(self, value: Value) -> Home:
        return self._homes.get(value) or Home(value, value)

    def is_far(self, value: Value) -> bool:
        root = self[value].root
        return self._npu.has_arena and (root in self._shared or size_of(root) > self._most_resident)

    def is_staged(self, value: Value) -> bool:
        """Whether DMA moves its rows between off-chip memory and a buffer, stripe by stripe."""
        must = not self._npu.reads_offchip
        return (must or self[value].root in self._staged) and self.is_far(value)

    def is_bricked(self, value: Value) -> bool:
        root = self[value].root
        return bool(self._npu.brick) and root not in self.plain and root not in self._ragged

    def is_in_place(self, concat: Node, position: int) -> bool:
        """Whether that operand's producer writes it straight into the result."""
        return self._homes.get(concat.inputs[position]) == self._slot(concat, position)

    def standing(self, nodes: Sequence[Node]) -> int:
        """The bytes of whole maps that are in SRAM while these run as one group."""
        inner = {node.result for node in nodes[:-1]}
        roots = {self[x].root for node in nodes for x in node.inputs}
        roots |= self._lives[self._positions[nodes[-1]]]
        return sum(aligned(size_of(x)) for x in roots - inner if not self.is_far(x))

    def _cuts(self, node: Node) -> Iterator[tuple[Value, int]]:
        """The channels at which a layer starts to read a map, or starts or stops writing one."""
        if isinstance(layer := node.op, Layer):
            yield from (
                (x, own.channels.start) for x, own in zip(node.inputs, layer.operands, strict=True)
            )
            parts = [len(x.channels) for x in layer.operands] if layer.kind == "concat" else []
            yield from ((node.result, cut) for cut in (*accumulate(parts), layer.shape.depth))

    def _slot(self, concat: Node, position: int) -> Home:
        assert isinstance(concat.op, Layer)
        home, before = self[concat.result], concat.op.operands[:position]
        return home._replace(
            first_channel=home.first_channel + sum(len(x.channels) for x in before)
        )

    def _give_slots(self, node: Node, layer: Layer) -> None:
        if self.is_far(node.result) and not self._npu.reads_offchip:
            return  # A slot is no contiguous transfer.
        for position, (x, operand) in enumerate(zip(node.inputs, layer.operands, strict=True)):
            is_whole = len(operand.channels) == x.shape[-1]
            if is_whole and x not in self._homes and x not in self.plain:
                self._homes[x] = self._slot(node, position)


def _lives(partition: Partition, homes: Homes) -> tuple[dict[Node, int], dict[int, set[Value]]]:
    """Each node's position, and at each position the roots that are in use."""
    nodes = [node for turn in partition.turns for node in turn.nodes]
    seen = {
        x for turn in partition.turns if turn.is_offloaded for n in turn.nodes for x in n.results
    }
    seen.update(homes.ports)
    uses = [
        (0, partition.graph.inputs),
        *((number, (*node.inputs, *node.results)) for number, node in enumerate(nodes)),
        (len(nodes), tuple(partition.graph.outputs.values())),
    ]
    spans: dict[Value, list[int]] = defaultdict(list)
    for position, values in uses:
        for x in seen.intersection(values):
            spans[homes[x].root].append(position)
    lives = defaultdict(set)
    for root, positions in spans.items():
        for position in range(positions[0], positions[-1] + 1):
            lives[position].add(root)
    return {node: number for number, node in enumerate(nodes)}, lives
