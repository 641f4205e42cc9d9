"""Branches and loops, whose bodies are wired up by the ids of their Parameters and Results."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import control, slicing
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.closure import Closure
from edgekiln.frontends.openvino.attributes import Attributes
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.openvino.parsing import Body
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import require
from edgekiln.symbolic import minimum, product


def _body(node: Node, tag: str) -> Body:
    require(tag in node.layer.bodies, f"it has no <{tag}>")
    return node.layer.bodies[tag]


def _inner(link: Attributes) -> int:
    return link.integer("internal_layer_id")


def _outer(link: Attributes) -> int:
    return link.integer("external_port_id")


def _found(tensors: Mapping[int, Tensor], number: int) -> Tensor:
    require(number in tensors, f"its ports are not wired to its body's layer {number}")
    return tensors[number]


def _outputs(node: Node, body: Body) -> list[Attributes]:
    """In the order of the layer's ports. OpenVINO too goes by their order, not by their numbers."""
    links = sorted((link for link in body.outputs if _outer(link) >= 0), key=_outer)
    require(len(links) == len(node.layer.ports), "its outputs are not all wired to its body")
    return links


@converts("If")
def branch(node: Node) -> Sequence[Tensor]:
    def build(body: Body, _: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        given = {_inner(x): node.scope.capture(node.input(_outer(x)), closure) for x in body.inputs}
        results = node.scope.call(body.network, given, closure)
        return [_found(results, _inner(link)) for link in _outputs(node, body)]

    condition, *_ = node.inputs()
    graphs = (partial(build, _body(node, tag)) for tag in ("then_body", "else_body"))
    return control.branch(condition, *graphs)


@converts("Loop", "TensorIterator")
def loop(node: Node) -> list[Tensor]:
    return _Loop(node).run()


class _Loop:
    """A Parameter is fed whole, a slice at a time, or first from outside and then by a Result."""

    def __init__(self, node: Node) -> None:
        self.node, self.body = node, _body(node, "body")
        links = [link for link in self.body.inputs if _outer(link) >= 0]
        self.whole = {_inner(x): node.input(_outer(x)) for x in links if not x.has("axis")}
        self.sliced = {_inner(x): _slices(node.input(_outer(x)), x) for x in links if x.has("axis")}
        self.feedback = {
            x.integer("to-layer"): x.integer("from-layer") for x in self.body.back_edges
        }
        self.outputs = _outputs(node, self.body)
        self.rows = [
            x for x in self.outputs if x.has("axis") or _inner(x) not in self.feedback.values()
        ]

    def run(self) -> list[Tensor]:
        condition = self.node.input(1) if self.node.kind == "loop" else None
        loop = control.Loop(self.node.scope.builder, self._trip, self._limit(), condition)
        starts = [_found(self.whole, number) for number in self.feedback]
        results = loop.run(starts, has_rows=bool(self.rows))
        finals = dict(zip(self.feedback.values(), results, strict=False))
        stacks = iter(results[len(starts) :])
        return [
            _unstacked(next(stacks), x) if x in self.rows else finals[_inner(x)]
            for x in self.outputs
        ]

    def _limit(self) -> Tensor | None:
        if self.sliced:  # Then the slices decide, whatever count a Loop states.
            self.node.ignore_input(0)
            counts = {x.shape[0] for x in self.sliced.values()}
            require(len(counts) == 1, "its inputs differ in their numbers of slices")
            return self.node.constant(np.array(counts.pop(), object))
        require(self.node.kind == "loop", "it slices no input")
        count = self.node.indices(0).reshape().cast(DType.i64)
        if count.is_symbolic:
            return count
        return (count < 0).select(count.scalar(DType.i64.limits[1]), count)

    def _trip(self, operands: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        (trip, goes_on, *states), capture = (
            operands,
            partial(self.node.scope.capture, closure=closure),
        )
        given = dict(zip(self.feedback, states, strict=True))
        given |= {number: capture(x) for number, x in self.whole.items() if number not in given}
        given |= {n: capture(x).gather(0, trip.cast(DType.i32)) for n, x in self.sliced.items()}
        for link in self.body.inputs:
            if link.text("purpose", "") == "current_iteration":
                given[_inner(link)] = self._counter(trip, _inner(link))
        results = self.node.scope.call(self.body.network, given, closure)
        for link in self.body.outputs:
            if link.text("purpose", "") == "execution_condition":
                goes_on = _found(results, _inner(link))
        numbers = [*self.feedback.values(), *map(_inner, self.rows)]
        return [goes_on, *(_found(results, number) for number in numbers)]

    def _counter(self, trip: Tensor, number: int) -> Tensor:
        """The trip's number, in the type and shape of the Parameter that takes it."""
        require(number in self.body.network.layers, f"its body has no layer {number}")
        parameter = Node(self.body.network.layers[number], self.node.scope)
        rank = len(parameter.attributes.words("shape"))
        return trip.cast(parameter.dtype("element_type")).with_rank(rank)


def _slices(x: Tensor, link: Attributes) -> Tensor:
    """Along a new first axis, in the order that they are taken. Both ends are included."""
    axis, size = resolve_axis(link.integer("axis"), x.rank), link.integer("part_size", 1)
    stride, extent = link.integer("stride", 1), x.shape[axis]
    refuse_if(
        abs(stride) != size or size < 1, "slices that overlap or leave gaps are not supported"
    )
    ends = link.integer("start", 0), link.integer("end", -1)
    first, last = (slicing.from_start(end, extent) for end in ends[:: stride // size])
    count = (minimum(last + 1, extent) - first) // size
    x = x.slice(axis, first, count * size)
    parts = x.reshape(*x.shape[:axis], count, size, *x.shape[axis + 1 :]).move_axis(axis, 0)
    return parts.flipped(0) if stride < 0 else parts


def _unstacked(rows: Tensor, link: Attributes) -> Tensor:
    """All trips' rows joined along an axis, or else the last one."""
    if not link.has("axis"):
        trips = rows.constant(np.zeros((), np.int64)).size(rows.shape[0])
        return rows.gather(0, (trips - 1).as_positions(rows.shape[0], from_end=False))
    axis = resolve_axis(link.integer("axis"), rows.rank - 1)
    x = (rows.flipped(0) if link.integer("stride", 1) < 0 else rows).move_axis(0, axis)
    return x.reshape(*x.shape[:axis], product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
