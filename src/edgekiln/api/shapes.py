"""Settles a model's input shapes from what it declares and what the user gives."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from edgekiln.errors import InputError
from edgekiln.runtime.signature import describe_shape
from edgekiln.symbolic import Dim, symbol

if TYPE_CHECKING:
    from edgekiln.frontends.model import DeclaredInput

Size: TypeAlias = int | range
Shapes: TypeAlias = Mapping[str, tuple[Size, ...]]
_Link: TypeAlias = Callable[["DeclaredInput", int], object]
"""Equal ranges share a symbol where this gives the same for their input and axis."""

_LARGEST_SIZE = 2**31 - 1


def checked(shapes: object) -> Shapes:
    """The `shapes` argument in one normal form."""
    if not isinstance(shapes, Mapping):
        raise InputError('shapes must map input names to shapes, as in {"x": (1, 3, 224, 224)}')
    return {str(name): _checked_shape(name, shape) for name, shape in shapes.items()}


def _checked_shape(name: object, shape: Any) -> tuple[Size, ...]:
    def size(given: Any) -> Size:
        sizes = given if isinstance(given, range) else [operator.index(given)]
        if not sizes or not 0 <= sizes[0] <= sizes[-1] <= _LARGEST_SIZE:
            raise ValueError
        return sizes[0] if len(sizes) == 1 else range(sizes[0], sizes[-1] + 1, given.step)

    try:
        if isinstance(shape, range):
            raise TypeError
        return tuple(map(size, shape))
    except (TypeError, ValueError):
        raise InputError(
            f"the shape of {name!r} must list sizes or rising ranges of them, not {shape!r}"
        ) from None


def settle(inputs: Sequence[DeclaredInput], given: Shapes) -> dict[str, tuple[Size, ...]]:
    """The shape of each input for which nothing is left open."""
    if unknown := given.keys() - {x.name for x in inputs}:
        names = ", ".join(repr(x.name) for x in inputs) or "none"
        raise InputError(f"the model has no input {min(unknown)!r}; its inputs are {names}")
    settled = {}
    for x in inputs:
        if x.name in given:
            settled[x.name] = shape = given[x.name]
            if x.shape is not None and not _agrees(x.shape, shape):
                declared, asked = describe_shape(x.shape), describe_shape(shape)
                raise InputError(f"input {x.name!r} must have shape {declared}, not {asked}")
        elif x.shape is not None:
            fixed = tuple(dim for dim in x.shape if isinstance(dim, int))
            if fixed == x.shape:
                settled[x.name] = fixed
    return settled


def narrowed(x: DeclaredInput, given: Shapes) -> DeclaredInput:
    """With the sizes that are given in place of those that it leaves open."""
    if x.name not in given:
        return x
    declared = x.shape or [None] * len(given[x.name])
    pairs = zip(given[x.name], declared, strict=False)
    return replace(x, shape=tuple(size if isinstance(size, int) else dim for size, dim in pairs))


def _agrees(declared: Sequence[int | str | None], shape: Sequence[Size]) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(a == b for a, b in pairs if isinstance(a, int))


def readings(inputs: Sequence[DeclaredInput], shapes: Shapes) -> list[dict[str, tuple[Dim, ...]]]:
    """The ways to give ranges symbols, from the one that shares fewest to the one that shares most.

    Equal ranges are one size if the model gives them one name. Exporters often name the batch or
    the length differently in each input, so next it is enough to lie on the same axis, and last to
    come in the same order.
    """
    links: list[_Link] = [
        lambda x, axis: (x.shape and x.shape[axis]) or (x.name, axis),
        lambda x, axis: axis,
        lambda x, axis: shapes[x.name][:axis].count(shapes[x.name][axis]),
    ]
    found = [_as_dims(inputs, shapes, link) for link in links]
    return [reading for position, reading in enumerate(found) if reading not in found[:position]]


def _as_dims(
    inputs: Sequence[DeclaredInput], shapes: Shapes, link: _Link
) -> dict[str, tuple[Dim, ...]]:
    """Each range becomes `offset + step * symbol`, so the compiler knows what divides it."""
    dims: dict[object, Dim] = {}
    names: set[str] = set()

    def dim(x: DeclaredInput, axis: int, size: Size) -> Dim:
        if isinstance(size, int):
            return size
        key = link(x, axis), size
        if key not in dims:
            # Messages show the name, so it says whose axis this is.
            name = re.sub(r"\W|^(?=\d)", "_", f"{x.name}_axis{axis}", flags=re.ASCII)
            name += f"_over{size.step}" * (size.step > 1)
            while name in names:
                name += "_"
            names.add(name)
            first, offset = divmod(size.start, size.step)
            dims[key] = symbol(name, first, first + len(size) - 1) * size.step + offset
        return dims[key]

    return {x.name: tuple(dim(x, *each) for each in enumerate(shapes[x.name])) for x in inputs}
