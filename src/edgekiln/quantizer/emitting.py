"""Writing a float graph out again with `Quantize` and `Dequantize` nodes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Builder, Graph, Node, Value
from edgekiln.ops import Dequantize, Map, Quantize
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.placement import Placement
from edgekiln.quantizer.ranges import Range
from edgekiln.quantizer.weights import Weights


@dataclass(frozen=True)
class Plan:
    """All that is needed to put any of a float graph's layers into int8."""

    graph: Graph
    placement: Placement
    ranges: Mapping[Value, Range]
    weights: Mapping[Layer, Weights]

    @cached_property
    def moves(self) -> set[Node]:
        return {node for group in self.placement.groups for node in group.moves}

    def emit(self, int8: Collection[Layer]) -> Graph:
        return Emitter(self, int8).finish()


class Emitter:
    """Builds both the float and the rounded form of each tensor. Unused ones die at the end."""

    def __init__(self, plan: Plan, int8: Collection[Layer]) -> None:
        self.b, self.plan = Builder(), plan
        self.exact = {x: self.b.input(x.name, x.type) for x in plan.graph.inputs}
        """Not rounded itself, though what it is computed from may be."""
        self.rounded: dict[Value, Value] = {}
        self._int8 = {layer.biased: layer for layer in int8}
        self._bytes = plan.placement.bytes_for(int8)
        self._layers = {layer.node for layer in plan.weights}

    def finish(self) -> Graph:
        self.sweep()
        outputs = {name: self.exact[value] for name, value in self.plan.graph.outputs.items()}
        return self.b.finish(outputs).without_dead_nodes()

    def sweep(self) -> None:
        for x in self.plan.graph.inputs:
            if x in self._bytes:
                self.rounded[x] = self.round(x, self.exact[x])
        for node in self.plan.graph.nodes:
            self.b.origins = node.origins
            results = self.b.copy(node, [self._operand(node, x) for x in node.inputs])
            self.exact.update(zip(node.results, results, strict=True))
            if layer := self._int8.get(node.results[0]):
                self.exact[layer.biased] = self.layer(layer, self.rounded[layer.input])
            if node.results[0] in self._bytes and node in self.plan.moves:
                results = self.b.copy(node, [self.rounded[x] for x in node.inputs])
            else:
                results = tuple(self.exact[x] for x in node.results)
            for old, new in zip(node.results, results, strict=True):
                if old in self._bytes:
                    self.rounded[old] = self.round(old, new)

    def round(self, original: Value, x: Value) -> Value:
        """`x`, through the bytes that were calibrated for `original`."""
        found, ones = self.plan.ranges[original], (1,) * x.type.rank
        scale = self.b.constant(np.full(ones, found.scale, np.float32))
        zero = self.b.constant(np.full(ones, found.zero, np.uint8))
        return self.b.apply(Dequantize(), self.b.apply(Quantize(), x, scale, zero), scale, zero)

    def layer(self, layer: Layer, x: Value) -> Value:
        """Its sums and bias in integers, for a rounded input."""
        weights = self.plan.weights[layer]
        self.b.origins = layer.node.origins
        scales = layer.as_weights(weights.scales[..., None, None])
        y = self.b.apply(layer.node.op, x, self._stored(layer.as_weights(weights.matrix), scales))
        if weights.bias.any():
            scales = layer.as_channels(
                weights.scales * np.float32(self.plan.ranges[layer.input].scale)
            )
            y = self.b.apply(Map("add"), y, self._stored(layer.as_channels(weights.bias), scales))
        y.name = layer.biased.name
        return y

    def reads_bytes(self, node: Node, x: Value) -> bool:
        """Whether a node that has the choice takes the rounded form of `x`."""
        has_choice = node not in self._layers and node not in self.plan.moves and x.producer
        return bool(has_choice) and x in self.rounded and node in self.plan.placement.inner

    def _operand(self, node: Node, x: Value) -> Value:
        return self.rounded[x] if self.reads_bytes(node, x) else self.exact[x]

    def _stored(self, integers: Array, scales: Array) -> Value:
        zeros = np.zeros(scales.shape, integers.dtype)
        return self.b.apply(Dequantize(), *map(self.b.constant, (integers, scales, zeros)))
