"""Turns each costly function from one byte tensor to another into a `Lookup`."""

from typing import NamedTuple

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Builder, Graph, Node, Value
from edgekiln.ops import Lookup, Map, Pointwise, Quantize, Requantize
from edgekiln.ops.control import Checked
from edgekiln.passes.algebra import without_repeats
from edgekiln.passes.qdq.steps import known, recoded

_BYTES = (DType.u8, DType.i8)
_COSTS = {Requantize: 1, Quantize: 2, Lookup: 2}
_COST_OF_A_TABLE = 2


class _Function(NamedTuple):
    """A tensor's elements for each value of the bytes at the same place in `source`."""

    source: Value
    entries: Array
    nodes: tuple[Node, ...] = ()
    """Those on the way that have a cost. A few are enough to decide."""

    @staticmethod
    def identity(x: Value) -> "_Function":
        return _Function(x, (np.arange(256) + x.dtype.limits[0]).astype(x.dtype.numpy))

    @property
    def cost(self) -> int:
        return sum(_COSTS[type(node.op)] for node in self.nodes)


def tabulate(graph: Graph) -> Graph:
    b, users = Builder(), graph.users()
    values = {value: b.input(value.name, value.type) for value in graph.inputs}
    functions: dict[Value, _Function] = {}
    for node in graph.nodes:
        found = _function(node, functions)
        is_bytes = found and node.result.dtype in _BYTES
        if found and is_bytes and found.cost >= _COST_OF_A_TABLE and not _is_one_table(found):
            b.origins = node.origins
            values[node.result] = new = _looked_up(b, values[found.source], found.entries)
            new.name = node.result.name
        else:
            results = b.copy(node, [values[x] for x in node.inputs])
            values.update(zip(node.results, results, strict=True))
        # Bytes that are stored anyway are the better source for what follows.
        if found and not (is_bytes and not all(map(_is_pointwise, users[node.result]))):
            functions[node.result] = found
    return b.finish({name: values[x] for name, x in graph.outputs.items()}).without_dead_nodes()


def _is_pointwise(node: Node | None) -> bool:
    return node is not None and isinstance(node.op, Pointwise) and not isinstance(node.op, Checked)


def _is_one_table(function: _Function) -> bool:
    return [type(node.op) for node in function.nodes] == [Lookup]


def _function(node: Node, functions: dict[Value, _Function]) -> _Function | None:
    """The node's result, if all its operands are scalars or functions of one tensor of bytes."""
    if not _is_pointwise(node):
        return None
    parts = {
        x: functions.get(x) or _Function.identity(x)
        for x in node.inputs
        if x in functions or (x.dtype in _BYTES and x.constant is None)
    }
    if len({part.source for part in parts.values()}) != 1:
        return None
    operands = []
    for x in node.inputs:
        if x in parts:
            operands.append(parts[x].entries)
        elif (data := known(x)) is not None and (data := without_repeats(data)).size == 1:
            operands.append(data.reshape(1))
        else:
            return None
    source = next(iter(parts.values())).source
    if source.shape != node.result.shape:
        return None
    nodes = [*(n for part in parts.values() for n in part.nodes), node]
    costly = tuple(dict.fromkeys(n for n in nodes if type(n.op) in _COSTS))
    return _Function(source, _evaluated(node, operands), costly[:_COST_OF_A_TABLE])


def _evaluated(node: Node, operands: list[Array]) -> Array:
    """NumPy's f32 functions vary with the CPU in their last bit. Rounded from f64, they agree."""
    if isinstance(node.op, Map) and operands[0].dtype == np.float32:
        operands = [operand.astype(np.float64) for operand in operands]
    with np.errstate(all="ignore"):
        return np.asarray(node.op.reference(*operands)).astype(node.result.dtype.numpy)


def _looked_up(b: Builder, x: Value, entries: Array) -> Value:
    dtype = DType.of(entries)
    floor = dtype.limits[0]
    op = Lookup(tuple(entry - floor for entry in entries.tolist()))
    return recoded(b, b.apply(op, recoded(b, x, DType.u8, -x.dtype.limits[0])), dtype, floor)
