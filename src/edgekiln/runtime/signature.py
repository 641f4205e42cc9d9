"""Checks a caller's arrays against a model's inputs."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.errors import InputError
from edgekiln.package import Tensor
from edgekiln.symbolic import Dim, Expr, Symbol, bounds, substitute


def check_names(given: object, expected: Collection[str]) -> None:
    listed = ", ".join(map(repr, expected)) or "none"
    if not isinstance(given, Mapping):
        kind = type(given).__name__
        raise InputError(f"inputs must be a dict of arrays, not {kind}; the model's are {listed}")
    if unknown := [name for name in given if name not in expected]:
        raise InputError(f"the model has no input {unknown[0]!r}; its inputs are {listed}")
    if missing := [name for name in expected if name not in given]:
        raise InputError(f"no value was given for {', '.join(map(repr, missing))}")


def checked_array(name: str, given: object, dtype: DType) -> Array:
    """The input as dense, aligned, row-major memory. It is copied only if it must be."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as fault:
        raise InputError(f"input {name!r} is not an array: {fault}") from None
    if array.dtype != dtype.numpy:
        raise InputError(f"input {name!r} must be {dtype.numpy}, not {array.dtype}")
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def match_inputs(
    tensors: Sequence[Tensor], given: Mapping[str, object]
) -> tuple[list[Array], dict[Symbol, int]]:
    """The arrays in the model's order, and the value that they give each symbol."""
    try:
        found = [given[tensor.name] for tensor in tensors]
        has_all_names = len(given) == len(found)
    except (LookupError, TypeError):
        has_all_names = False
    if not has_all_names:
        check_names(given, [tensor.name for tensor in tensors])
    arrays, sizes = [], dict[Symbol, int]()
    for tensor, value in zip(tensors, found, strict=True):
        array = checked_array(tensor.name, value, tensor.dtype)
        if array.shape != tensor.shape and not _fits(array.shape, tensor.shape, sizes):
            expected = describe_shape([substitute(dim, sizes) for dim in tensor.shape])
            raise InputError(f"input {tensor.name!r} must have shape {expected}, not {array.shape}")
        arrays.append(array)
    return arrays, sizes


def as_range(dim: Expr) -> range:
    """The sizes that an input's dimension allows. It is `start + step * symbol`."""
    (step,), (lo, hi) = dim.terms.values(), bounds(dim)
    return range(lo, hi + 1, step)


def describe_size(size: Dim | range | str | None) -> str:
    """An input's dimension as the command line spells it: `3`, `1..512` or `32..960..32`."""
    if isinstance(size, Expr):
        size = as_range(size)
    if isinstance(size, range):
        return f"{size[0]}..{size[-1]}" + (f"..{size.step}" if size.step > 1 else "")
    return "?" if size is None else str(size)


def describe_shape(shape: Sequence[Dim | range | str | None]) -> str:
    return f"({', '.join(map(describe_size, shape))}{',' * (len(shape) == 1)})"


def _fits(shape: Sequence[int], expected: Sequence[Dim], sizes: dict[Symbol, int]) -> bool:
    """Adds the symbols that the shape settles to `sizes`, if it fits."""
    if len(shape) != len(expected):
        return False
    settled = dict(sizes)
    for size, dim in zip(shape, expected, strict=True):
        if isinstance(dim, Expr) and dim.symbols - settled.keys() and size in as_range(dim):
            (unknown,) = dim.symbols
            settled[unknown] = unknown.lo + as_range(dim).index(size)
        if substitute(dim, settled) != size:
            return False
    sizes.update(settled)
    return True
