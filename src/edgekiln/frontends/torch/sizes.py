"""The arithmetic that a traced graph does on plain numbers, which are mostly sizes."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from edgekiln.dtypes import DType
from edgekiln.frontends.dimensions import is_equal, is_less
from edgekiln.frontends.refusal import Unsupported
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.node import Node
from edgekiln.symbolic import Expr, lower, maximum, minimum, product

_ON_SIZES: dict[object, Callable[..., Any]] = {
    **{x: x for x in (operator.add, operator.sub, operator.mul, operator.neg)},
    **dict.fromkeys((math.floor, math.ceil, math.trunc, torch.sym_int), lambda size: size),
    torch.sym_max: maximum,
    torch.sym_min: minimum,
    torch.sym_sum: sum,
    operator.eq: is_equal,
    operator.ne: lambda a, b: not is_equal(a, b),
    operator.lt: is_less,
    operator.gt: lambda a, b: is_less(b, a),
    operator.le: lambda a, b: not is_less(b, a),
    operator.ge: lambda a, b: not is_less(a, b),
}
_ON_REALS: dict[object, Callable[..., Tensor]] = {
    **{x: x for x in (operator.add, operator.sub, operator.mul, operator.neg, operator.truediv)},
    torch.sym_float: lambda x: x,
    operator.pow: lambda x, y: x.map("pow", y),
    **dict.fromkeys((math.sqrt, torch._sym_sqrt), lambda x: x.map("sqrt")),
}


def is_arithmetic(target: Any) -> bool:
    """Whether it is one of Python's own functions, or PyTorch's stand-in for one."""
    is_own = getattr(target, "__module__", "") in ("_operator", "math", "builtins")
    return is_own or target in _ON_SIZES or target in _ON_REALS or target is torch.sym_not


def compute(node: Node, arguments: Sequence[Any]) -> Any:
    """Whole numbers stay symbolic. A real one that varies becomes a scalar tensor of the run."""
    function = node.fx.target
    numbers = arguments[0] if function is torch.sym_sum else arguments
    if not any(isinstance(x, Expr | Tensor) for x in numbers):
        return function(*arguments)
    if all(isinstance(x, Expr | int) for x in numbers):
        if function in _ON_SIZES:
            return _ON_SIZES[function](*arguments)
        if function in (operator.floordiv, operator.mod) and lower(numbers[1]) > 0:
            return function(*numbers)
        if function is operator.pow and isinstance(numbers[1], int) and numbers[1] >= 0:
            return product([numbers[0]] * numbers[1])
    if function in _ON_REALS and isinstance(node.fx.meta.get("val"), float | torch.SymFloat):
        return _ON_REALS[function](*(node.tensor(x, DType.f64) for x in numbers))
    raise Unsupported("this cannot be computed on a number that varies")
