"""Groups the operators that compile into parts, each of which becomes one kernel of LiteRT's.

A delegate only says which nodes it wants, and LiteRT does the grouping. So its rule is followed
here, and the library checks the outcome before it takes a node.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgekiln.export.delegate.survey import Survey, operands
from edgekiln.frontends.tflite.parsing import Operator, Subgraph, TensorInfo

_CONTROL_FLOW = {"IF", "WHILE", "CALL_ONCE"}


@dataclass(frozen=True, eq=False)
class Part:
    nodes: Sequence[Operator]
    """Those that LiteRT hands over."""
    results: Sequence[TensorInfo]
    """Those of theirs that anything else uses."""
    operators: Sequence[Operator]
    """What is compiled: the nodes, with every operand that is known by now as a constant."""
    inputs: Sequence[TensorInfo]
    outputs: Sequence[TensorInfo]
    """The results, less any weights. Only other parts use those, and each has its own copy."""


def parts(subgraph: Subgraph, survey: Survey) -> list[Part]:
    readers: dict[TensorInfo | None, list[Operator | None]] = defaultdict(list)
    for operator in subgraph.operators:
        for info in operator.inputs:
            readers[info].append(operator)
    for info in subgraph.outputs:
        readers[info].append(None)

    weights = _weights(subgraph, survey)
    taken = {x for x in subgraph.operators if x not in survey.left}
    for operator in reversed(subgraph.operators):  # LiteRT unpacks the weights that it needs.
        if any(x in weights and not taken.issuperset(readers[x]) for x in operator.outputs):
            taken.discard(operator)

    def part(nodes: Sequence[Operator]) -> Part:
        own, made = set(nodes), [x for node in nodes for x in node.outputs]
        results = [x for x in made if not own.issuperset(readers[x])]
        computed = {x for x in made if x not in weights}
        working = [node for node in nodes if not computed.isdisjoint(node.outputs)]
        operators = _with_constants(working, computed, survey)
        read = dict.fromkeys(x for operator in operators for x in operands(operator))
        inputs = [x for x in read if x not in computed and x in survey.shapes]
        return Part(nodes, results, operators, inputs, [x for x in results if x in computed])

    while True:
        found = list(map(part, _groups(subgraph.operators, taken)))
        if not (idle := [x for x in found if not x.outputs]):
            return found
        taken.difference_update(*(x.nodes for x in idle))


def _weights(subgraph: Subgraph, survey: Survey) -> set[TensorInfo]:
    """Results that come from stored constants alone. A shape is not one, as it can be resized."""
    weights: set[TensorInfo] = set()
    for operator in subgraph.operators:
        is_folded = all(x in survey.constants for x in operator.outputs)
        if is_folded and weights.issuperset(operands(operator)):
            weights.update(operator.outputs)
    return weights


def _with_constants(
    operators: Sequence[Operator], computed: Collection[TensorInfo], survey: Survey
) -> list[Operator]:
    stored: dict[TensorInfo | None, TensorInfo] = {}
    for info in {x for operator in operators for x in operands(operator) if x not in computed}:
        if (array := survey.constants.get(info)) is not None:
            data = np.frombuffer(array.tobytes(), np.uint8)
            stored[info] = replace(info, shape=array.shape, stored=data)
    return [replace(x, inputs=tuple(stored.get(y, y) for y in x.inputs)) for x in operators]


def _groups(operators: Sequence[Operator], taken: Collection[Operator]) -> Iterator[list[Operator]]:
    """The two sides take turns, starting with the first operator's, and do all that is ready.

    Operators that may have side effects keep their order.
    """
    turns: dict[int, list[Operator]] = defaultdict(list)
    made_in: dict[TensorInfo | None, int] = {}
    last_effect = 0
    for operator in operators:
        has_effects = _may_have_effects(operator)
        turn = max([last_effect * has_effects, *(made_in.get(x, 0) for x in operator.inputs)])
        is_second_side = (operator in taken) != (operators[0] in taken)
        turn += (turn + is_second_side) % 2
        turns[turn].append(operator)
        made_in.update(dict.fromkeys(operator.outputs, turn))
        last_effect = turn if has_effects else last_effect
    return (group for _, group in sorted(turns.items()) if group[0] in taken)


def _may_have_effects(operator: Operator) -> bool:
    tensors = *filter(None, operator.inputs), *operator.outputs
    return operator.kind in _CONTROL_FLOW or any(x.element_type == "resource" for x in tensors)
