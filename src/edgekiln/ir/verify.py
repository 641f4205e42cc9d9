"""The rules that every graph obeys."""

from edgekiln.ir.graph import Graph, Node, Value, infer
from edgekiln.ir.types import InvalidGraph, TensorType, require
from edgekiln.symbolic import lower


def verify(graph: Graph) -> None:
    """Raise InvalidGraph, naming the node, unless the graph and those nested in it are sound."""
    defined: set[Value] = set()
    for value in graph.inputs:
        require(value.producer is None, f"input {value.name!r} has a producer")
        _define(value, defined)
    for position, node in enumerate(graph.nodes):
        try:
            _verify_node(node, defined)
        except InvalidGraph as fault:
            name = repr(node.origins[0]) if node.origins else position
            raise InvalidGraph(f"node {name} ({node.op.mnemonic}): {fault}") from None
    for name, value in graph.outputs.items():
        require(value in defined, f"output {name!r} is never defined")


def _verify_node(node: Node, defined: set[Value]) -> None:
    require(defined.issuperset(node.inputs), "an operand is used before it is defined")
    for attribute in vars(node.op).values():
        if isinstance(attribute, Graph):
            verify(attribute)
    inferred = infer(node.op, node.inputs)
    require(len(inferred) == len(node.results), f"expected {len(inferred)} results")
    for result, expected in zip(node.results, inferred, strict=True):
        require(result.producer is node, "a result names another producer")
        if (result.dtype, result.shape) != (expected.dtype, expected.shape):
            raise InvalidGraph(f"the result is declared {result.type} but is {expected}")
        _define(result, defined)


def _define(value: Value, defined: set[Value]) -> None:
    require(value not in defined, "a value is defined twice")
    _verify_type(value.type)
    defined.add(value)


def _verify_type(type: TensorType) -> None:
    require(all(lower(dim) >= 0 for dim in type.shape), "a dimension can be negative")
    if type.layout is not None:
        require(sorted(type.layout) == list(range(type.rank)), "a layout must list each axis once")
    if quantization := type.quantization:
        axis = quantization.axis
        require(type.dtype.is_integer, "only integer tensors are quantised")
        require(axis is None or 0 <= axis < type.rank, "the quantised axis does not exist")
        count = 1 if axis is None else type.shape[axis]
        require(
            len(quantization.scales) == len(quantization.zero_points) == count,
            f"expected {count} scales and zero points",
        )
        require(all(scale > 0 for scale in quantization.scales), "scales must be positive")
