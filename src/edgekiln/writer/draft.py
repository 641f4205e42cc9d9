"""An ONNX graph in the making. Names and the opset are settled once its dead nodes are known."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from onnx import helper

from edgekiln.dtypes import Array, DType
from edgekiln.ir import TensorType

LEAST_OPSET = 13

Operand: TypeAlias = "Wire | Array | float"


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


@dataclass(eq=False)
class Wire:
    """An ONNX tensor. Operations on it add nodes to its draft."""

    draft: Draft
    dtype: DType
    data: Array | None = None
    name: str = ""
    """The source model's name for it."""
    equals: Wire | None = None
    """An earlier wire with the same numbers in another type, which saves casting back."""

    def op(self, kind: str, *others: Operand, since: int = LEAST_OPSET, **attributes: Any) -> Wire:
        """The result, of this wire's type. Numbers among `others` take that type too."""
        inputs = [self, *map(self.like, others)]
        return self.draft.add(kind, inputs, [self.dtype], since, **attributes)[0]

    def test(self, kind: str, *others: Operand) -> Wire:
        return self.draft.add(kind, [self, *map(self.like, others)], [DType.bool])[0]

    def like(self, other: Operand) -> Wire:
        return other if isinstance(other, Wire) else self.draft.constant(other, self.dtype)

    def __add__(self, other: Operand) -> Wire:
        return self if _is_all(other, 0) else self.op("Add", other)

    def __sub__(self, other: Operand) -> Wire:
        return self if _is_all(other, 0) else self.op("Sub", other)

    def __mul__(self, other: Operand) -> Wire:
        return self if _is_all(other, 1) else self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Wire:
        return self if _is_all(other, 1) else self.op("Div", other)

    def __floordiv__(self, other: Operand) -> Wire:
        """Of integers, by a positive divisor. Div alone would round towards zero."""
        return self if _is_all(other, 1) else (self - self.op("Mod", other)) / other

    def where(self, yes: Wire, no: Operand) -> Wire:
        return self.draft.add("Where", [self, yes, yes.like(no)], [yes.dtype])[0]

    def cast(self, dtype: DType) -> Wire:
        if dtype == self.dtype:
            return self
        if self.data is not None:
            return self.draft.constant(self.data.astype(dtype.numpy))
        if self.equals:
            return self.equals.cast(dtype)
        return self.draft.add("Cast", [self], [dtype], to=element_type(dtype))[0]

    def reshape(self, *shape: int) -> Wire:
        if self.data is not None:
            return self.draft.constant(self.data.reshape(shape))
        return self.op("Reshape", self.draft.integers(*shape))

    def slice(self, axis: int, start: Wire | int, stop: Wire | int, step: int = 1) -> Wire:
        lists = (
            self.draft.integers(x) if isinstance(x, int) else x for x in (start, stop, axis, step)
        )
        return self.op("Slice", *lists)

    def size(self, axis: int) -> Wire:
        """As an i64 vector of one element."""
        (shape,) = self.draft.add("Shape", [self], [DType.i64])
        return shape.op("Gather", self.draft.integers(axis))


def _is_all(operand: Operand, number: int) -> bool:
    return not isinstance(operand, Wire) and bool(np.all(operand == number))


@dataclass(eq=False)
class Step:
    """An ONNX node. An attribute may be a `Block`."""

    kind: str
    inputs: Sequence[Wire | None]
    outputs: Sequence[Wire]
    attributes: dict[str, Any]
    since: int
    """The first opset in which it has this form."""
    origin: str

    @property
    def blocks(self) -> list[Block]:
        return [item for item in self.attributes.values() if isinstance(item, Block)]


@dataclass(eq=False)
class Block:
    """An ONNX graph. A nested one may read the wires of those around it."""

    inputs: list[tuple[Wire, TensorType]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[tuple[Wire, TensorType]] = field(default_factory=list)

    def all_steps(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for block in step.blocks:
                yield from block.all_steps()

    def remove_dead_steps(self, needed: set[Wire | None]) -> None:
        needed.update(wire for wire, _ in self.outputs)
        live = []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs):
                live.append(step)
                needed.update(step.inputs)
                for block in step.blocks:
                    block.remove_dead_steps(needed)
        self.steps = live[::-1]


class Draft:
    def __init__(self) -> None:
        self.block = Block()
        """Where new nodes go."""
        self.origin = ""
        """The node of the source model that they stand for."""
        self._numbers: dict[Hashable, Wire] = {}

    def add(
        self,
        kind: str,
        inputs: Sequence[Wire | None],
        dtypes: Sequence[DType],
        since: int = LEAST_OPSET,
        **attributes: Any,
    ) -> list[Wire]:
        outputs = [Wire(self, dtype) for dtype in dtypes]
        self.block.steps.append(Step(kind, inputs, tuple(outputs), attributes, since, self.origin))
        return outputs

    def input(self, type: TensorType, name: str = "") -> Wire:
        self.block.inputs.append((Wire(self, type.dtype, name=name), type))
        return self.block.inputs[-1][0]

    def output(self, wire: Wire, type: TensorType, name: str = "") -> None:
        """An output has one name, and a nested graph computes its own, so it may need a copy."""
        is_computed_here = any(wire in step.outputs for step in self.block.steps)
        is_taken = any(wire is other for other, _ in self.block.outputs)
        is_that_input = name and any(wire is x and x.name == name for x, _ in self.block.inputs)
        if is_taken or not (is_computed_here or is_that_input):
            wire = wire.op("Identity")
        wire.name = name
        self.block.outputs.append((wire, type))

    def constant(self, data: npt.ArrayLike, dtype: DType | None = None) -> Wire:
        """Single numbers and lists of sizes are stored once."""
        array = np.asarray(data, dtype and dtype.numpy)
        wire = Wire(self, DType.of(array), array)
        if array.size > (8 if wire.dtype == DType.i64 else 1):
            return wire
        return self._numbers.setdefault((wire.dtype, array.shape, array.tobytes()), wire)

    def integers(self, *numbers: int) -> Wire:
        return self.constant(numbers, DType.i64)

    @contextmanager
    def nested(self) -> Iterator[Block]:
        outer, self.block = (self.block, self.origin), Block()
        yield self.block
        self.block, self.origin = outer
