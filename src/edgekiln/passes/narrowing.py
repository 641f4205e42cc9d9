"""Lower precision, on request: contractions take 16-bit floats.

With fp16 their sums are f16 too, and so are the cheap steps between them. With bf16 the sums are
f32. All else stays in f32, since sums of squares and exponentials need its range or its digits.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.ir import Builder, Graph, Node, Value
from edgekiln.ops import Cast, Concat, Conv, Gather, Map, MatMul, Pad, Pool, Reindex, Split
from edgekiln.passes import early_layers, no_ops
from edgekiln.passes.cleanup import fold_constants
from edgekiln.passes.integers.recoding import widen_for_each_reader
from edgekiln.passes.manager import Pass, only_where, rewriting
from edgekiln.passes.rewrite import Replacement, Rewriter, rule
from edgekiln.schedule.instructions import SHORT_PIXEL
from edgekiln.symbolic import upper
from edgekiln.targets import Target

_WIDE = Cast(DType.f32)
_HALVES = DType.f16, DType.bf16
_CHEAP = {Map(function) for function in ("add", "sub", "max", "min")}
_LEAST_WINOGRAD_CHANNELS = 32
_LEAST_TABLE = 1 << 16

_Narrowed = Callable[[Node], tuple[int, ...]]
"""Gives the positions of the operands that a node is to take narrow."""


def passes(precision: str, target: Target) -> tuple[Pass, ...]:
    if precision == "fp32":
        return ()
    dtype, narrowed = DType.f16, _in_f16
    if precision == "bf16":
        dtype, narrowed = DType.bf16, _in_bf16 if target.has_bf16_arithmetic else _weights
    return only_where(
        _is_float,
        Pass("narrow_operands", partial(narrow_operands, dtype=dtype, narrowed=narrowed)),
        rewriting("keep_narrow", fold_constants, *no_ops.RULES, narrow_sooner, widen_later),
        Pass("widen_halves_for_each_reader", widen_for_each_reader),
    )


def for_gpu(precision: str) -> tuple[Pass, ...]:
    """There f16 is only stored and multiplied. Every sum and every epilogue is in f32."""
    if precision == "fp32":
        return ()
    return (
        Pass("narrow_operands", partial(narrow_operands, dtype=DType.f16, narrowed=_products)),
        rewriting("keep_narrow", fold_constants, *no_ops.RULES, narrow_sooner, _MOVE_NARROW),
        Pass("widen_halves_for_each_reader", widen_for_each_reader),
    )


def _is_float(graph: Graph) -> bool:
    products = (node for node in graph.nodes if isinstance(node.op, Conv | MatMul))
    return all(node.result.dtype.is_float for node in products)


def _fits_f16(value: Value) -> bool:
    data = value.constant
    return data is None or not (np.abs(data[np.isfinite(data)]) > np.finfo(np.float16).max).any()


def _products(node: Node) -> tuple[int, ...]:
    is_product = isinstance(node.op, Conv | MatMul) and node.result.dtype == DType.f32
    return (0, 1) if is_product and all(map(_fits_f16, node.inputs)) else ()


def _in_f16(node: Node) -> tuple[int, ...]:
    """Winograd saves more than f16 does, and rounds too much to have both."""
    op = node.op
    is_3_by_3 = isinstance(op, Conv) and op == Conv(size=(3, 3), before=op.before, after=op.after)
    if is_3_by_3 and min(node.inputs[1].type.static_shape[:2]) >= _LEAST_WINOGRAD_CHANNELS:
        return ()
    return _products(node)


def _weights(node: Node) -> tuple[int, ...]:
    """Those of dense layers, and large tables. A depthwise layer has too few to matter."""
    position = 0 if isinstance(node.op, Gather) else 1
    if not isinstance(node.op, Conv | MatMul | Gather) or node.result.dtype != DType.f32:
        return ()
    if (data := node.inputs[position].constant) is None:
        return ()
    is_depthwise = isinstance(node.op, Conv) and node.op.groups > 1 == data.shape[1]
    is_small_table = isinstance(node.op, Gather) and data.size < _LEAST_TABLE
    return () if is_depthwise or is_small_table else (position,)


def _in_bf16(node: Node) -> tuple[int, ...]:
    """An image's few channels would leave an instruction mostly empty."""
    weights = _weights(node)
    if isinstance(node.op, Conv) and upper(node.inputs[1].shape[1]) < SHORT_PIXEL:
        return ()
    return (0, 1) if weights == (1,) else weights


