"""Runs one piece of a graph as compiled code, on PyTorch's own memory."""

import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from edgekiln.dynamo.options import Options
from edgekiln.dynamo.plans import Plans
from edgekiln.dynamo.splitting import Piece
from edgekiln.dynamo.weights import Snapshot, addresses
from edgekiln.errors import Error, InputError
from edgekiln.frontends.torch.importer import array_of
from edgekiln.frontends.torch.model import Port, TorchModel, inverse

_RESTLESS_AFTER = 3
"""A weight that changes so often, each time within a few calls, becomes an input."""
_FEW_CALLS = 8


class _Bound(NamedTuple):
    """The piece with some arguments compiled in."""

    snapshot: Snapshot
    plans: Plans
    inputs: list[tuple[int, str, tuple[int, ...] | None]]
    """The position, the name and the order in memory of each other tensor."""


class Part:
    """PyTorch uses one graph for all modules of a class, so it may meet many sets of weights."""

    def __init__(self, options: Options, piece: Piece) -> None:
        self._options, self._module = options, piece.module
        self._placeholders = piece.module.graph.find_nodes(op="placeholder")
        self._tensors = piece.weights + piece.data
        self._results = {
            f"y{i}": _port(x) for i, x in enumerate(self._module.graph.output_node().args[0])
        }
        self._returns = [x.order and inverse(x.order) for x in self._results.values()]
        self._weights = list(range(piece.weights))
        self._bound: dict[tuple[int, ...], _Bound] = {}
        self._latest: Snapshot | None = None
        self._changes = Counter[int]()
        self._calls = 0
        self._lock = threading.RLock()
        self._has_warned = False

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        with self._lock:
            bound = self._bind(arguments)
            arrays = {
                name: array_of(arguments[i]).transpose(order) if order else array_of(arguments[i])
                for i, name, order in bound.inputs
            }
            engine = bound.plans.engine(list(arrays.values()), arguments[self._tensors :])
        if isinstance(engine, Error):
            self._warn(engine)
            return list(self._module(*arguments))
        try:
            outputs = engine.run(arrays)
        except InputError:  # Such as an index out of range, for which PyTorch has its own error.
            return list(self._module(*arguments))
        pairs = zip(outputs.values(), self._returns, strict=True)
        return [torch.from_numpy(y.transpose(order) if order else y) for y, order in pairs]

    def _bind(self, arguments: Sequence[Any]) -> _Bound:
        weights = [arguments[i] for i in self._weights]
        bound = self._bound.get(addresses(weights))
        if bound is None or not bound.snapshot.holds(weights):
            self._count_changes(bound.snapshot if bound else self._latest, weights)
            bound = self._bind_anew(arguments)
        self._calls += 1
        self._latest = bound.snapshot
        return bound

    def _count_changes(self, before: Snapshot | None, weights: Sequence[Any]) -> None:
        if before is None:
            return
        if changed := before.changed():
            self._bound.pop(before.addresses, None)
        elif not (changed := before.buffers_swapped(weights)):
            return
        if self._calls > _FEW_CALLS:
            self._changes.clear()
        self._calls = 0
        self._changes.update(self._weights[i] for i in changed)
        if restless := {i for i in self._weights if self._changes[i] >= _RESTLESS_AFTER}:
            self._weights = [i for i in self._weights if i not in restless]
            self._bound.clear()

    def _bind_anew(self, arguments: Sequence[Any]) -> _Bound:
        nodes, weights = self._placeholders, [arguments[i] for i in self._weights]
        others = sorted(set(range(self._tensors)) - set(self._weights))
        given = {f"x{i}": _port(nodes[i]) for i in others}
        constants = {nodes[i]: arguments[i].detach() for i in self._weights}
        model = TorchModel(self._module, given, self._results, constants)
        key, known = addresses(weights), self._bound
        known[key] = bound = _Bound(
            Snapshot(weights, lambda: known.pop(key, None)),
            Plans(model, nodes[self._tensors :], self._options),
            [(i, name, port.order) for i, (name, port) in zip(others, given.items(), strict=True)],
        )
        return bound

    def _warn(self, refusal: Error) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"edgekiln leaves a graph to PyTorch, since {refusal}", stacklevel=2)


def _port(node: Any) -> Port:
    """With its axes as tracing found them in memory, so that a dense tensor needs no copy."""
    example = node.meta["val"]
    sizes, strides = (
        [x if isinstance(x, int) else x.node.hint for x in numbers]
        for numbers in (example.shape, example.stride())
    )
    # An axis of size 1 may have any stride, and one that repeats its elements has none.
    moving = [axis for axis, size in enumerate(sizes) if size != 1 and strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -strides[axis]))
    order = tuple(next(by_stride) if axis in moving else axis for axis in range(len(sizes)))
    return Port(node, None if order == tuple(range(len(order))) else order)
