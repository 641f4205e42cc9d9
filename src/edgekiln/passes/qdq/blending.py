"""Interpolation and softmax of dequantised tensors, in steps that every target rounds alike."""

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Node
from edgekiln.ops import Gather, Reduce, Resample, Reshape, Softmax
from edgekiln.passes.integers.term import Term
from edgekiln.passes.qdq.steps import Steps, recoded, scaled
from edgekiln.passes.rewrite import Replacement, Rewriter, rule

_DIGITS = {DType.f32: 24, DType.f64: 53}
_FRACTION_BITS = 30


@rule(Resample)
def interpolate_exactly(b: Rewriter, node: Node) -> Replacement:
    """With whole data and weights of few enough bits no sum rounds, in any order or with FMA.

    Doubling a size has such weights even in f32. Others are rounded to what f64 leaves room for,
    if that is finer than the data.
    """
    op, x = node.op, scaled(node.inputs[0])
    assert isinstance(op, Resample)
    weights = [table.constant for table in node.inputs[2::2] if table.constant is not None]
    if not (x and x.is_even_along(*op.axes)) or x.is_sums or not 0 < len(weights) == len(op.axes):
        return None
    gain = np.prod([abs(table).sum(1).max(initial=1) for table in weights])
    size = int(x.bounds.magnitude * gain + 1).bit_length()

    def shortened(dtype: DType) -> list[Array]:
        unit = 2.0 ** ((_DIGITS[dtype] - size) // len(weights))
        return [np.rint(table.astype(dtype.numpy) * unit) / unit for table in weights]

    dtype = DType.f32 if all(map(np.array_equal, shortened(DType.f32), weights)) else DType.f64
    if dtype == DType.f64 and (_DIGITS[dtype] - size) // len(weights) < size + 2:
        return None
    tables = list(node.inputs[1:])
    tables[1::2] = map(b.constant, shortened(dtype))
    blend = Term(b, b.apply(op, Term(b, x.centred(b, DType.i32)).cast(dtype).value, *tables))
    unit = 2.0 ** (_FRACTION_BITS - size)
    return Steps.of((blend * unit).cast(DType.i32, fits=True).value, x.scale / unit).real(b)


@rule(Softmax)
def softmax_by_table(b: Rewriter, node: Node) -> Replacement:
    """A byte is at most 255 below its row's greatest, so there are only 256 exponentials."""
    op, x = node.op, scaled(node.inputs[0])
    assert isinstance(op, Softmax)
    if not (x and x.is_uniform and x.data.dtype.size == 1 and x.scale.item() > 0):
        return None
    table = np.exp(-np.arange(256) * x.scale.item()) * 2**_FRACTION_BITS
    top = b.apply(Reduce("max", (op.axis,)), x.data)
    gaps = b.map("sub", recoded(b, top, DType.i32), recoded(b, x.data, DType.i32))
    positions = b.apply(Reshape((gaps.type.size,)), gaps)
    entries = b.apply(Gather(0), b.constant(table.astype(np.float32)), positions)
    powers = Term(b, b.apply(Reshape(gaps.shape), entries))
    terms = powers.cast(DType.i32, fits=True).cast(DType.i64)
    total = Term(b, b.apply(Reduce("sum", (op.axis,)), terms.value))
    return powers.map("div", total.cast(DType.f32)).value


RULES = (interpolate_exactly, softmax_by_table)
