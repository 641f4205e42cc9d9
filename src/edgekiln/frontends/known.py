"""Operands that must not wait for run time, such as shapes and axes."""

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.frontends.refusal import NotConstant
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import Value
from edgekiln.ops import Dequantize

_MOST_DEPTH = 8


def known(x: Tensor, what: str) -> Array:
    """The elements, which may hold symbolic dimensions."""
    if (data := _worked_out(x.value)) is None:
        raise NotConstant(f"its {what} must be constant, not computed at run time", x.value)
    return data


def _worked_out(value: Value, depth: int = _MOST_DEPTH) -> Array | None:
    """A Dequantize of constants waits, since it may give weights. Here its result is needed."""
    if value.constant is not None or not (value.producer and value.type.is_static and depth):
        return value.constant
    op, operands = value.producer.op, []
    for operand in value.operands:
        if (data := _worked_out(operand, depth - 1)) is None:
            return None
        operands.append(data)
    if not (op.folds or isinstance(op, Dequantize)):
        return None
    with np.errstate(all="ignore"):
        results = op.reference(*operands)
    is_one_of_many = isinstance(results, tuple)
    return np.asarray(results[value.producer.results.index(value)] if is_one_of_many else results)
