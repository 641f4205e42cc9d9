"""Cuts a graph into as few compiled pieces as its refused nodes allow.

Views and arithmetic on sizes are *free*: each side repeats those that it needs. So whatever crosses
between the sides is a dense tensor of its own, and PyTorch's aliases stay aliases.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from edgekiln.dynamo.trial import has_tensors, is_pick, is_random, is_view
from edgekiln.frontends.torch.relations import size_name


class Piece(NamedTuple):
    """A module that takes so many weights, then so many other tensors, and then numbers."""

    module: Any
    weights: int
    data: int


def split(
    module: Any,
    refused: Collection[Any],
    weights: Collection[Any],
    compiled: Callable[[Piece], Callable[..., Any]],
) -> Any:
    """The same function, as calls of `compiled` pieces with the refused nodes between them."""
    stages, free = _stages(module.graph, refused)
    arguments = {n: _arguments(nodes, free, weights) for n, nodes in stages.items() if n % 2}
    outer = [x for n, nodes in stages.items() if n not in arguments for x in nodes]
    outer += [module.graph.output_node()]
    crossing = _reached(outer, free) | {x for lists in arguments.values() for x in lists.all}
    crossing |= _reached((x for x in crossing if x in free), free)

    graph, copies = fx.Graph(), dict[Any, Any]()
    for number, nodes in sorted(stages.items()):
        if number not in arguments:
            _copy(nodes, graph, copies)
        elif results := [x for x in nodes if x in crossing]:
            lists = arguments[number]
            run = compiled(_piece(module, nodes, lists, results))
            call = graph.call_function(_named(run), tuple(_copy(lists.all, graph, copies)))
            copies |= {
                x: graph.call_function(operator.getitem, (call, i)) for i, x in enumerate(results)
            }
    _copy([module.graph.output_node()], graph, copies)
    return fx.GraphModule(module, graph)


def _stages(graph: Any, refused: Collection[Any]) -> tuple[dict[int, list[Any]], set[Any]]:
    """The nodes that are not free, by when they can first run. Odd stages are compiled."""
    stages, free, ready = defaultdict(list), set[Any](), dict[Any, int]()
    drawn = 0  # Random numbers are drawn in the program's order, so that a seed gives the same.
    for node in graph.nodes:
        stage = max((ready[x] for x in node.all_input_nodes), default=0)
        if is_random(node):
            stage = drawn = max(stage, drawn)
        if node.op == "output" or (node not in refused and _is_free(node, free)):
            free.add(node)
        else:
            is_compiled = has_tensors(node) and node.op != "placeholder" and node not in refused
            stage += not is_pick(node) and stage % 2 != is_compiled
            stages[stage].append(node)
        ready[node] = stage
    return stages, free


def _is_free(node: Any, free: Collection[Any]) -> bool:
    if is_pick(node):
        return node.args[0] in free
    if node.op != "call_function":
        return bool(node.op == "get_attr")
    example = node.meta.get("val")
    is_size = isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool)
    return example.node.hint is not None if is_size else is_view(node)


def _reached(readers: Iterable[Any], free: Collection[Any]) -> set[Any]:
    """What some nodes read, directly or through free ones."""
    found, pending = set[Any](), list(readers)
    while pending:
        new = set(pending.pop().all_input_nodes) - found
        found |= new
        pending += (x for x in new if x in free)
    return found


class _Arguments(NamedTuple):
    weights: list[Any]
    data: list[Any]
    numbers: list[Any]
    sizes: Mapping[Any, tuple[Any, int]]
    """Numbers that need not be passed, since they are the size of this argument's axis."""

    @property
    def all(self) -> list[Any]:
        return [*self.weights, *self.data, *self.numbers]


def _arguments(nodes: Sequence[Any], free: Collection[Any], weights: Collection[Any]) -> _Arguments:
    """Sizes are taken from the arguments' shapes where they can be, so that they may vary."""
    views = {x for x in free if not isinstance(x.meta.get("val"), torch.SymInt)}
    axes = {
        size_name(size): (x, axis)
        for x in sorted(_reached(nodes, views) - {*nodes, *free}, reverse=True)
        for axis, size in enumerate(getattr(x.meta["val"], "shape", ()))
    }
    numbers = {x for x in _reached(nodes, free) if isinstance(x.meta.get("val"), torch.SymInt)}
    sizes = {x: axes[name] for x in numbers if (name := size_name(x.meta["val"])) in axes}
    outside = sorted(_reached(nodes, set(free) - sizes.keys()) - {*nodes, *free, *sizes})
    tensors = [x for x in outside if isinstance(x.meta["val"], torch.Tensor)]
    others = [x for x in outside if x not in tensors]
    return _Arguments(
        [x for x in tensors if x in weights],
        [x for x in tensors if x not in weights],
        others,
        sizes,
    )


def _piece(module: Any, nodes: Sequence[Any], lists: _Arguments, results: Sequence[Any]) -> Piece:
    graph = fx.Graph()
    copies = {x: graph.placeholder(x.name) for x in lists.all}
    for x, (tensor, axis) in sorted(lists.sizes.items()):
        copies[x] = graph.call_function(torch.ops.aten.sym_size.int, (copies[tensor], axis))
    for x, copy in copies.items():
        copy.meta["val"] = x.meta["val"]
    _copy(nodes, graph, copies)
    graph.output([copies[x] for x in results])
    return Piece(fx.GraphModule(module, graph), len(lists.weights), len(lists.data))


def _copy(nodes: Iterable[Any], graph: Any, copies: dict[Any, Any]) -> list[Any]:
    """Each follows the free nodes that it needs."""

    def copy(node: Any) -> Any:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy)
        return copies[node]

    return list(map(copy, nodes))


def _named(run: Callable[..., Any]) -> Callable[..., Any]:
    """A graph can call only what has a name."""

    def compiled_by_edgekiln(*arguments: Any) -> Any:
        return run(*arguments)

    return compiled_by_edgekiln
