"""Finds the nodes that cannot be compiled, by converting each at the sizes it was traced with."""

from typing import Any

import torch

from edgekiln import ir
from edgekiln.errors import Refusal
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters import find_converter, name_of
from edgekiln.frontends.torch.importer import Importer
from edgekiln.frontends.torch.node import dtype_of, examples_of

_TRIFLES = "aten.sym_", "aten._assert_"


def refusals(module: Any) -> dict[Any, Refusal]:
    """Arithmetic on sizes and checks of them are not among them, since they cost nothing."""
    found = {}
    for node in module.graph.nodes:
        if node.op == "call_function" and _is_work(node):
            importer = Importer()
            with importer.draft.blaming(node.name, name_of(node.target)):
                _attempt(importer, node)
            if importer.draft.refusals:
                found[node] = importer.draft.refusals[0]
    return found


def _is_work(node: Any) -> bool:
    if is_pick(node) or name_of(node.target).startswith(_TRIFLES):
        return False
    return has_tensors(node) or any(map(has_tensors, node.all_input_nodes))


def _attempt(importer: Importer, node: Any) -> None:
    find_converter(node.target)
    refuse_if(not has_tensors(node), "it hands a value to Python")
    for x in node.all_input_nodes:
        importer.values[x] = _stand_in(importer.builder, x.meta.get("val"))
    shapes = [_sizes(x) for x in examples_of(node) if x is not None]
    importer.convert(node)
    found = importer.values.get(node, [])
    pairs = zip(found if isinstance(found, list) else [found], shapes, strict=False)
    refuse_if(any(x and x.shape != shape for x, shape in pairs), "these shapes are not supported")


def has_tensors(node: Any) -> bool:
    return any(isinstance(x, torch.Tensor) for x in examples_of(node))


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
