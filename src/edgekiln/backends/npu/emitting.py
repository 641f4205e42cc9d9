"""Spells groups out as steps, on spaces that have no addresses yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from edgekiln.backends.npu.homes import Homes, row_size, size_of
from edgekiln.backends.npu.layers import Shape
from edgekiln.backends.npu.machines import Machine
from edgekiln.backends.npu.program import (
    Compute,
    Host,
    Memory,
    Packed,
    Rows,
    Space,
    Span,
    Tile,
    Transfer,
    aligned,
)
from edgekiln.backends.npu.stripes import Piece, Stripes, clipped, hull, layer_of
from edgekiln.backends.npu.ways import Feed, Way, Ways
from edgekiln.backends.partition import Turn
from edgekiln.ir import Node, Value


@dataclass
class Step:
    work: Compute | Host
    loads: list[Transfer] = field(default_factory=list)
    """That it is the first to need."""
    stores: list[Transfer] = field(default_factory=list)
    is_fence: bool = False
    """Whether later loads must not be moved before it."""


@dataclass(frozen=True)
class _Buffer:
    """A space that holds a map's rows from `first`, or a ring of them."""

    space: Space
    shape: Shape
    value: Value
    first: int = 0
    first_channel: int = 0

    def view(self, rows: range, channels: range) -> Rows:
        rows = range(rows.start - self.first, rows.stop - self.first)
        channels = range(channels.start + self.first_channel, channels.stop + self.first_channel)
        return Rows(self.space, self.shape, self.value.dtype, rows, channels)


