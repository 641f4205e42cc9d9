"""Finds the nodes that cannot be compiled, by converting each at the sizes it was traced with."""

from typing import Any

import torch

from edgekiln import ir
from edgekiln.errors import Refusal
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.converters import find_converter, has_converter, name_of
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
    refuse_if(_is_addressed(node) and _has_gaps(node), "the gaps in its result's memory are read")
    for x in node.all_input_nodes:
        importer.values[x] = _stand_in(importer.builder, x.meta.get("val"))
    shapes = [_sizes(x) for x in examples_of(node) if x is not None]
    importer.convert(node)
    found = importer.values.get(node, [])
    pairs = zip(found if isinstance(found, list) else [found], shapes, strict=False)
    refuse_if(any(x and x.shape != shape for x, shape in pairs), "these shapes are not supported")


def _has_gaps(node: Any) -> bool:
    """Updating a view copies all the memory around it, whereas compiled results are dense."""
    x = node.meta["val"]
    if not isinstance(x, torch.Tensor) or is_view(node):
        return False
    return bool(_hint(x.untyped_storage().nbytes()) != _hint(x.numel()) * x.element_size())


def _is_addressed(node: Any) -> bool:
    """Whether something reads it by position in memory."""
    return any(
        "as_strided" in name_of(x.target) or ((is_view(x) or is_pick(x)) and _is_addressed(x))
        for x in node.users
    )


def is_view(node: Any) -> bool:
    return getattr(node.target, "is_view", False)


def has_tensors(node: Any) -> bool:
    return any(isinstance(x, torch.Tensor) for x in examples_of(node))


def is_pick(node: Any) -> bool:
    """Whether it takes one of another node's several results."""
    return getattr(node.target, "__name__", "") == "getitem"


def is_random(node: Any) -> bool:
    """Attention is tagged as random for its dropout, which its converters refuse."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_tagged and not has_converter(node.target)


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