def narrow_operands(graph: Graph, dtype: DType, narrowed: _Narrowed) -> Graph:
    """A map that is multiplied is stored only narrow, if its other readers can bear that."""
    b, narrow = Builder(), Cast(dtype)
    spared = early_layers.kept_wide(graph) if dtype == DType.bf16 else set()
    scaled = early_layers.worth_scaling(graph) if dtype == DType.bf16 else set()
    chosen = {node: narrowed(node) for node in graph.nodes if node not in spared}
    stored = {x for node in chosen for i in chosen[node] if (x := node.inputs[i]).operands}
    stored &= _tolerant(graph)
    values = {value: b.input(value.name, value.type) for value in graph.inputs}
    for node in graph.nodes:
        b.origins, operands = node.origins, [values[x] for x in node.inputs]
        if positions := chosen.get(node):
            factor = None
            if node in scaled and (weights := node.inputs[1].constant) is not None:
                operands[1], factor = early_layers.scale_weights(b, node, weights)
            operands = [b.apply(narrow, x) if i in positions else x for i, x in enumerate(operands)]
            result = b.apply(_WIDE, b.apply(node.op, *operands))
            results: tuple[Value, ...] = (
                b.apply(Map("mul"), result, factor) if factor else result,
            )
        else:
            results = b.copy(node, operands)
        for old, new in zip(node.results, results, strict=True):
            values[old] = b.apply(_WIDE, b.apply(narrow, new)) if old in stored else new
            values[old].name = old.name
    return b.finish({name: values[value] for name, value in graph.outputs.items()})


def _tolerant(graph: Graph) -> set[Value]:
    """The values that only contractions, residual sums and pools read, perhaps after moves."""
    users, found = graph.users(), set[Value]()

    def bears(node: Node | None) -> bool:
        if node is None or isinstance(node.op, Reindex | Concat | Split | Pad):
            return node is not None and found.issuperset(node.results)
        is_residual = node.op == Map("add") and all(x.constant is None for x in node.inputs)
        return is_residual or isinstance(node.op, Conv | MatMul | Pool)

    for node in reversed(graph.nodes):
        found.update(x for x in node.results if all(map(bears, users[x])))
    return found


def _narrow_form(value: Value) -> Value | None:
    is_widened = value.op == _WIDE and value.operands[0].dtype in _HALVES
    return value.operands[0] if is_widened else None


@rule(Cast)
def narrow_sooner(b: Rewriter, node: Node) -> Replacement:
    (x,), dtype = node.inputs, node.result.dtype
    if dtype not in _HALVES:
        return None
    if isinstance(x.op, Reindex | Concat) and b.used_once(x):
        return b.apply(x.op, *(b.apply(node.op, part) for part in x.operands))
    return found if (found := _narrow_form(x)) and found.dtype == dtype else None


@rule(Map | Pool | Reindex | Concat | Split | Pad)
def widen_later(b: Rewriter, node: Node) -> Replacement:
    """Moves take either type, and only f16 has arithmetic."""
    op, live = node.op, [_narrow_form(x) for x in node.inputs if x.constant is None]
    dtypes = {x.dtype if x else None for x in live}
    if len(dtypes) != 1 or (dtype := dtypes.pop()) is None:
        return None
    is_cheap = op in _CHEAP or (isinstance(op, Pool) and op.kind == "max")
    if isinstance(op, Map | Pool) and not (is_cheap and dtype == DType.f16):
        return None
    if (isinstance(op, Pad) and op.value != 0) or not all(map(_fits_f16, node.inputs)):
        return None
    operands = (b.apply(Cast(dtype), x) for x in node.inputs)
    return tuple(b.apply(_WIDE, x) for x in b.apply_many(op, *operands))


_MOVE_NARROW = replace(widen_later, root=Pool | Reindex | Concat | Split | Pad)
