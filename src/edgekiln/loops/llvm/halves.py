"""Conversions of f16, which registers hold as plain bits. All round to the nearest, ties to even.

Left to itself, LLVM would call a runtime library wherever a target lacks an instruction.
"""

from edgekiln.dtypes import DType
from edgekiln.loops.ir import Type
from edgekiln.loops.llvm.emitter import (
    Emitter,
    Term,
    literal,
    overload,
    register_lanes,
    type_name,
    vector_name,
)
from edgekiln.targets import Target

_FEATURES_THAT_CONVERT = frozenset({"f16c", "asimd"})
_EXTRA_BITS = 13  # In the mantissa of an f32.
_REBIAS = (127 - 15) << 23
_SIGN, _INFINITY, _NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400
_F32_INFINITY, _F32_ONE_HALF = 0x7F80_0000, 0x3F00_0000


class Halves:
    """Converts vectors of one length."""

    def __init__(self, e: Emitter, target: Target, lanes: int) -> None:
        self._e, self._lanes = e, lanes
        self._has_instructions = bool(
            target.has_half_arithmetic or target.gpu or _FEATURES_THAT_CONVERT & target.requires
        )
        self._half = vector_name("half", register_lanes(lanes))
        self._i16, self._i32, self._f32, self._flags = (
            type_name(Type(dtype, lanes)) for dtype in (DType.i16, DType.i32, DType.f32, DType.bool)
        )

    def to_f32(self, x: Term) -> Term:
        e, op = self._e, self._op
        if self._has_instructions:
            return e.cast("fpext", e.cast("bitcast", x, self._half), self._f32)
        bits = e.cast("zext", x, self._i32)
        size = op("and", bits, _SIGN - 1)
        normal = op("add", op("shl", size, _EXTRA_BITS), _REBIAS)
        # Beside one half, an f32's last bit is worth the least f16.
        aligned = e.cast("bitcast", op("or", size, _F32_ONE_HALF), self._f32)
        small = e.binary("fsub", aligned, self._single(0.5))
        wide = self._if_below(size, _INFINITY, normal, op("or", normal, _F32_INFINITY))
        wide = self._if_below(size, _LEAST_NORMAL, e.cast("bitcast", small, self._i32), wide)
        sign = op("shl", op("and", bits, _SIGN), 16)
        return e.cast("bitcast", op("or", wide, sign), self._f32)

    def from_f32(self, x: Term) -> Term:
        e, op = self._e, self._op
        if self._has_instructions:
            return e.cast("bitcast", e.cast("fptrunc", x, self._half), self._i16)
        bits = e.cast("bitcast", x, self._i32)
        size = op("and", bits, 2**31 - 1)
        is_odd = op("and", op("lshr", size, _EXTRA_BITS), 1)
        nudged = op("add", op("add", size, is_odd), (1 << _EXTRA_BITS - 1) - 1 - _REBIAS)
        # With the least f16 as its last bit, this addition rounds.
        aligned = e.binary("fadd", e.cast("bitcast", size, self._f32), self._single(0.5))
        small = op("sub", e.cast("bitcast", aligned, self._i32), _F32_ONE_HALF)
        narrow = self._if_below(size, _F32_INFINITY + 1, _INFINITY, _NAN)
        narrow = self._if_below(size, _widened(_INFINITY), op("lshr", nudged, _EXTRA_BITS), narrow)
        narrow = self._if_below(size, _widened(_LEAST_NORMAL), small, narrow)
        sign = op("and", op("lshr", bits, 16), _SIGN)
        return e.cast("trunc", op("or", narrow, sign), self._i16)

    def from_f64(self, x: Term) -> Term:
        """Rounding to an odd f32 on the way keeps the second rounding from meeting a false tie."""
        e, op = self._e, self._op
        nearest = e.cast("fptrunc", x, self._f32)
        fabs = f"fabs.{overload(Type(DType.f64, self._lanes))}"
        after, before = (
            e.intrinsic(x.type, fabs, y) for y in (e.cast("fpext", nearest, x.type), x)
        )
        grew, changed = (
            e.cast("zext", e.value(self._flags, f"fcmp {test} {after}, {before.name}"), self._i32)
            for test in ("ogt", "one")
        )
        odd = op("or", op("sub", e.cast("bitcast", nearest, self._i32), grew), changed)
        return self.from_f32(e.cast("bitcast", odd, self._f32))

    def _op(self, instruction: str, left: Term, right: Term | int) -> Term:
        return self._e.binary(instruction, left, self._integer(right))

    def _if_below(self, x: Term, limit: int, yes: Term | int, no: Term | int) -> Term:
        is_below = self._e.value(self._flags, f"icmp slt {x}, {self._integer(limit).name}")
        choices = f"{self._integer(yes)}, {self._integer(no)}"
        return self._e.value(self._i32, f"select {is_below}, {choices}")

    def _integer(self, x: Term | int) -> Term:
        return literal(Type(DType.i32, self._lanes), x) if isinstance(x, int) else x

    def _single(self, number: float) -> Term:
        return literal(Type(DType.f32, self._lanes), number)


def _widened(bits: int) -> int:
    return (bits << _EXTRA_BITS) + _REBIAS
