"""Turns a scheduled program into command streams."""

from collections import deque

from edgekiln.backends.npu.ethos import blocks, kernels, vela
from edgekiln.backends.npu.ethos import operations as ops
from edgekiln.backends.npu.ethos.accelerators import CONSTANTS, SHRAM, TABLE_BYTES, TABLE_SLOTS
from edgekiln.backends.npu.ethos.binary import Binary, Stream
from edgekiln.backends.npu.ethos.decoding import decode
from edgekiln.backends.npu.ethos.estimator import estimate
from edgekiln.backends.npu.ethos.hazards import hazards
from edgekiln.backends.npu.ethos.machine import EthosMachine, Manner
from edgekiln.backends.npu.ethos.maps import FeatureMap, Range, Shape
from edgekiln.backends.npu.program import Compute, Host, Program, Rows, Span, Transfer
from edgekiln.backends.npu.timing import Slot
from edgekiln.errors import CompilerError
from edgekiln.ir import Graph


def lower(program: Program, machine: EthosMachine) -> tuple[Binary, list[Slot]]:
    """With each instruction's time, as the estimator finds it in the encoded streams."""
    partition, constants = program.partition, bytearray(program.constants)
    names, remaining = partition.names, deque(program.instructions)
    parts: list[Graph | Stream] = []
    slots: list[Slot] = []
    for turn in partition.turns:
        now = max((slot.end for slot in slots), default=0)
        if not turn.is_offloaded:
            remaining.popleft()
            parts.append(partition.graph_of(turn))
            slots.append(Slot(now, now))
            continue
        lowering = _Lowering(machine, constants)
        while remaining and not isinstance(instruction := remaining[0], Host):
            lowering.add(instruction)
            remaining.popleft()
        payload, own_slots = lowering.finish(now)
        ends = (tuple(names[x] for x in values) for values in (turn.inputs, turn.outputs))
        parts.append(Stream(payload, *ends))
        slots += own_slots
    has_arena = program.npu.has_arena
    binary = Binary(
        accelerator=machine.accelerator.name,
        parts=tuple(parts),
        inputs=tuple(names[x] for x in partition.graph.inputs),
        outputs={name: names[x] for name, x in partition.graph.outputs.items()},
        types={name: x.type for x, name in names.items()},
        places={names[x]: span.bytes.start for x, span in program.ports.items()},
        constants=bytes(constants),
        arena_bytes=program.arena_bytes if has_arena else program.sram_bytes,
        fast_bytes=program.sram_bytes if has_arena else 0,
    )
    return binary, slots


class _Lowering:
    """Of one stream. Its tables are added to the `constants`."""

    def __init__(self, machine: EthosMachine, constants: bytearray) -> None:
        self._machine, self._accelerator, self._constants = machine, machine.accelerator, constants
        self._operations: list[ops.Operation] = []
        self._after_last_kernel = 0
        self._tables: dict[bytes, int] = {}
        """The tables in SHRAM, the least recently used first."""
        self._stored: dict[bytes, Range] = {}

    def add(self, instruction: Transfer | Compute) -> None:
        if isinstance(instruction, Transfer):
            source, target = map(self._range, (instruction.source, instruction.target))
            self._operations.append(ops.Dma(source, target.region, target.address))
        else:
            self._operations.append(self._kernel(instruction))
            self._after_last_kernel = len(self._operations)

    def finish(self, start: float) -> tuple[bytes, list[Slot]]:
        payload = vela.encode(self._operations, self._accelerator)
        commands = decode(payload, self._accelerator)
        if races := hazards(commands, self._accelerator):
            raise CompilerError(f"Ethos-U commands {races[0].earlier} and {races[0].later} race")
        slots, table_bytes = [], 0
        for x in estimate(commands, self._accelerator).timings:
            moved = x.cost.moved_bytes.get(self._machine.far.name, 0)
            if isinstance(x.operation, ops.Dma) and x.operation.region == SHRAM:
                table_bytes = moved  # It is no instruction of the program's, so the next one pays.
            else:
                slots.append(Slot(start + x.start, start + x.end, moved + table_bytes))
                table_bytes = 0
        return payload, slots

    def _kernel(self, work: Compute) -> ops.Kernel:
        layer, depth = work.tile.layer, None
        filters: kernels.Filters = (), ()
        if work.weights and work.packed:
            assert isinstance(work.packed.manner, Manner)
            depth, encoded = work.packed.manner
            region, address, _ = self._range(work.weights)
            filters = encoded.at(region, address)
        slot = 0 if layer.table is None else self._slot(layer.table.tobytes())
        operands, result = [self._map(x) for x in work.operands], self._map(work.result)
        kernel = kernels.kernel(layer, operands, result, work.padding, filters, slot)
        return blocks.cheapest(kernel, self._accelerator, depth).kernel

    def _slot(self, table: bytes) -> int:
        if (slot := self._tables.pop(table, None)) is None:
            is_full = len(self._tables) == TABLE_SLOTS
            slot = self._tables.pop(next(iter(self._tables))) if is_full else len(self._tables)
            if table not in self._stored:
                self._stored[table] = Range(CONSTANTS, len(self._constants), TABLE_BYTES)
                self._constants += table
            load = ops.Dma(self._stored[table], SHRAM, self._accelerator.table_address(slot))
            # Ahead of the weights that are being fetched for later kernels.
            self._operations.insert(self._after_last_kernel, load)
        self._tables[table] = slot
        return slot

    def _range(self, span: Span) -> Range:
        return Range(self._machine.regions[span.space.memory], span.bytes.start, span.size)

    def _map(self, rows: Rows) -> FeatureMap:
        region, address, _ = self._range(Span.of(rows.space))
        shape, is_bricked = Shape(*rows.shape), rows.space.is_bricked
        whole = FeatureMap.packed(region, address, rows.dtype, shape, is_bricked)
        own = whole.channels(rows.channels.start, len(rows.channels))
        return own.rows(rows.rows.start, len(rows.rows))
