"""How large a model may be. The limits lie far above real use, and stop damaged files early."""

from edgekiln.errors import InputError, ModelError
from edgekiln.ir import Graph, TensorType, require
from edgekiln.symbolic import upper

MOST_TENSOR_BYTES = 16 << 30
MOST_RANK = 32
MOST_NODES = 1_000_000
"""Counted after every call of a function is replaced by its body."""
MOST_NESTING = 32
"""Of branches, loop bodies and calls, one inside another."""

_TOO_LARGE = f"the limit of {MOST_TENSOR_BYTES >> 30} GiB"


def check_node_count(count: int) -> None:
    if count > MOST_NODES:
        raise ModelError(f"the model exceeds the limit of {MOST_NODES:,} nodes")


def check_nesting(depth: int) -> None:
    if depth > MOST_NESTING:
        raise ModelError(f"the model's graphs and functions nest more than {MOST_NESTING} deep")


def check_tensor(type: TensorType) -> None:
    """To be called before making an array of this type."""
    require(type.rank <= MOST_RANK, f"a tensor has {type.rank} axes, and the limit is {MOST_RANK}")
    require(not type.is_static or _fits(type), f"a tensor of {type} exceeds {_TOO_LARGE}")


def check_graph(graph: Graph) -> None:
    for value in (*graph.inputs, *(result for node in graph.nodes for result in node.results)):
        if not _fits(value.type):
            name = value.name or (value.producer and value.producer.origins[0])
            problem = f"tensor {name!r}, {value.type}, can exceed {_TOO_LARGE}"
            if value.type.is_static:
                raise ModelError(problem)
            raise InputError(f"{problem}; memory is planned for the top of each range")
    for node in graph.nodes:
        for attribute in vars(node.op).values():
            if isinstance(attribute, Graph):
                check_graph(attribute)


def _fits(type: TensorType) -> bool:
    return upper(type.size) * type.dtype.size <= MOST_TENSOR_BYTES
