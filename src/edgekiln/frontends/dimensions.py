"""Shape arithmetic on arrays that hold symbolic dimensions.

A result here is right for every value that the symbols may take. What cannot be proved is refused.
"""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from edgekiln import ops
from edgekiln.dtypes import Array, DType
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.ir import Op, require
from edgekiln.symbolic import Dim, Expr, bounds, lower, maximum, minimum, upper


def is_less(left: Dim, right: Dim) -> bool:
    lo, hi = bounds(left - right)
    refuse_if(lo < 0 <= hi, f"whether {left} < {right} depends on the input's size")
    return hi < 0


def is_equal(left: Dim, right: Dim) -> bool:
    lo, hi = bounds(left - right)
    refuse_if(lo <= 0 <= hi and lo != hi, f"whether {left} = {right} depends on the input's size")
    return lo == hi == 0


def settle(dims: Array, dtype: DType) -> Array:
    """An ordinary array if no symbol is left. Otherwise `dims`, which `dtype` must hold exactly."""
    if not any(isinstance(dim, Expr) for dim in dims.flat):
        return dims.astype(np.int64).astype(dtype.numpy)
    least, most = _exact_range(dtype)
    for dim in dims.flat:
        refuse_if(lower(dim) < least or upper(dim) > most, f"{dim} may not fit in {dtype}")
    return dims


def compute(op: Op, operands: Sequence[Array], result: DType) -> tuple[Array, ...]:
    """`op` on constants, some of which are symbolic. The results are yet to be settled."""
    arrays = [whole(operand) for operand in operands]
    match op:
        case ops.Map("div") if result.is_float:
            return (_each(_exact_quotient, arrays),)
        case ops.Map(function) if function in _FUNCTIONS:
            return (_each(_FUNCTIONS[function], arrays),)
        case ops.Cast(DType.bool):
            return (_each(lambda dim: not is_equal(dim, 0), arrays),)
        case ops.Cast():
            return (arrays[0],)
        case ops.Split():
            return op.reference(*arrays)
        case ops.Reindex() | ops.Concat() | ops.Gather() | ops.Select():
            return (np.asarray(op.reference(*arrays), object),)
        case ops.Reduce("sum" | "prod"):
            return (op.reference(*arrays),)
    raise Unsupported("this cannot be computed on a dimension that varies")


def _exact_range(dtype: DType) -> tuple[int, int]:
    if dtype.is_float:
        limit = 2 ** (np.finfo(dtype.numpy).nmant + 1)
        return -limit, limit
    return np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max


def whole(floats: Array) -> Array:
    """Floats as the integers that they must be. Other arrays are left as they are."""
    if floats.dtype.kind != "f":
        return floats
    is_whole = (np.abs(floats) < 2**53) & (floats == np.floor(floats))
    refuse_if(not is_whole.all(), "a dimension that varies combines only with whole numbers")
    return floats.astype(np.int64)


def _each(function: Callable[..., Dim], arrays: Sequence[Array]) -> Array:
    elementwise = np.frompyfunc(function, len(arrays), 1)
    return np.asarray(elementwise(*(array.astype(object) for array in arrays)), object)


def _magnitude(dim: Dim) -> Dim:
    return -dim if is_less(dim, 0) else dim


def _truncated_quotient(dividend: Dim, divisor: Dim) -> Dim:
    require(not is_equal(divisor, 0), "a dimension is divided by zero")
    quotient = _magnitude(dividend) // _magnitude(divisor)
    return quotient if is_less(dividend, 0) == is_less(divisor, 0) else -quotient


def _exact_quotient(dividend: Dim, divisor: Dim) -> Dim:
    quotient = _truncated_quotient(dividend, divisor)
    refuse_if(quotient * divisor != dividend, f"{divisor} may not divide {dividend}")
    return quotient


_FUNCTIONS: dict[str, Callable[..., Dim]] = {
    **dict.fromkeys(("copy", "floor", "ceil", "round"), lambda dim: dim),
    "neg": operator.neg,
    "abs": _magnitude,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _truncated_quotient,
    "rem": lambda left, right: left - _truncated_quotient(left, right) * right,
    "max": maximum,
    "min": minimum,
    "equal": is_equal,
    "less": is_less,
    "less_equal": lambda left, right: not is_less(right, left),
}
