"""The one block of memory that a model has on the device: ports, the arena, and then weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Graph
from edgekiln.package.turns import Port
from edgekiln.schedule import Buffer, Compute, aligned, plan_memory
from edgekiln.symbolic import upper


class DeviceMemory:
    """A tensor that enters or leaves a turn has a port of its own, so later turns find it there."""

    def __init__(self, turns: Mapping[Graph, Sequence[Compute]]) -> None:
        self.ports: dict[str, Port] = {}
        self.staged_bytes = aligned(1)  # A fault's number comes first.
        for graph in turns:
            for name, x in (*((x.name, x) for x in graph.inputs), *graph.outputs.items()):
                if name not in self.ports:
                    self.ports[name] = Port(self.staged_bytes, x.dtype, x.shape)
                    self.staged_bytes += aligned(upper(x.type.size) * x.dtype.size)
        self._plans = {graph: plan_memory(steps) for graph, steps in turns.items() if steps}
        self.arena_bytes = max((plan.size for plan in self._plans.values()), default=0)
        self.peak_live_bytes = max((plan.peak_live for plan in self._plans.values()), default=0)
        self.weights_offset = self.staged_bytes + aligned(self.arena_bytes)
        self.weight_bytes = 0
        self._constants: dict[Buffer, int] = {}

    def offset(self, graph: Graph, buffer: Buffer) -> int:
        """Constants are placed as they come."""
        match buffer.kind:
            case "input":
                return self.ports[graph.inputs[buffer.position].name].offset
            case "output":
                return self.ports[list(graph.outputs)[buffer.position]].offset
            case "arena":
                return self.staged_bytes + self._plans[graph].offsets[buffer]
        if buffer not in self._constants:
            self._constants[buffer] = self.weight_bytes
            self.weight_bytes += aligned(buffer.size)
        return self.weights_offset + self._constants[buffer]

    def fill(self, weights: Array) -> None:
        for buffer, start in self._constants.items():
            assert buffer.data is not None
            np.ndarray(buffer.data.shape, buffer.data.dtype, weights, start)[...] = buffer.data
