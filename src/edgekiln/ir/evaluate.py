"""Running ops and graphs through their NumPy references."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir.graph import Builder, Constant, Graph, Value, infer
from edgekiln.ir.op import Op
from edgekiln.ir.types import require
from edgekiln.symbolic import Expr, Symbol, slope, substitute


def evaluate(
    graph: Graph,
    inputs: Sequence[Array],
    observe: Callable[[Value, Array], None] = lambda value, array: None,
) -> dict[str, Array]:
    """The graph's outputs. `observe` sees every result on the way."""
    sizes = _solve_symbols(graph.inputs, inputs)
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    users = graph.users()
    for node in graph.nodes:
        op = _specialize(node.op, sizes) if sizes else node.op
        results = _reference(op, [arrays[value] for value in node.inputs])
        for value, array in zip(node.results, results, strict=True):
            arrays[value] = array
            observe(value, array)
            # A result whose length depends on the data gives its symbol a value.
            sizes |= {s: size for s, size in _symbol_values(value, array) if s not in sizes}
        for value in node.inputs:
            if users[value][-1] is node:
                arrays.pop(value, None)
    return {name: arrays[value] for name, value in graph.outputs.items()}


def fold(builder: Builder, op: Op, inputs: Sequence[Value]) -> tuple[Value, ...] | None:
    """The op's results as constants, if its operands are constants and its shapes are fixed."""
    arrays = [value.constant for value in inputs if value.constant is not None]
    if not op.folds or not inputs or len(arrays) < len(inputs):
        return None
    if not all(type.is_static for type in infer(op, inputs)):
        return None
    return tuple(builder.constant(_settled(array)) for array in _reference(op, arrays))


def _reference(op: Op, operands: Sequence[Array]) -> tuple[Array, ...]:
    with np.errstate(all="ignore"):  # Infinities and NaNs are results like any other.
        results = op.reference(*operands)
    return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))


def _settled(array: Array) -> Array:
    """Plain integers, once no symbolic dimension is left."""
    if array.dtype == object and not any(isinstance(dim, Expr) for dim in array.flat):
        return array.astype(np.int64)
    return array


def _solve_symbols(parameters: Sequence[Value], arrays: Sequence[Array]) -> dict[Symbol, int]:
    pairs = zip(parameters, arrays, strict=True)
    sizes = dict(found for pair in pairs for found in _symbol_values(*pair))
    for value, array in zip(parameters, arrays, strict=True):
        shape = _specialize(value.shape, sizes)
        require(shape == array.shape, f"{value.name!r} is {value.type}, not {array.shape}")
    return sizes


def _symbol_values(value: Value, array: Array) -> Iterator[tuple[Symbol, int]]:
    for dim, size in zip(value.shape, array.shape, strict=False):
        if isinstance(dim, Expr) and len(dim.symbols) == 1:
            (unknown,) = dim.symbols
            if isinstance(step := slope(dim, unknown), int):
                # Simplification trusted the bounds, so a size outside them must not match.
                yield unknown, min(max((size - dim.constant) // step, unknown.lo), unknown.hi)


def _specialize(item: Any, sizes: dict[Symbol, int]) -> Any:
    """`item`, an op or one of its attributes, with every symbol replaced by its value."""
    match item:
        case Expr():
            return substitute(item, sizes)
        case tuple():
            return tuple(_specialize(part, sizes) for part in item)
        case Constant(data) if data.dtype == object:
            dims = [_specialize(dim, sizes) for dim in data.flat]
            return Constant(np.array(dims, np.int64).reshape(data.shape))
        case Op():
            changes = {key: _specialize(value, sizes) for key, value in vars(item).items()}
            return replace(item, **changes)  # type: ignore[type-var]
        case Graph():
            return _specialize_graph(item, sizes)
    return item


def _specialize_graph(graph: Graph, sizes: dict[Symbol, int]) -> Graph:
    values: dict[Value, Value] = {}

    def define(value: Value) -> Value:
        # Inferring the type again would lose a declared quantisation.
        type = replace(value.type, shape=_specialize(value.shape, sizes))
        return values.setdefault(value, Value(type, value.name))

    builder = Builder()
    builder.inputs += map(define, graph.inputs)
    for node in graph.nodes:
        inputs = [values[value] for value in node.inputs]
        builder.append(_specialize(node.op, sizes), inputs, map(define, node.results), node.origins)
    return builder.finish({name: values[value] for name, value in graph.outputs.items()})
