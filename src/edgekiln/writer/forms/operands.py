"""What several forms ask about their operands."""

from edgekiln.dtypes import DType
from edgekiln.ir import Value
from edgekiln.ops import Map
from edgekiln.writer.draft import Wire


def widened(x: Wire) -> Wire:
    """In a type that ONNX's arithmetic takes. Casting the result back wraps as the core op does."""
    if x.dtype == DType.u32:
        return x.cast(DType.i64)
    return x.cast(DType.i32) if x.dtype.size < 4 and not x.dtype.is_float else x


def with_number(value: Value, function: str) -> tuple[Value, float] | None:
    """`x` and `c`, if the value is `function(x, c)` for one float `c`."""
    if value.op == Map(function) and value.dtype.is_float:
        x, y = value.operands
        if y.constant is not None and y.constant.size == 1:
            return x, y.constant.item()
    return None
