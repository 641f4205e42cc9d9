"""Ops whose results are known at compile time."""

from collections.abc import Callable

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.frontends import shaping
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import InvalidGraph, require
from edgekiln.symbolic import lower

_FORMS: dict[str, Callable[[Node, str], Array]] = {
    "value": lambda node, name: node.array(name),
    "sparse_value": lambda node, name: node.array(name, sparse=True),
    "value_float": lambda node, name: np.array(node.real(name), np.float32),
    "value_floats": lambda node, name: np.array(node.reals(name), np.float32),
    "value_int": lambda node, name: np.array(node.integer(name), np.int64),
    "value_ints": lambda node, name: np.array(node.integers(name), np.int64),
}


@converts("Constant")
def constant(node: Node) -> Tensor:
    is_text = node.has("value_string") or node.has("value_strings")
    refuse_if(is_text, "string tensors are not supported")
    for name, read in _FORMS.items():
        if node.has(name):
            return node.constant(read(node, name))
    raise InvalidGraph("it has no value")


@converts("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = node.array("value") if node.has("value") else np.zeros(1, np.float32)
    require(value.size == 1, "its value must have one element")
    shape = tuple(node.dims(0, "shape"))
    require(all(lower(dim) >= 0 for dim in shape), f"the shape {shape} is negative")
    return node.constant(value.reshape(())).broadcast(shape)


@converts("Range")
def arithmetic_progression(node: Node) -> Tensor:
    node.ignore("stash_type")  # It asks for wider steps than 16-bit floats, and all are f64.
    arrays = [node.known(*pair) for pair in enumerate(("start", "limit", "delta"))]
    first, *others = node.inputs(3)
    is_uniform = all((x.type.size, x.dtype) == (1, first.dtype) for x in (first, *others))
    require(is_uniform, "it takes scalars of one type")
    return shaping.progression(first, arrays)


@converts("Shape")
def shape(node: Node) -> Tensor:
    start, end = node.integer("start", 0), node.integer("end") if node.has("end") else None
    return node.constant(np.array(node.input().shape[start:end], object))


@converts("Size")
def size(node: Node) -> Tensor:
    return node.constant(np.array(node.input().type.size, object))
