"""Unique names for a draft's nodes and tensors. The source model's names go first."""

from collections import Counter
from collections.abc import Hashable

from onnx import defs

from edgekiln.writer.draft import Block, Step, Wire

_LONGEST_STEM = 64
_LAYERS = ("Conv", "ConvInteger", "Gemm", "MatMul", "MatMulInteger")
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear", "Cast", "Shape")


class Names(dict[Hashable, str]):
    def __init__(self) -> None:
        self._taken, self._tries = {""}, Counter[str]()

    def claim(self, item: Hashable, *wishes: str) -> None:
        """Give `item` the first wish that is free, or else the last with a number."""
        if item in self:
            return
        name = next((wish for wish in wishes if wish not in self._taken), "")
        while name in self._taken:
            self._tries[wishes[-1]] += 1
            name = f"{wishes[-1]}_{self._tries[wishes[-1]]}"
        self._taken.add(name)
        self[item] = name


def names_of(main: Block) -> dict[Hashable, str]:
    """For each `Step` and `Wire`."""
    steps, nodes, tensors = list(main.all_steps()), Names(), Names()
    for step in sorted(steps, key=_precedence):
        qualified = f"{_stem(step.origin)}/{step.kind}" if step.origin else step.kind
        nodes.claim(step, "" if step.kind in _CONVERSIONS else step.origin, qualified)

    wires: list[Wire | None] = [wire for wire, _ in (*main.inputs, *main.outputs)]
    for wire in wires + [wire for step in steps for wire in (*step.inputs, *step.outputs)]:
        if wire and wire.name:
            tensors.claim(wire, wire.name)
    for step in steps:
        stem = _stem(nodes[step])
        roles = [role.name for role in defs.get_schema(step.kind).inputs]
        for position, wire in enumerate(step.inputs):
            if wire and wire.data is not None:
                tensors.claim(wire, f"{stem}:{roles[min(position, len(roles) - 1)]}")
        for wire, _ in (port for block in step.blocks for port in block.inputs):
            tensors.claim(wire, f"{stem}:input")
        for wire in step.outputs:
            tensors.claim(wire, f"{stem}:output")
    return nodes | tensors


def _stem(name: str) -> str:
    """TFLite joins the names of all that it fused. Repeated, they would outweigh a small model."""
    return name.partition(";")[0][-_LONGEST_STEM:]


def _precedence(step: Step) -> tuple[bool, bool]:
    """Among the nodes that stand for one source node, which is to have its name."""
    return step.kind not in _LAYERS, not any(wire.name for wire in step.outputs)
