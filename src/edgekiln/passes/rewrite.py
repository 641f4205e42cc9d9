"""The driver of local rewrites.

A rule is a small function that looks at one node and returns its replacement, or None. It builds
the replacement with the `Rewriter`, which folds and rewrites each new node in turn.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import TypeAlias

from edgekiln.ir import Builder, Graph, Node, Op, Value, fold
from edgekiln.ops import Conv, Map, MatMul, Pointwise, Reindex

Replacement: TypeAlias = Value | tuple[Value, ...] | None

_STEPS = (Map("floor"), Map("ceil"), Map("round"))
_MOST_STEPS = 32
_MOST_ORIGINS = 16  # Or a chain that collapses into one node would take quadratic time.


@dataclass(frozen=True)
class Rule:
    root: type | UnionType
    function: Callable[[Rewriter, Node], Replacement]
    rounds: bool


def rule(
    root: type | UnionType, *, rounds: bool = False
) -> Callable[[Callable[[Rewriter, Node], Replacement]], Rule]:
    """Declare a rule for nodes whose op is a `root`. One that `rounds` may change last bits."""
    return lambda function: Rule(root, function, rounds)


class Rewriter(Builder):
    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__()
        self._rules = rules
        self._uses: Counter[Value] = Counter()
        self._stored: set[Value] = set()
        self._may_round = True

    def run(self, graph: Graph) -> Graph:
        """One sweep. Nodes that were replaced are left behind, dead."""
        users, brittle = graph.users(), _brittle_values(graph)
        values = {value: self.input(value.name, value.type) for value in graph.inputs}
        for node in graph.nodes:
            self._may_round = brittle.isdisjoint(node.results)
            self.copy(node, [values[value] for value in node.inputs])
            for old, new in zip(node.results, self._rewritten(self.nodes[-1]), strict=True):
                values[old] = new
                new.name = new.name or old.name
                self._uses[new] += len(users[old])
                if any(
                    user and not isinstance(user.op, Pointwise | Reindex) for user in users[old]
                ):
                    self._stored.add(new)
        return self.finish({name: values[value] for name, value in graph.outputs.items()})

    def apply_many(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        if folded := fold(self, op, inputs):
            return folded
        super().apply_many(op, *inputs)
        return self._rewritten(self.nodes[-1])

    def map(self, function: str, *operands: Value) -> Value:
        return self.apply(Map(function), *operands)

    def used_once(self, value: Value) -> bool:
        """Whether replacing a user of `value` frees it. This guides profit, never correctness."""
        return self._uses[value] <= 1

    def is_stored(self, value: Value) -> bool:
        """Whether some kernel reads `value` from memory, however its other users fuse."""
        return value in self._stored

    def _rewritten(self, node: Node) -> tuple[Value, ...]:
        mark = len(self.nodes)
        for candidate in self._rules:
            applies = isinstance(node.op, candidate.root) and candidate.rounds <= self._may_round
            if applies and (new := candidate.function(self, node)):
                results = new if isinstance(new, tuple) else (new,)
                _inherit_origins(node, self.nodes[mark:])
                if mark == len(self.nodes):
                    self._uses.subtract(results)  # A bypassed node no longer uses its operand.
                return results
        return node.results


def pointwise_steps(value: Value) -> list[Value]:
    """The value and the nearest of those that it is computed from, element by element."""
    found = [value]
    for x in found:
        if isinstance(x.op, Pointwise) and len(found) < _MOST_STEPS:
            found += [operand for operand in x.operands if operand not in found]
    return found


def _brittle_values(graph: Graph) -> set[Value]:
    """The values on their way into a step function, which can turn a last bit into a whole one.

    `floor(x / 3)` must not become `floor(x * 0.33333334)`.
    """
    brittle: set[Value] = set()
    for node in reversed(graph.nodes):
        is_step = node.op in _STEPS or not all(x.dtype.is_float for x in node.results)
        # Long sums round differently from engine to engine anyway.
        if is_step or not (brittle.isdisjoint(node.results) or isinstance(node.op, Conv | MatMul)):
            brittle.update(node.inputs)
    return brittle


def _inherit_origins(replaced: Node, created: Sequence[Node]) -> None:
    """New nodes stand for the one replaced and for the operands that they swallowed."""
    kept = {value for node in created for value in node.inputs}
    swallowed = [v.producer for v in replaced.inputs if v.producer and v.operands and v not in kept]
    for node in created:
        if not node.origins:
            sources = sorted([*swallowed, replaced], key=lambda n: type(n.op) is not type(node.op))
            names = dict.fromkeys(name for source in sources for name in source.origins)
            node.origins = tuple(names)[:_MOST_ORIGINS]
