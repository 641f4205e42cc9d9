"""Operators that run other subgraphs."""

from collections.abc import Sequence

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.closure import Closure, close_loop
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, apply_many
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.frontends.tflite.parsing import Subgraph
from edgekiln.ir import require

_MOST_TRIPS = 2**31 - 1
_MOST_FOLDED_TRIPS = 1 << 12
"""A loop over constants is run by the compiler, which must not hang."""


def _flag(results: Sequence[Tensor]) -> Tensor:
    is_flag = [(x.dtype, x.type.size) for x in results] == [(DType.bool, 1)]
    require(is_flag, "its condition must be one bool")
    return results[0].reshape()


@converts("STABLEHLO_COMPOSITE", takes_quantized=True)
def composite(node: Node) -> list[Tensor]:
    callee = node.scope.subgraph(node.options(options.Composite).decomposition_subgraph)
    return node.scope.call(callee, node.builder, node.inputs())


@converts("IF")
def branch(node: Node) -> list[Tensor]:
    settings, condition, given = node.options(options.If), _flag([node.input()]), node.inputs()[1:]
    callees = list(map(node.scope.subgraph, (settings.then_subgraph, settings.else_subgraph)))
    if condition.data is not None:
        return node.scope.call(callees[not condition.data], node.builder, given)
    then, otherwise = closures = [Closure(node.builder.origins) for _ in callees]
    yes, no = (
        node.scope.call(callee, closure.builder, list(map(closure.capture, given)))
        for callee, closure in zip(callees, closures, strict=True)
    )
    refuse_if([x.shape for x in yes] != [x.shape for x in no], "its branches' shapes differ")
    op = ops.If(then.finish(yes, then.captured), otherwise.finish(no, then.captured))
    return apply_many(op, condition, *then.captured.values())


@converts("WHILE")
def loop(node: Node) -> list[Tensor]:
    settings, given = node.options(options.While), node.inputs()
    test, step = map(node.scope.subgraph, (settings.cond_subgraph, settings.body_subgraph))
    require(len(given) == len(step.inputs) == len(step.outputs), "its body does not fit its inputs")
    may_start = _flag(node.scope.call(test, node.builder, given))
    varying = _varying(step)

    body = Closure(node.builder.origins)
    body.parameter(may_start.type)
    before = [
        body.parameter(x.type) if i in varying else body.capture(x) for i, x in enumerate(given)
    ]
    after = node.scope.call(step, body.builder, before)
    goes_on = _flag(node.scope.call(test, body.builder, after))

    trips = _MOST_FOLDED_TRIPS if all(x.data is not None for x in given) else _MOST_TRIPS
    is_unfinished, *finals = close_loop(
        body,
        [goes_on, *(after[i] for i in varying)],
        trips,
        [may_start, *(given[i] for i in varying)],
        can_stop=True,
    )
    for i, final in zip(varying, finals, strict=True):
        given[i] = final.checked(~is_unfinished, f"the loop did not end within {trips} trips")
    return given


def _varying(step: Subgraph) -> list[int]:
    """The positions of true states. Weights, too, are passed in and out, but stay constants."""
    pairs = enumerate(zip(step.inputs, step.outputs, strict=True))
    return [i for i, (before, after) in pairs if before is not after]
