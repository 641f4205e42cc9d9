"""Branches and loops. In a `.pdmodel` their blocks have no results, and only write variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.frontends import control
from edgekiln.frontends.closure import Closure, Step
from edgekiln.frontends.paddle.converters.registry import Results, converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.paddle.program import Block
from edgekiln.frontends.refusal import NotConstant, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.ir import require

if TYPE_CHECKING:
    from edgekiln.frontends.paddle.scope import Scope

_MOST_UNROLLED_TRIPS = 64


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


@converts("if", inputs="Cond")
def branch(node: Node) -> Results:
    blocks, condition, changed = _blocks(node, 2), _flag(node.input("Cond")), _changed(node)

    def graph(block: Block) -> Step:
        return lambda _, closure: _after(node.scope.inside(closure), block, changed)

    results, count = control.branch(condition, *map(graph, blocks)), len(blocks[0].results)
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

    def run(_: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        made.extend(_after(scope.inside(closure), block, variables))
        return made

    def skip(_: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        inner = scope.inside(closure)
        return [
            inner.tensor(variable)
            if scope.has(variable)
            else constant(inner.builder, np.zeros((), x.dtype.numpy)).broadcast(x.shape)
            for variable, x in zip(variables, made, strict=True)
        ]

    return [control.branch(condition, run, skip)]


@converts("select_input")
def select_input(node: Node) -> Tensor:
    variables, condition = node.variables("X"), _flag(node.input("Mask"))
    refuse_if(len(variables) != 2, "only a choice between two inputs is supported")
    if condition.data is not None:
        return node.scope.tensor(variables[condition.data.item()])
    no, yes = node.inputs()
    if no.type != yes.type:
        reason = f"its mask must be constant, as it chooses between {no.type} and {yes.type}"
        raise NotConstant(reason, condition.value)
    return condition.select(yes, no)


@converts("while", inputs="Condition")
def loop(node: Node) -> Results:
    """Its first trips are unrolled while the condition is known, so that a counter is constant."""
    (block,), (flag, *_), scope = _blocks(node, 1), node.variables("Condition"), node.scope
    node.ignore("X")
    changed = _changed(node)
    given = [node.input(str(position)) for position in range(1, 1 + len(block.parameters))]
    goes_on, states = _flag(scope.tensor(flag)), [*given, *map(scope.tensor, changed)]

    def step(states: Sequence[Tensor], closure: Closure | None) -> list[Tensor]:
        _assign(inner := scope.inside(closure), [*block.parameters, *changed], states)
        verdict, *after = _after(inner, block, changed if node.is_pir else [flag, *changed])
        return [_flag(verdict), *after]

    for _ in range(_MOST_UNROLLED_TRIPS):
        if goes_on.data is None or not goes_on.data.item():
            break
        goes_on, *states = step(states, None)
    if goes_on.data is None or goes_on.data.item():
        rest = control.Loop(scope.builder, lambda x, closure: step(x[2:], closure), None, goes_on)
        states = rest.run([x.at_run_time() for x in states], has_rows=False)
    _assign(scope, changed, states[len(given) :])
    return states[: len(given)]
