"""The pointwise ops that are fused around a kernel's anchor, on a CPU or a GPU."""

from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import TypeAlias

import numpy as np

from edgekiln import ir
from edgekiln.dtypes import Array, DType
from edgekiln.ir import Index
from edgekiln.kernels import pointwise
from edgekiln.kernels.memory import Memory
from edgekiln.kernels.saturating import PACKED_VECTORS, packs, saturated
from edgekiln.kernels.site import Site
from edgekiln.kernels.tables import look_up
from edgekiln.loops import Value, joined
from edgekiln.ops import (
    Checked,
    Fused,
    Lookup,
    Map,
    Pointwise,
    Saturate,
    broadcast_index,
)
from edgekiln.schedule import View
from edgekiln.schedule.grouping import grouped_for
from edgekiln.targets import Target

_LONG_CHAIN_CYCLES = 10
_MANY_REGISTERS = 32

Held: TypeAlias = dict[tuple[ir.Value, Index, int], Value]
"""Vectors that have been loaded."""


class Fusion:
    """Binds the operands of a `Fused` op, and computes vectors of its values."""

    def __init__(self, site: Site, op: Fused, operands: Sequence[Memory], result: Memory) -> None:
        self.site = site
        self.b = site.b
        self.target = self.choose_target(op)
        self.result = result
        self.shape = result.view.shape
        self.memories = dict(zip(op.body.inputs, operands, strict=True))
        self._body, self._anchor = op.body, op.anchor
        (self.output,) = op.body.outputs.values()
        chain = [node for node in op.body.nodes if isinstance(node.op, Pointwise)]
        self.pointwise_cycles = 2 + sum(pointwise.cycles(node.op) for node in chain)
        self._immediates: dict[ir.Value, float] = {}
        for operand in (operand for node in chain for operand in node.inputs):
            if (data := operand.constant) is not None:
                if _is_uniform(data):
                    self._immediates[operand] = data.flat[0].item() if data.size else 0
                else:
                    self.memory(operand, result.view.layout)
        self._tables = {
            node.result: site.constant(np.array(node.op.table, np.uint8))
            for node in chain
            if isinstance(node.op, Lookup)
        }
        self._tame_shifts = {node.result for node in chain if _shifts_within_width(node)}
        self._is_quantized = any(_is_narrow(x.dtype) for x in (*op.body.inputs, self.output))

    def choose_target(self, op: Fused) -> Target:
        return grouped_for(op, self.site.target, self.site.choices)

    def signature(self) -> Hashable:
        values = [*self._body.inputs, *(node.result for node in self._body.nodes)]
        numbers = {value: number for number, value in enumerate(values)}

        def describe(value: ir.Value) -> Hashable:
            place = self.memories[value].signature if value in self.memories else None
            # Only an immediate's value is in the code. Other constants arrive as arguments.
            meaning = self._immediates.get(value, value.op if value.operands else None)
            text = "a table" if value in self._tables else repr(meaning)
            return (
                text,
                value.type,
                place,
                value in self._tame_shifts,
                *(numbers[x] for x in value.operands),
            )

        return self.target.grouping, self.result.signature, *map(describe, values)

    @property
    def anchor(self) -> ir.Node:
        assert self._anchor is not None
        return self._anchor

    def memory(self, value: ir.Value, layout: ir.Layout | None = None) -> Memory:
        """Where an operand is. A constant is stored in `layout`."""
        if value not in self.memories:
            assert value.constant is not None
            self.memories[value] = self.site.bind(View.of_constant(value.constant, layout))
        return self.memories[value]

    def read(self, value: ir.Value, index: Index, lanes: int) -> Value:
        """A vector of `value`, computed from memory."""
        return self._computed(value, [index], lanes, {})

    def finish(self, vectors: Sequence[tuple[Index, Value]]) -> None:
        """Take vectors of the anchor's result through the pointwise ops, and store them."""
        # With registers to spare, a channel's constants are loaded once for all its pixels.
        shares = not self.target.has_memory_operands and self.target.registers >= _MANY_REGISTERS
        held: Held = {}
        for lanes, batch in self._batches(vectors, by_channels=shares):
            indices, parts = zip(*batch, strict=True)
            known = {self.anchor.result: joined(parts)}
            result = self._computed(self.output, indices, lanes, known, held if shares else None)
            for start, index in zip(range(0, result.lanes, lanes), indices, strict=True):
                self.result.store(index, result.shuffle(range(start, start + lanes)))

    def _batches(
        self, vectors: Sequence[tuple[Index, Value]], *, by_channels: bool
    ) -> list[tuple[int, list[tuple[Index, Value]]]]:
        """Neighbours that go through the pointwise ops as one, with the lanes of each."""
        found: dict[Hashable, list[tuple[int, list[tuple[Index, Value]]]]] = {}
        axis = self.result.view.fastest_axis
        for lanes, alike in groupby(vectors, lambda pair: pair[1].lanes):
            left = list(alike)
            while left:
                count = 1 << min(len(left), self._abreast(lanes)).bit_length() - 1
                key = left[0][0][axis] if by_channels and axis is not None else None
                found.setdefault(key, []).append((lanes, left[:count]))
                del left[:count]
        return [batch for batches in found.values() for batch in batches]

    def _abreast(self, lanes: int) -> int:
        """How many vectors go through the pointwise ops as one.

        A long chain then has others to overlap with. Without masked stores, two also become narrow
        in the steps that one would take.
        """
        dtype, target = self.anchor.result.dtype, self.target
        if lanes != target.lanes(dtype) or target.grouping > 1 or target.system == "none":
            return 1
        if self.pointwise_cycles >= _LONG_CHAIN_CYCLES:
            return 4
        if packs(dtype, self.output.dtype, target):
            return PACKED_VECTORS
        return 2 if self.output.dtype.size < dtype.size and not target.has_masks else 1

    def _computed(
        self,
        value: ir.Value,
        indices: Sequence[Index],
        lanes: int,
        known: dict[ir.Value, Value],
        held: Held | None = None,
    ) -> Value:
        """The vectors of `value` at all the indices, end to end."""
        held = {} if held is None else held

        def vector(value: ir.Value) -> Value:
            if value in known:
                return known[value]
            if value in self.memories:
                places = [broadcast_index(index, value.shape) for index in indices]
                for at in places:
                    if (value, at, lanes) not in held:
                        held[value, at, lanes] = self.memories[value].load(at, lanes)
                known[value] = joined([held[value, at, lanes] for at in places])
            elif value in self._immediates:
                number = self._immediates[value]
                known[value] = self.b.literal(number, value.dtype, lanes * len(indices))
            elif value in self._tables:
                x = vector(value.operands[0])
                known[value] = look_up(self._tables[value], x, self.target)
            elif isinstance(value.op, Saturate):
                known[value] = saturated(vector(value.operands[0]), value.dtype, self.target)
            elif isinstance(value.op, Checked):
                known[value], is_fine = map(vector, value.operands)
                with self.b.when(~is_fine.all()):
                    self.site.fail(value.op.message)
            elif isinstance(value.op, Map) and value.op.function in self.target.built_in_functions:
                known[value] = vector(value.operands[0]).apply(value.op.function)
            elif value in self._tame_shifts:
                x, count = map(vector, value.operands)
                known[value] = x.apply("shr", count)
            else:
                assert value.op is not None
                known[value] = pointwise.apply(value.op, *map(vector, value.operands))
            return known[value]

        # A last bit can tip a rounding, so floats beside bytes must be the same on every target.
        self.b.may_fuse = not self._is_quantized
        result = vector(value)
        self.b.may_fuse = True
        return result


def _shifts_within_width(node: ir.Node) -> bool:
    counts = node.inputs[-1].constant if node.op == Map("shr") else None
    return counts is not None and bool(((counts >= 0) & (counts < 8 * counts.itemsize)).all())


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_integer and dtype.size <= 2


def _is_uniform(data: Array) -> bool:
    bits = data.view(f"u{data.itemsize}")
    return bool(data.size == 0 or (bits == bits.flat[0]).all())
