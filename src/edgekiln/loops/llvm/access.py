"""Rendering of loads and stores, which touch exactly their lanes."""

from edgekiln.dtypes import DType
from edgekiln.loops.ir import Type
from edgekiln.loops.llvm.conversions import convert
from edgekiln.loops.llvm.emitter import (
    Emitter,
    Term,
    element_name,
    literal,
    overload,
    register_lanes,
    type_name,
    vector_name,
)
from edgekiln.loops.llvm.vectors import stretch
from edgekiln.targets import Target


def load(e: Emitter, target: Target, type: Type, address: Term, alignment: int = 0) -> Term:
    """The address is aligned for one element, unless more is said."""
    if type.dtype == DType.bool:
        stored = Type(DType.u8, type.lanes)
        return convert(e, target, type, stored, load(e, target, stored, address, alignment))
    element, width = element_name(type.dtype), register_lanes(type.lanes)
    if target.has_masks and width != type.lanes:
        name = f"masked.load.{overload(type)}.p0"
        return e.intrinsic(type_name(type), name, address, _mask(type), literal(type, 0))
    exact = vector_name(element, type.lanes)
    if target.architecture == "aarch64" and element == "i8" and type.lanes in (2, 4):
        # As a vector, each byte would be spread into a wider lane, and then gathered again.
        bits = f"i{8 * type.lanes}"
        return e.cast("bitcast", e.value(bits, f"load {bits}, {address}, align 1"), exact)
    if type == Type(DType.f16) and target.has_half_arithmetic:  # Straight into a float register.
        return e.cast("bitcast", e.value("half", f"load half, {address}, align 2"), exact)
    loaded = e.value(exact, f"load {exact}, {address}, align {alignment or element_size(type)}")
    return loaded if width == type.lanes else stretch(e, element, loaded, type.lanes, width)


def store(
    e: Emitter, target: Target, type: Type, address: Term, term: Term, alignment: int = 0
) -> None:
    if type.dtype == DType.bool:
        stored = Type(DType.u8, type.lanes)
        type, term = stored, convert(e, target, stored, type, term)
    if register_lanes(type.lanes) != type.lanes:
        if target.has_masks:
            e.intrinsic("void", f"masked.store.{overload(type)}.p0", term, address, _mask(type))
            return
        term = e.shuffle(element_name(type.dtype), term, None, range(type.lanes))
    e.line(f"store {term}, {address}, align {alignment or element_size(type)}")


def element_size(type: Type) -> int:
    return type.dtype.size if type.dtype else 8


def _mask(type: Type) -> Term:
    width = register_lanes(type.lanes)
    bits = ", ".join(f"i1 {int(lane < type.lanes)}" for lane in range(width))
    return Term(f"<{width} x i1>", f"<{bits}>")
