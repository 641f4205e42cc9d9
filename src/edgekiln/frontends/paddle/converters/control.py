"""Branches and loops. In a `.pdmodel` their blocks have no results, and only write variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.closure import Closure, close_loop
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.paddle.program import Block
from edgekiln.frontends.refusal import NotConstant, refuse_if
from edgekiln.frontends.tensor import Tensor, apply_many, constant
from edgekiln.ir import require

if TYPE_CHECKING:
    from edgekiln.frontends.paddle.scope import Scope

_MOST_UNROLLED_TRIPS = 64
_MOST_TRIPS = 2**31 - 1


def _flag(x: Tensor) -> Tensor:
    require(x.type.size == 1, f"a condition cannot be {x.type}")
    return x.reshape().cast(DType.bool).at_run_time()


def _blocks(node: Node, count: int) -> Sequence[Block]:
    require(len(node.operator.blocks) == count, f"it must have {count} blocks")
    return node.operator.blocks


def _changed(node: Node) -> list[str]:
    """The variables from outside that its blocks write."""
    written = (x for block in node.operator.blocks for x in block.written())
    return list(filter(node.scope.has, dict.fromkeys(written)))


def _after(scope: Scope, block: Block, variables: Sequence[str]) -> list[Tensor]:
    scope.run(block)
    return list(map(scope.tensor, [*block.results, *variables]))


def _assign(scope: Scope, variables: Sequence[str], tensors: Sequence[Tensor]) -> None:
    require(len(variables) == len(tensors), "its block has the wrong number of values")
    for variable, tensor in zip(variables, tensors, strict=True):
        scope.define(variable, tensor)


def either(
    condition: Tensor,
    then: Callable[[Closure], Sequence[Tensor]],
    otherwise: Callable[[Closure], Sequence[Tensor]],
) -> list[Tensor]:
    """The results of the branch that is chosen at run time. They are built in this order."""
    first, second = Closure(condition.builder.origins), Closure(condition.builder.origins)
    yes, no = then(first), otherwise(second)
    _require_alike(condition, yes, no)
    captured = first.captured | second.captured
    op = ops.If(first.finish(yes, captured), second.finish(no, captured))
    return apply_many(op, condition, *captured.values()) if yes else []


def _require_alike(condition: Tensor, yes: Sequence[Tensor], no: Sequence[Tensor]) -> None:
    if [(x.dtype, x.shape) for x in yes] != [(x.dtype, x.shape) for x in no]:
        reason = "its condition must be constant, as its branches' results differ in type or shape"
        raise NotConstant(reason, condition.value)


@converts("if", inputs="Cond")
def branch(node: Node) -> Results:
    (then, otherwise), condition = _blocks(node, 2), _flag(node.input("Cond"))
    if condition.data is not None:
        return _after(node.scope, then if condition.data.item() else otherwise, [])
    changed, count = _changed(node), len(then.results)
    results = either(
        condition,
        lambda closure: _after(node.scope.inside(closure), then, changed),
        lambda closure: _after(node.scope.inside(closure), otherwise, changed),
    )
    _assign(node.scope, changed, results[count:])
    return results[:count]


@converts("conditional_block")
def conditional_block(node: Node) -> Results:
    """A skipped variable keeps its value. If it has none, `select_input` will not pick it."""
    refuse_if(not node.flag("is_scalar_condition"), "its condition must be a scalar")
    node.ignore("Input")
    (block,), condition, scope = _blocks(node, 1), _flag(node.input("Cond")), node.scope
    if condition.data is not None:
        if condition.data.item():
            scope.run(block)
        return []
    variables = node.operator.outputs.get("Out", ())
    made: list[Tensor] = []

    def run(closure: Closure) -> list[Tensor]:
        made.extend(_after(scope.inside(closure), block, variables))
        return made

    def skip(closure: Closure) -> list[Tensor]:
        return [
            scope.inside(closure).tensor(variable)
            if scope.has(variable)
            else constant(closure.builder, np.zeros((), x.dtype.numpy)).broadcast(x.shape)
            for variable, x in zip(variables, made, strict=True)
        ]

    return [either(condition, run, skip)]


@converts("select_input")
def select_input(node: Node) -> Tensor:
    variables, condition = node.variables("X"), _flag(node.input("Mask"))
    refuse_if(len(variables) != 2, "only a choice between two inputs is supported")
    if condition.data is not None:
        return node.scope.tensor(variables[condition.data.item()])
    no, yes = node.inputs()
    _require_alike(condition, [yes], [no])
    return condition.select(yes, no)


@converts("while", inputs="Condition")
def loop(node: Node) -> Results:
    """Its first trips are unrolled while the condition is known, so that a counter is constant."""
    (block,), (flag, *_), scope = _blocks(node, 1), node.variables("Condition"), node.scope
    node.ignore("X")
    changed = _changed(node)
    given = [node.input(str(position)) for position in range(1, 1 + len(block.parameters))]
    states = [scope.tensor(flag), *given, *map(scope.tensor, changed)]

    def step(scope: Scope, states: Sequence[Tensor]) -> list[Tensor]:
        _assign(scope, [*block.parameters, *changed], states[1:])
        return _after(scope, block, changed if node.is_pir else [flag, *changed])

    for _ in range(_MOST_UNROLLED_TRIPS):
        if (known := _flag(states[0]).data) is None or not known.item():
            break
        states = step(scope, states)
    if (goes_on := _flag(states[0])).data is None or goes_on.data.item():
        body, states = (
            Closure(scope.builder.origins),
            [goes_on, *(x.at_run_time() for x in states[1:])],
        )
        verdict, *after = step(scope.inside(body), [body.parameter(x.type) for x in states])
        states = close_loop(body, [_flag(verdict), *after], _MOST_TRIPS, states, can_stop=True)
    _assign(scope, changed, states[1 + len(given) :])
    return states[1 : 1 + len(given)]
