"""What several forms ask about their operands."""

from edgekiln.dtypes import DType
from edgekiln.ir import Value
from edgekiln.ops import Broadcast, Cast, Map, Reduce, Reshape
from edgekiln.symbolic import Dim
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


def size_in(value: Value) -> Dim | None:
    """The dimension that `value` holds. Front ends compute one that varies as a sum of ones."""
    if (data := value.constant) is not None:
        return int(data.item()) if data.size == 1 and data.item() % 1 == 0 else None
    match value.op:
        case Cast() | Reshape():
            return size_in(value.operands[0])
        case Reduce("sum") if value.type.size == 1 and isinstance(value.operands[0].op, Broadcast):
            ones = value.operands[0]
            return ones.type.size if size_in(ones.operands[0]) == 1 else None
        case Map("add" | "mul" as function):
            left, right = map(size_in, value.operands)
            if left is not None and right is not None:
                return left + right if function == "add" else left * right
    return None
