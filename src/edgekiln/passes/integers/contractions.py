"""Rules that give an integer convolution or product the operands that its instruction takes."""

from dataclasses import replace

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node, Value
from edgekiln.ops import Conv, MatMul, Pad, Recode
from edgekiln.ops.bounds import bounds_of
from edgekiln.passes.integers.term import Term
from edgekiln.passes.rewrite import Replacement, Rewriter, Rule, rule
from edgekiln.schedule.instructions import choose_route
from edgekiln.targets import Instruction, Target

_BYTES = (DType.u8, DType.i8)


def centred_bytes(node: Node) -> tuple[Value, Recode] | None:
    """If the node is a contraction of bytes less their zero point: those, and the subtraction."""
    if not isinstance(node.op, Conv | MatMul) or not isinstance(op := node.inputs[0].op, Recode):
        return None
    (x,) = node.inputs[0].operands
    return (x, op) if x.dtype in _BYTES and op.dtype == DType.i16 else None


def byte_instruction(node: Node, target: Target) -> Instruction | None:
    """The instruction on bytes, if the target has one that is exact for the node's weights."""
    weights = node.inputs[1]
    if weights.constant is None or not bounds_of(weights).fit(DType.i8):
        return None
    is_conv, data = isinstance(node.op, Conv), weights.constant.astype(np.int8)
    lanewise = isinstance(node.op, Conv) and node.op.groups > 1 == data.shape[1]
    along_last = np.moveaxis(data, 1 if is_conv else -2, -1)
    for left in _BYTES:
        i = choose_route(target, left, along_last, DType.i32, lanewise=lanewise).instruction
        if i.k > 1 and not (i.partial and along_last.shape[-1] % i.k):
            return i
    return None


def rules(target: Target) -> tuple[Rule, ...]:
    @rule(Conv | MatMul)
    def multiply_bytes(b: Rewriter, node: Node) -> Replacement:
        """Σ (x - z) w = Σ x w - z Σ w, once any padding has been filled with z."""
        found, weights = centred_bytes(node), node.inputs[1].constant
        instruction = found and byte_instruction(node, target)
        if not (found and instruction and weights is not None):
            return None
        (x, centre), op = found, node.op
        least, most = x.dtype.limits
        if x.dtype != instruction.left or not least <= -centre.offset <= most:
            return None
        if isinstance(op, Conv) and (centre.offset or _joins_columns(op, weights, instruction)):
            x = b.apply(Pad((0, 0, *op.before), (0, 0, *op.after), -centre.offset), x)
            op = replace(op, before=(0, 0), after=(0, 0))
        sums = Term(b, b.apply(op, x, b.constant(weights.astype(np.int8))))
        return (sums + (centre.offset * _totals(node, weights)).astype(np.int32)).value

    return multiply_bytes, multiply_shorts


@rule(Conv | MatMul)
def multiply_shorts(b: Rewriter, node: Node) -> Replacement:
    x, weights = node.inputs
    if x.dtype == DType.i16 and weights.dtype in _BYTES and weights.constant is not None:
        return b.apply(node.op, x, b.constant(weights.constant.astype(np.int16)))
    return None


def _joins_columns(op: Conv, weights: Array, instruction: Instruction) -> bool:
    """With very few channels, a kernel reads a window's row as one run, which must be whole."""
    return op.groups == 1 and weights.shape[1] < instruction.k


def _totals(node: Node, weights: Array) -> Array:
    if isinstance(node.op, Conv):
        return np.asarray(weights.sum((1, 2, 3), np.int64)).reshape(1, -1, 1, 1)
    return np.asarray(weights.sum(-2, np.int64, keepdims=True))
