"""The layers of a graph: convolutions and matrix products, each with its bias and activation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Graph, Node, Value
from edgekiln.ops import Conv, MatMul, Pointwise
from edgekiln.passes.algebra import with_constant


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    node: Node
    biasing: Node | None
    """The add of one constant to each channel, if that is the only use of the sums."""
    activation: tuple[Node, ...]
    """The pointwise nodes that follow, as far as they need no other tensor."""

    @property
    def input(self) -> Value:
        return self.node.inputs[0]

    @property
    def biased(self) -> Value:
        return (self.biasing or self.node).result

    @property
    def result(self) -> Value:
        return self.activation[-1].result if self.activation else self.biased

    @property
    def axis(self) -> int:
        """Of the channels, in the input and in the result."""
        return channel_axis(self.node)

    @property
    def kind(self) -> str:
        if not isinstance(self.node.op, Conv):
            return "matrix product"
        is_depthwise = self.node.op.groups == self.input.shape[1] != 1
        return "depthwise" if is_depthwise else "convolution"

    @cached_property
    def obstacle(self) -> str:
        """Why it cannot be quantised, if it cannot."""
        weights = self.node.inputs[1].constant
        if self.input.dtype != DType.f32:
            return f"it computes in {self.input.dtype}"
        if weights is None:
            return "it has no constant weights"
        if not weights.size or (
            isinstance(self.node.op, MatMul) and max(weights.shape[:-2], default=1) > 1
        ):
            return "its weights are not one matrix"
        if not (np.isfinite(weights).all() and np.isfinite(self.bias).all()):
            return "its weights are not finite"
        return ""

    @property
    def matrix(self) -> Array:
        """The weights as `[groups, outputs, inputs, taps]`, counting channels within a group."""
        weights = self.node.inputs[1].constant
        assert weights is not None
        if isinstance(op := self.node.op, Conv):
            return weights.reshape(op.groups, len(weights) // op.groups, weights.shape[1], -1)
        return weights.reshape(weights.shape[-2:]).T[None, :, :, None]

    @property
    def bias(self) -> Array:
        """As `[groups, outputs]`."""
        shape = self.matrix.shape[:2]
        bias = self.biasing.inputs[1].constant if self.biasing else None
        return np.zeros(shape) if bias is None else np.resize(bias, shape)

    def as_weights(self, matrix: Array) -> Array:
        """The inverse of `matrix`. It also lays out one number for each output channel."""
        if isinstance(self.node.op, Conv):
            size = self.node.op.size if matrix.shape[3] > 1 else (1, 1)
            return matrix.reshape(-1, matrix.shape[2], *size)
        return np.ascontiguousarray(matrix[0, :, :, 0].T)[(None,) * (self.axis - 1)]

    def as_channels(self, numbers: Array) -> Array:
        """One number for each channel, shaped to broadcast over the input or the result."""
        return along(numbers, self.axis, self.input.type.rank)


def along(numbers: Array, axis: int, rank: int) -> Array:
    return numbers.reshape([-1 if i == axis else 1 for i in range(rank)])


def channel_axis(node: Node) -> int:
    return 1 if isinstance(node.op, Conv) else node.result.type.rank - 1


def name_of(value: Value) -> str:
    origins = value.producer.origins if value.producer else ()
    return value.name or (origins[0] if origins else "")


def find_layers(graph: Graph) -> list[Layer]:
    """In order, under distinct names."""
    users, layers, taken = graph.users(), [], Counter[str]()
    for position, node in enumerate(graph.nodes):
        if isinstance(node.op, Conv | MatMul):
            name = (node.origins[0] if node.origins else "") or name_of(node.result) or "layer"
            taken[name] += 1
            name += f" ({taken[name]})" if taken[name] > 1 else ""
            biasing = _biasing(node, users[node.result])
            activation = _activation((biasing or node).result, graph.nodes[position:], users)
            layers.append(Layer(name, node, biasing, activation))
    return layers


def _biasing(node: Node, readers: Sequence[Node | None]) -> Node | None:
    reader = readers[0] if len(readers) == 1 else None
    found = with_constant(reader.results[0], "add") if reader else None
    if not reader or not found or reader.result.shape != node.result.shape:
        return None
    return reader if found[1].size == found[1].shape[channel_axis(node)] else None


def _activation(
    start: Value, later: Sequence[Node], users: Mapping[Value, list[Node | None]]
) -> tuple[Node, ...]:
    """The longest such run in which only the last result is read from outside."""
    nodes: list[Node] = []
    inside, unread, length = {start}, Counter(users[start]), 0
    for node in later:
        if node not in unread:
            continue
        is_closed = all(x in inside or x.constant is not None for x in node.inputs)
        if not (is_closed and isinstance(node.op, Pointwise) and node.result.type == start.type):
            break
        nodes.append(node)
        inside.add(node.result)
        del unread[node]
        length = length if unread else len(nodes)
        unread.update(users[node.result])
    return tuple(nodes[:length])
