"""Branches and loops."""

from collections.abc import Sequence

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.closure import Step, close_loop, scan
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import NotConstant, NotForAllSizes, Unsupported, fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, apply_many, concat, constant
from edgekiln.ir import InvalidGraph, require
from edgekiln.symbolic import Dim, maximum, upper

MOST_TRIPS = 2**31 - 1
MOST_OPEN_ROWS = 1 << 14
"""The rows planned for each result of a loop that states no useful bound."""
MOST_OPEN_BYTES = 1 << 30
"""For all its results together. Large rows are fewer."""
_MOST_UNROLLED_TRIPS = 256


def _flag(x: Tensor) -> Tensor:
    require((x.dtype, x.type.size) == (DType.bool, 1), f"a condition cannot be {x.type}")
    return x.reshape()


def _is_true(flag: Tensor) -> bool:
    return flag.data is not None and bool(flag.data.item())


@converts("If")
def branch(node: Node) -> Sequence[Tensor]:
    graphs = node.graph("then_branch"), node.graph("else_branch")
    condition = _flag(node.input())
    if condition.data is not None:
        return graphs[not _is_true(condition)]([], None)
    then, otherwise = node.closure(), node.closure()
    # A branch may suit only the shapes that come with its condition, which must then be known.
    try:
        yes, no = graphs[0]([], then), graphs[1]([], otherwise)
    except (InvalidGraph, NotForAllSizes) as fault:
        reason = f"its condition must be constant, as a branch does not fit the shapes: {fault}"
        raise NotConstant(reason, condition.value) from None
    require([x.dtype for x in yes] == [x.dtype for x in no], "its branches' results differ in type")
    if [x.shape for x in yes] != [x.shape for x in no]:
        reason = "its condition must be constant, as its branches' results differ in shape"
        raise NotConstant(reason, condition.value)
    captured = then.captured | otherwise.captured
    op = ops.If(then.finish(yes, captured), otherwise.finish(no, captured))
    return apply_many(op, condition, *captured.values())


@converts("Loop")
def loop(node: Node) -> Sequence[Tensor]:
    body = node.graph("body")
    carried = node.inputs_from(2)
    try:
        return _rolled(node, body, carried)
    except Unsupported:
        # Trip by trip, the counter is a constant and a state may change its shape.
        if node.has_input(0) and (results := _unrolled(node, body, carried)):
            return results
        raise


def _rolled(node: Node, body: Step, carried: Sequence[Tensor]) -> list[Tensor]:
    """The core loop's states are whether to go on, the trips so far, and then the node's own."""
    has_rows = len(node.outputs) > len(carried)
    limit = node.optional(0)
    require(limit is None or limit.type.size == 1, "its trip count must be one integer")
    trips = _planned_trips(node, has_rows)
    start = node.constant(np.array(0, np.int64))
    may_start = _flag(node.input(1)) if node.has_input(1) else node.constant(np.array(True))

    inside = node.closure()
    _, trip, *states = (inside.parameter(x.type) for x in (may_start, start, *carried))
    true = constant(inside.builder, np.array(True))
    verdict, *results = body([trip, true, *states], inside)
    goes_on = _flag(verdict) if node.has_input(1) else true
    if trips is None and limit is not None:
        may_start = may_start.map("and", start < limit.reshape())
        goes_on = goes_on.map("and", trip + 1 < inside.capture(limit).reshape())
    can_stop = not (_is_true(may_start) and _is_true(goes_on))
    require(can_stop or trips is not None, "it never ends")

    bound = _open_trips(results[len(carried) :]) if trips is None else trips
    is_unfinished, count, *outputs = close_loop(
        inside,
        [goes_on, trip + 1, *results],
        bound,
        [may_start, start, *carried],
        can_stop=can_stop,
    )
    finals, stacks = outputs[: len(carried)], outputs[len(carried) :]
    if trips is None:
        problem = f"the loop did not end within {bound} trips"
        finals = [x.checked(~is_unfinished, problem) for x in finals]
        count = count.checked(~is_unfinished, problem)
    return [*finals, *(x.trimmed(0, count) if can_stop else x for x in stacks)]


def _planned_trips(node: Node, has_rows: bool) -> Dim | None:
    """The stated trip count, unless it is better tested as the loop runs."""
    if not node.has_input(0) or (node.input(0).data is None and not has_rows):
        return None
    trips = maximum(_trip_count(node), 0)
    # Exporters write a while loop with the largest count that they can think of.
    return trips if upper(trips) < MOST_TRIPS else None


