"""Functions of real numbers as tables, which the references fill in single precision."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.frontends import integers
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite.converters.quantized.coding import Coding, rounded

Function: TypeAlias = Callable[[Array], Array]
"""From f32 to f32."""

_INTERVALS = 512


def in_double(function: Function, x: Array) -> Array:
    """Rounded once to f32, so that a table does not depend on the host's maths library."""
    return np.asarray(function(x.astype(np.float64)), np.float32)


def looked_up(function: Function, x: Tensor, source: Coding, target: Coding) -> Tensor:
    """Each byte has its entry. An int16 lies between two."""
    if x.dtype == DType.i16:
        y = interpolated(samples(function, source, target), integers.recoded(x, DType.i32))
        return integers.recoded(y, x.dtype)

    def entries(codes: Tensor) -> Tensor:
        assert codes.data is not None
        with np.errstate(all="ignore"):
            reals = function((codes.data.astype(np.float32) - source.zero) * source.scale)
            stored = rounded(reals * (1 / np.float32(target.scale))) + target.zero
        return codes.constant(stored).cast(target.dtype)

    return integers.tabulated(entries, x)


def samples(function: Function, source: Coding, target: Coding) -> Array:
    """At even distances over all of int16. Each gives way by half the error in its interval."""
    with np.errstate(all="ignore"):
        first, last = (np.float32(source.scale) * (end - source.zero) for end in DType.i16.limits)
        least, most = (np.float32(target.scale) * end for end in DType.i16.limits)
        step, gain = (last - first) / _INTERVALS, 2**16 / (most - least)
        at = first + np.arange(_INTERVALS + 1, dtype=np.float32) * step
        ends, middles = function(at) * gain, function(at[:-1] + step / 2) * gain
        starts = rounded(ends[:-1])
        errors = rounded((ends[1:] + starts) / 2) - rounded(middles)
        end = rounded(function(np.asarray(last)) * gain)
        table = np.append(starts - np.nan_to_num(rounded(errors / 2), posinf=0), end)
    return np.asarray(np.nan_to_num(table).clip(*DType.i16.limits), np.int32)


def interpolated(table: Array, x: Tensor) -> Tensor:
    """Between `samples`, at i32 elements that int16 could hold."""
    index = x.map("shr", 7) + _INTERVALS // 2
    start, rise = (x.constant(part).gather(0, index) for part in (table, np.diff(table)))
    return start + (rise * (x & 127) + 64).map("shr", 7)
