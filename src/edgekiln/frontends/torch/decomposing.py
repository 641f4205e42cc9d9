"""How far PyTorch is to take its operators apart: down to those that have converters."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any
from unittest import mock

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._decomp.decompositions import upsample_compute_output_size

from edgekiln.frontends.torch.converters import RESIZERS, has_converter

_aten = torch.ops.aten

_BEYOND_THE_CORE = """
    _native_batch_norm_legit_functional addmv linalg_vector_norm native_dropout"""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {**core_aten_decompositions()}
    table |= get_decompositions([getattr(_aten, name) for name in _BEYOND_THE_CORE.split()])
    for name in RESIZERS:
        table[getattr(_aten, name).vec] = partial(_with_sizes, getattr(_aten, name).default)
    return {op: steps for op, steps in table.items() if not has_converter(op)}


@contextmanager
def keeping_resizes() -> Iterator[None]:
    """Whatever the table says, tracing would spell a resize out as a gather for every tap."""
    keys = torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd
    table = decompositions()
    with ExitStack() as stack:
        for name in RESIZERS:
            by_lists, whole = getattr(_aten, name).vec, getattr(_aten, name).default
            for op in by_lists, whole:
                stack.callback(op._dispatch_cache.clear)
                stack.enter_context(mock.patch.dict(op.py_kernels))
                op._dispatch_cache.clear()
            for key in keys:
                whole.py_kernels.pop(key, None)
                by_lists.py_kernels[key] = table[by_lists]
        yield


def _with_sizes(resize: Any, x: Any, sizes: Any, *rest: Any) -> Any:
    *options, scales = rest
    return resize(x, upsample_compute_output_size(x.shape, sizes, scales), *options, *scales or ())
