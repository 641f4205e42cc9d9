"""Merges narrow convolutions that read one input.

With at most a vector of output channels, a convolution loads an operand for every multiply, and may
leave lanes idle. Wider ones gain nothing, and would lose the ops that fuse into them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Builder, Graph, Node, Op, Value
from edgekiln.ops import Conv, Map, Split
from edgekiln.passes.algebra import with_constant
from edgekiln.targets import Target

_LEAST_TERMS = 32  # In a sum. With fewer, a pass over the results for their activations costs more.


class _Layer(NamedTuple):
    conv: Node
    weights: Array
    bias: Array
    result: Value
    """With the bias."""


def merge_siblings(graph: Graph, target: Target) -> Graph:
    users = graph.users()
    families: dict[tuple[Op, Value], list[_Layer]] = defaultdict(list)
    for node in graph.nodes:
        if layer := _narrow_layer(node, users, target):
            families[node.op, node.inputs[0]].append(layer)
    by_first = {family[0].conv: family for family in families.values() if len(family) > 1}
    if not by_first:
        return graph
    b = Builder()
    values = {value: b.input(value.name, value.type) for value in graph.inputs}
    for node in graph.nodes:
        if family := by_first.get(node):
            for layer, result in zip(
                family, _merged(b, values[node.inputs[0]], family), strict=True
            ):
                values[layer.result], result.name = result, layer.result.name
        if node.results[0] not in values:
            results = b.copy(node, [values[x] for x in node.inputs])
            values.update(zip(node.results, results, strict=True))
    outputs = {name: values[value] for name, value in graph.outputs.items()}
    return b.finish(outputs).without_dead_nodes()


def _narrow_layer(
    node: Node, users: Mapping[Value, list[Node | None]], target: Target
) -> _Layer | None:
    if not (isinstance(node.op, Conv) and node.op.groups == 1 and node.result.dtype.is_float):
        return None
    weights = node.inputs[1].constant
    if weights is None or not 0 < len(weights) <= target.lanes(node.result.dtype):
        return None
    if weights[0].size < _LEAST_TERMS:
        return None
    nothing = np.full((1, len(weights), 1, 1), -0.0, node.result.dtype.numpy)
    match users[node.result]:
        case [Node(results=[total])] if found := with_constant(total, "add"):
            if found[1].size == found[1].shape[1] <= len(weights):
                return _Layer(node, weights, nothing + found[1], total)
    return _Layer(node, weights, nothing, node.result)


def _merged(b: Builder, x: Value, family: Sequence[_Layer]) -> tuple[Value, ...]:
    b.origins = tuple(name for layer in family for name in layer.conv.origins)
    weights = b.constant(np.concatenate([layer.weights for layer in family]))
    bias = b.constant(np.concatenate([layer.bias for layer in family], axis=1))
    total = b.apply(Map("add"), b.apply(family[0].conv.op, x, weights), bias)
    return b.apply_many(Split(1, tuple(len(layer.weights) for layer in family)), total)
