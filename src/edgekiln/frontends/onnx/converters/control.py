"""Branches and loops."""

from collections.abc import Sequence

from edgekiln.frontends import control
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.closure import Step, scan
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require


@converts("If")
def branch(node: Node) -> Sequence[Tensor]:
    graphs = node.graph("then_branch"), node.graph("else_branch")
    return control.branch(node.input(), *graphs)


@converts("Loop")
def loop(node: Node) -> Sequence[Tensor]:
    body, carried = node.graph("body"), node.inputs_from(2)
    loop = control.Loop(node.builder, body, node.optional(0), node.optional(1))
    return loop.run(carried, has_rows=len(node.outputs) > len(carried))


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
    refuse_if(not 0 < batch <= control.MOST_UNROLLED_TRIPS, f"a batch of {batch} is not supported")
    results = []
    for item in range(batch):
        states, sequences = _split([x.slice(0, item, 1).squeeze([0]) for x in operands], count)
        ordered = [_directed(*pair) for pair in zip(sequences, directions, strict=True)]
        results.append(scan(body, states, ordered))
    return list(map(control.stack, zip(*results, strict=True)))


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
