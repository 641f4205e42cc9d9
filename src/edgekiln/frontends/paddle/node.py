"""One operator, as its converter sees it.

The same argument may be an attribute, a tensor or a list of tensors, and the two formats often name
it differently. So a converter lists its names, and gets the first that the operator has.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.paddle.program import DTYPES, ELEMENT_TYPES, Operator
from edgekiln.frontends.refusal import NotConstant, fixed, refuse_if
from edgekiln.frontends.tensor import Operand, Tensor, constant
from edgekiln.ir import InvalidGraph, require
from edgekiln.symbolic import Dim, Expr

if TYPE_CHECKING:
    from edgekiln.frontends.paddle.scope import Scope

_T = TypeVar("_T")
_LONGEST_LIST = 1 << 16
# Paddle's own optimiser sets these. They only qualify others, and mean nothing alone.
_FUSION_DETAILS = "fuse_alpha", "fuse_beta", "fuse_brelu_threshold"


class Node:
    """Remembers which inputs the converter reads, so that none is dropped in silence."""

    def __init__(self, operator: Operator, slots: Sequence[str], scope: Scope) -> None:
        """`slots` name the inputs that are given by position."""
        self.operator, self.scope, self.kind = operator, scope, operator.kind
        self.is_pir = scope.program.is_pir
        names: dict[str | int, str] = dict(enumerate(slots))
        self._inputs = {names.get(slot, str(slot)): x for slot, x in operator.inputs.items()}
        self._unread = set(self._inputs)

    def refuse_what_is_unread(self) -> None:
        refuse_if(self._unread, f"its input {min(self._unread, default='')} is not supported")
        for name, value in self.operator.attributes.items():
            is_fusion = name.startswith("fuse") and name not in _FUSION_DETAILS
            refuse_if(is_fusion and value, f"{name} is not supported; use the model as exported")

    def constant(self, data: Array) -> Tensor:
        return constant(self.scope.builder, data)

    # Inputs

    def ignore(self, *slots: str) -> None:
        self._unread -= set(slots)

    def has_input(self, slot: str) -> bool:
        return slot in self._inputs

    def variables(self, slot: str) -> Sequence[str]:
        require(self.has_input(slot), f"its input {slot} is missing")
        self.ignore(slot)
        return self._inputs[slot]

    def inputs(self, slot: str = "X") -> list[Tensor]:
        return list(map(self.scope.tensor, self.variables(slot)))

    def input(self, slot: str = "X") -> Tensor:
        tensors = self.inputs(slot)
        require(len(tensors) == 1, f"its input {slot} must be one tensor")
        return tensors[0]

    def optional(self, slot: str) -> Tensor | None:
        return self.input(slot) if self.has_input(slot) else None

    def floats(self, slot: str = "X", *, rank: int | None = None) -> Tensor:
        x = self.input(slot)
        require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
        require(rank in (None, x.rank), f"its input {x.type} must have {rank} axes")
        return x

    def indices(self, slot: str) -> Tensor:
        x = self.input(slot)
        require(x.dtype.is_integer, f"its input {slot} must hold integers, not {x.dtype.value}")
        return x

    # Arguments that must be known now, at least as expressions

    def numbers(self, *names: str) -> list[Any]:
        """Empty if it has none of them."""
        self.ignore(*names)
        for name in names:
            if self.has_input(name):
                return [number for x in self.inputs(name) for number in _elements(x, name)]
            if (value := self.operator.attributes.get(name, [])) != []:
                listed = value if isinstance(value, list) else [value]
                are_numbers = all(isinstance(x, int | float) for x in listed)
                require(are_numbers, f"its {name} must be numbers, not {value!r}")
                return listed
        return []

    def dims(self, *names: str) -> list[Dim]:
        numbers = self.numbers(*names)
        are_whole = all(isinstance(x, int | Expr) or x.is_integer() for x in numbers)
        require(are_whole, f"its {names[-1]} must be whole numbers, not {numbers}")
        return [x if isinstance(x, Expr) else int(x) for x in numbers]

    def dim(self, *names: str, default: int | None = None) -> Dim:
        return _single(self.dims(*names), default, names[-1])

    def integers(self, *names: str) -> list[int]:
        return [fixed(dim, f"its {names[-1]}") for dim in self.dims(*names)]

    def integer(self, *names: str, default: int | None = None) -> int:
        return _single(self.integers(*names), default, names[-1])

    def axis(self, rank: int, *names: str, default: int | None = None) -> int:
        return resolve_axis(self.integer(*names or ["axis"], default=default), max(rank, 1))

    def flag(self, *names: str, default: bool = False) -> bool:
        return bool(self.integer(*names, default=default))

    def reals(self, *names: str) -> list[float]:
        numbers = self.numbers(*names)
        refuse_if(any(isinstance(x, Expr) for x in numbers), f"its {names[-1]} must be fixed")
        return numbers

    def real(self, *names: str, default: float | None = None) -> float:
        return _single(self.reals(*names), default, names[-1])

    def operand(self, dtype: DType, *names: str, default: float | None = None) -> Operand:
        """One number of this type, which the graph may compute."""
        for x in filter(None, map(self.optional, names)):
            if x.data is None or x.is_symbolic:
                return x.reshape().cast(dtype)
        return representable(self.real(*names, default=default), dtype)

    # Words

    def text(self, *names: str, default: str | None = None) -> str:
        given = [self.operator.attributes[x] for x in names if x in self.operator.attributes]
        value = _single(given[:1], default, names[-1])
        if not isinstance(value, str):
            raise InvalidGraph(f"its {names[-1]} must be text, not {value!r}")
        return value

    def choice(self, name: str, options: Collection[str]) -> str:
        """The first option is the default."""
        value = self.text(name, default=next(iter(options)))
        refuse_if(value not in options, f"{name} {value!r} is not supported")
        return value

    def dtype(self, *names: str, default: DType | None = None) -> DType:
        given = (self.operator.attributes.get(name) for name in names or ["dtype"])
        value = next((x for x in given if x is not None), -1)
        if value == -1 or str(value).startswith("Undefined"):
            return _single([], default, "dtype")
        name = ELEMENT_TYPES.get(value, value) if isinstance(value, int) else str(value)
        refuse_if(name not in DTYPES, f"the element type {name} is not supported")
        return DTYPES[str(name)]

    @property
    def is_channel_last(self) -> bool:
        layout = self.text("data_layout", "data_format", default="NCHW")
        require(layout[:1] == "N" or layout == "AnyLayout", f"there is no layout {layout!r}")
        return layout.endswith("C") and layout != "NC"

    def channels_first(self, x: Tensor) -> Tensor:
        require(x.rank >= 2, f"{x.type} has no channels")
        return x.move_axis(-1, 1) if self.is_channel_last else x

    def in_own_layout(self, y: Tensor) -> Tensor:
        return y.move_axis(1, -1) if self.is_channel_last else y


def representable(number: float, dtype: DType) -> float:
    """Files keep limits and fillers as floats, which may lie beyond an integer type's range."""
    if not dtype.is_integer:
        return number
    require(not np.isnan(float(number)), f"{dtype.value} cannot be NaN")
    least, most = dtype.limits
    return int(min(max(number, least), most))


def _elements(x: Tensor, name: str) -> list[Any]:
    if x.data is None:
        raise NotConstant(f"its {name} must be known at compile time", x.value)
    require(x.data.size <= _LONGEST_LIST, f"its {name} cannot have {x.data.size} elements")
    return list(x.data.reshape(-1).tolist())


def _single(values: Sequence[_T], default: _T | None, name: str) -> _T:
    require(len(values) <= 1, f"its {name} must be one value, not {list(values)}")
    if values:
        return values[0]
    if default is None:
        raise InvalidGraph(f"its {name} is missing")
    return default
