"""Finds the nodes that cannot be compiled, by converting each at the sizes it was traced with."""

from typing import Any

import torch

from edgekiln import ir
from edgekiln.errors import Refusal
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters import name_of
from edgekiln.frontends.torch.importer import Importer
from edgekiln.frontends.torch.node import dtype_of, examples_of


def refusals(module: Any) -> dict[Any, Refusal]:
    importer = Importer()
    for node in module.graph.nodes:
        if node.op == "get_attr":
            importer.convert(node)
            importer.refusals.pop(node, None)  # Whatever reads it is refused.
        elif node.op == "call_function":
            _attempt(importer, node)
    return importer.refusals


def _attempt(importer: Importer, node: Any) -> None:
    if not any(isinstance(x, torch.Tensor) for x in examples_of(node)) or is_pick(node):
        return  # Arithmetic on sizes and checks of them cost nothing in Python.
    try:
        for x in node.all_input_nodes:
            if x.op != "get_attr" or x not in importer.values:
                importer.values[x] = _stand_in(importer.builder, x.meta.get("val"))
        importer.convert(node)
        if node not in importer.refusals:
            found = importer.values[node]
            pairs = zip(found if isinstance(found, list) else [found], examples_of(node), strict=True)
            agrees = all(x is None or x.shape == _sizes(example) for x, example in pairs)
            refuse_if(not agrees, "it is not supported for these shapes")
    except Unsupported as reason:
        importer.refusals[node] = Refusal(node.name, name_of(node.target), str(reason))


def is_pick(node: Any) -> bool:
    """Whether it takes one of another node's several results."""
    return getattr(node.target, "__name__", "") == "getitem"


def _stand_in(builder: ir.Builder, example: Any) -> Any:
    if not isinstance(example, torch.Tensor):
        return _hint(example)
    dtype = dtype_of(example)
    return Tensor(builder, builder.input("", ir.TensorType(dtype, _sizes(example))), dtype)


def _sizes(example: Any) -> tuple[int, ...]:
    return tuple(map(_hint, example.shape))


def _hint(number: Any) -> Any:
    """Its value in the traced call. Asking in the usual way would make that an assumption."""
    if isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        refuse_if(number.node.hint is None, "it has a size that depends on the data")
        return number.node.pytype(number.node.hint)
    refuse_if(not isinstance(number, int | float), "it takes something other than tensors")
    return number