class Emitter:
    def __init__(self, machine: Machine, homes: Homes, ways: Ways) -> None:
        self._machine, self._homes, self._ways = machine, homes, ways
        self.steps: list[Step] = []
        self.constants = bytearray()
        self._spaces: dict[Value, Space] = {}
        self._packed: dict[tuple[Node, range], tuple[Span, Packed]] = {}
        self._held: dict[Node, Span] = {}
        self._loads: list[Transfer] = []

    def port(self, value: Value) -> Span:
        return Span.of(self._space(value))

    def add_host(self, turn: Turn) -> None:
        inputs, outputs = (
            tuple(self.port(x) for x in values if x in self._homes.ports)
            for values in (turn.inputs, turn.outputs)
        )
        self.steps.append(Step(Host(turn, inputs, outputs)))

    def add_group(self, way: Way, *, is_fenced: bool = False) -> None:
        stripes, first_step = way.stripes, len(self.steps)
        feeds = dict(zip(stripes.nodes, way.feeds, strict=True))
        work = list(stripes.pieces())
        rings = {} if stripes.mode == "afresh" else _rings(stripes, work, self._homes)
        tallest = {
            node: max(heights)[0] for node, heights in zip(feeds, stripes.heights, strict=True)
        }
        for pieces in work:
            buffers, arriving = self._buffers(pieces, rings, stripes.nodes)
            for node, rows in pieces:
                tile = self._ways.tile(stripes, node, tallest[node], feeds[node])
                self._add_piece(Piece(node, rows), tile, feeds[node], buffers, arriving)
            node, rows = pieces[-1]
            if (buffer := buffers[node.result]).space.use == "rows":
                target = self._far_rows(node.result, rows)
                self.steps[-1].stores.append(Transfer(node, Span.of(buffer.space), target))
        if is_fenced and len(self.steps) > first_step:
            self.steps[first_step].is_fence = True

    def _space(self, value: Value) -> Space:
        if (root := self._homes[value].root) not in self._spaces:
            memory: Memory = "arena" if self._homes.is_far(root) else "sram"
            self._spaces[root] = Space(memory, size_of(root), "map", self._homes.is_bricked(root))
        return self._spaces[root]

    def _far_rows(self, value: Value, rows: range) -> Span:
        return Span(self._space(value), rows.start * row_size(value), len(rows) * row_size(value))

    def _buffers(
        self, pieces: Sequence[Piece], rings: dict[Value, _Buffer], nodes: Sequence[Node]
    ) -> tuple[dict[Value, _Buffer], dict[Value, Span]]:
        """Where one stripe has each map, and what must be fetched into those places."""
        used: dict[Value, range] = {}
        for node, rows in pieces:
            for value, touched in (*_read(node, rows), (node.result, rows)):
                used[value] = hull(touched, used.get(value))
        buffers, arriving = dict(rings), {}
        for value, rows in used.items():
            if value in rings:
                continue
            if self._homes.is_staged(value) or value.producer in nodes[:-1]:
                buffers[value] = _rows_buffer(value, self._homes, len(rows), rows.start)
                if value.producer not in nodes:
                    arriving[value] = self._far_rows(value, rows)
            else:
                _, whole, channel = self._homes[value]
                buffers[value] = _Buffer(
                    self._space(value), Shape.of(whole.type), value, 0, channel
                )
        return buffers, arriving

    def _add_piece(
        self,
        piece: Piece,
        tile: Tile,
        feed: Feed,
        buffers: dict[Value, _Buffer],
        arriving: dict[Value, Span],
    ) -> None:
        (node, rows), layer = piece, tile.layer
        wanted, read = layer.rows_read(0, rows), list(_read(node, rows))
        padding = read[0][1].start - wanted.start, wanted.stop - read[0][1].stop
        for channels, positions in self._slices(node, feed):
            part = tile._replace(channels=len(channels))
            weights, packed = self._weights(node, part, channels, feed)
            operands = []
            for position in positions:
                x, taken = read[position]
                if source := arriving.pop(x, None):
                    self._loads.append(Transfer(node, source, Span.of(buffers[x].space)))
                operands.append(buffers[x].view(taken, layer.channels_read(position, channels)))
            result, part = buffers[node.result].view(rows, channels), part._replace(rows=len(rows))
            work = Compute(node, part, tuple(operands), result, channels, padding, weights, packed)
            self.steps.append(Step(work, self._loads))
            self._loads = []

    def _slices(self, node: Node, feed: Feed) -> Iterator[tuple[range, Sequence[int]]]:
        """The output channels of each instruction, and the operands that it reads."""
        layer = layer_of(node)
        if layer.kind != "concat":
            for start in range(0, layer.shape.depth, feed.channels):
                yield range(layer.shape.depth)[start:][: feed.channels], range(len(node.inputs))
            return
        depths = [len(x.channels) for x in layer.operands]
        for position, stop in enumerate(accumulate(depths)):
            if not self._homes.is_in_place(node, position):
                yield range(stop - depths[position], stop), [position]

    def _weights(
        self, node: Node, tile: Tile, channels: range, feed: Feed
    ) -> tuple[Span | None, Packed | None]:
        if feed.kind == "none":
            return None, None
        if (node, channels) not in self._packed:
            packed = self._machine.pack(tile, channels)
            space = Space("constants", len(packed.data), "weights", address=len(self.constants))
            self.constants += packed.data.ljust(aligned(space.size), b"\0")
            self._packed[node, channels] = Span.of(space), packed
        stored, packed = self._packed[node, channels]
        if feed.kind == "direct":
            return stored, packed
        if feed.kind == "streamed" or node not in self._held:
            self._held[node] = Span.of(Space("sram", stored.size, "weights"))
            self._loads.append(Transfer(node, stored, self._held[node]))
        return self._held[node], packed


def _read(node: Node, rows: range) -> Iterator[tuple[Value, range]]:
    for position, x in enumerate(node.inputs):
        yield x, clipped(layer_of(node).rows_read(position, rows), x)


def _rows_buffer(value: Value, homes: Homes, count: int, first: int = 0) -> _Buffer:
    space = Space("sram", count * row_size(value), "rows", homes.is_bricked(value))
    return _Buffer(space, Shape.of(value.type)._replace(height=count), value, first)


def _rings(stripes: Stripes, work: Sequence[Sequence[Piece]], homes: Homes) -> dict[Value, _Buffer]:
    """Each is as tall as the furthest that its writer ever gets beyond a row that is still read."""
    made = {node.result: 0 for node in stripes.nodes}
    heights = dict.fromkeys(made, 1)
    for node, rows in (piece for pieces in work for piece in pieces):
        made[node.result] = rows.stop
        for value, touched in (*_read(node, rows), (node.result, rows)):
            if value in made:
                heights[value] = max(heights[value], made[value] - touched.start)
    return {
        node.result: _rows_buffer(node.result, homes, heights[node.result])
        for node in stripes.nodes[:-1]
    }