def _open_trips(rows: Sequence[Tensor]) -> int:
    """As many trips as there is room for, if each adds these rows."""
    size = max(sum(upper(row.type.size) * row.dtype.size for row in rows), 1)
    return min(max(MOST_OPEN_BYTES // size, 1), MOST_OPEN_ROWS) if rows else MOST_TRIPS


def _trip_count(node: Node) -> Dim:
    require(node.input(0).dtype == DType.i64, "its trip count must be int64")
    count: Dim = node.known(0, "trip count").item()
    return count


def _unrolled(node: Node, body: Step, carried: Sequence[Tensor]) -> list[Tensor] | None:
    """None unless the trips are few and known."""
    if node.has_input(1) and not node.known(1, "condition").item():
        return None
    trips, true = _trip_count(node), node.constant(np.array(True))
    if not isinstance(trips, int) or not 0 < trips <= _MOST_UNROLLED_TRIPS:
        return None
    states, rows = list(carried), []
    for trip in range(trips):
        verdict, *results = body([node.constant(np.array(trip, np.int64)), true, *states], None)
        states = results[: len(carried)]
        rows.append(results[len(carried) :])
        if node.has_input(1) and not _is_true(_flag(verdict)):
            if verdict.data is None:
                return None
            break
    return [*states, *map(_stack, zip(*rows, strict=True))]


def _stack(rows: Sequence[Tensor]) -> Tensor:
    return concat([row.reshape(1, *row.shape) for row in rows], 0)


@converts("Scan")
def scan_sequences(node: Node) -> Sequence[Tensor]:
    body, count = node.graph("body"), node.integer("num_scan_inputs")
    if node.opset < 9:
        return _scan_batches(node, body, count)
    states, sequences = _split(node.inputs(), count)
    input_ways = _ways(node, "scan_input", count)
    output_ways = _ways(node, "scan_output", len(node.outputs) - len(states))
    ordered = [
        _directed(_moved(x, resolve_axis(axis, x.rank), 0), is_reversed)
        for x, (axis, is_reversed) in zip(sequences, input_ways, strict=True)
    ]
    results = scan(body, states, ordered)
    stacks = [
        _moved(_directed(x, is_reversed), 0, resolve_axis(axis, x.rank))
        for x, (axis, is_reversed) in zip(results[len(states) :], output_ways, strict=True)
    ]
    return [*results[: len(states)], *stacks]


def _scan_batches(node: Node, body: Step, count: int) -> list[Tensor]:
    """The first version, in which every tensor has a batch axis."""
    refuse_if(node.has_input(0), "sequence lengths are not supported")
    operands = node.inputs_from(1)
    _split(operands, count)
    directions = node.integers("directions", [0] * count)
    require(all(x.rank for x in operands), "an input lacks the batch axis")
    batch = fixed(operands[0].shape[0], "the batch size")
    refuse_if(not 0 < batch <= _MOST_UNROLLED_TRIPS, f"a batch of {batch} is not supported")
    results = []
    for item in range(batch):
        states, sequences = _split([x.slice(0, item, 1).squeeze([0]) for x in operands], count)
        ordered = [_directed(*pair) for pair in zip(sequences, directions, strict=True)]
        results.append(scan(body, states, ordered))
    return list(map(_stack, zip(*results, strict=True)))


def _split(operands: Sequence[Tensor], count: int) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """The states and the sequences."""
    require(0 < count <= len(operands), f"it cannot scan {count} of {len(operands)} inputs")
    require(all(x.rank for x in operands[-count:]), "it cannot scan a scalar")
    return operands[:-count], operands[-count:]


def _ways(node: Node, prefix: str, count: int) -> list[tuple[int, int]]:
    """The axis and the direction of each sequence."""
    axes, directions = (node.integers(f"{prefix}_{x}", [0] * count) for x in ("axes", "directions"))
    require(len(axes) == len(directions) == count, f"each {prefix} needs one axis and direction")
    return list(zip(axes, directions, strict=True))


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return x.transpose(*order)


def _directed(x: Tensor, is_reversed: int) -> Tensor:
    return x.slice(0, x.shape[0] - 1, x.shape[0], -1) if is_reversed else x
