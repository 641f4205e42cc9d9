"""Runs a model that is shared between a simulated NPU and this machine's CPU."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgekiln.backends.npu import simulator
from edgekiln.backends.npu.program import Program
from edgekiln.backends.npu.simulator import Memories
from edgekiln.dtypes import Array
from edgekiln.ir import Value

CpuTurn = Callable[[Mapping[str, Array]], Mapping[str, Array]]
NpuTurn = Callable[[Memories], None]


def simulated_turns(program: Program) -> list[NpuTurn]:
    def turn(numbers: Sequence[int]) -> NpuTurn:
        instructions = [program.instructions[number] for number in numbers]
        return lambda memories: simulator.execute(instructions, memories)

    return [turn(numbers) for numbers in simulator.turns_of(program)]


def run(
    program: Program,
    on_npu: Sequence[NpuTurn],
    on_cpu: Sequence[CpuTurn],
    inputs: Mapping[str, Array],
) -> dict[str, Array]:
    """A tensor that the NPU shares is only ever in its memory, as it would be on a board."""
    partition, memories = program.partition, simulator.fresh_memories(program)
    names, private = partition.names, dict[Value, Array]()

    def shared(value: Value) -> Array:
        span = program.ports[value]
        data = memories[span.space.memory][span.bytes]
        return data.view(value.dtype.numpy).reshape(value.type.static_shape)

    def put(values: Sequence[Value], arrays: Mapping[str, Array]) -> None:
        for value in values:
            if value in program.ports:
                shared(value)[...] = arrays[names[value]]
            else:
                private[value] = arrays[names[value]]

    def get(value: Value) -> Array:
        return np.array(shared(value) if value in program.ports else private[value])

    put(partition.graph.inputs, inputs)
    npu_turns, cpu_turns = iter(on_npu), iter(on_cpu)
    for turn in partition.turns:
        if turn.is_offloaded:
            next(npu_turns)(memories)
        else:
            put(turn.outputs, next(cpu_turns)({names[x]: get(x) for x in turn.inputs}))
    return {name: get(value) for name, value in partition.graph.outputs.items()}
