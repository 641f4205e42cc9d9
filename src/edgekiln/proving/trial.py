"""Two small layers that use one instruction, with operands from the ends of their ranges.

As a program, it runs them here for the pickled target and instruction on its standard input.
"""

import pickle
import resource
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgekiln import ir, ops, runtime
from edgekiln.backends.cpu import Program
from edgekiln.choices import Choices
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import Array, DType
from edgekiln.targets import Instruction, Target, levels

# Each has whole tiles of any instruction, and a part of one.
_PIXELS, _DEPTH, _OUTPUTS = (5, 7), 72, 37
_WHOLE_IN_BF16 = -128, 127  # Their sums are exact too, in any order.
_NARROW_WEIGHTS = -16, 16  # Partial sums can take these.
_NINE_BITS = -255, 255


class Trial(NamedTuple):
    program: Program
    inputs: dict[str, Array]
    expected: Mapping[str, Array]

    def is_passed_by(self, outputs: Mapping[str, Array]) -> bool:
        return all(np.array_equal(outputs[name], y) for name, y in self.expected.items())


def trial(target: Target, i: Instruction) -> Trial:
    graph, inputs = _layers(i)
    # It goes first, and has no rival that would be chosen for its size or could itself be wrong.
    others = (j for j in target.instructions if j.m == 1)
    others = (j for j in others if j not in (i, *levels.unexecuted(target)))
    choices = Choices(
        frozenset({"winograd", "strassen"}), precision=i.left.name if i.left.is_float else "fp32"
    )
    program = compile_graph(graph, replace(target, instructions=(i, *others)), 1, choices=choices)
    assert isinstance(program, Program)
    return Trial(program, inputs, ir.evaluate(graph, list(inputs.values())))


def _layers(i: Instruction) -> tuple[ir.Graph, dict[str, Array]]:
    b, random, inputs = ir.Builder(), np.random.default_rng(0), dict[str, Array]()
    if i.left.is_float:
        given = stored = DType.f32
        data_range = weight_range = _WHOLE_IN_BF16
    else:
        given, stored = i.left, DType.i16
        data_range, weight_range = (
            x.limits if x.size == 1 else _NINE_BITS for x in (given, i.right)
        )

    def extremes(shape: tuple[int, ...], limits: tuple[int, int], dtype: DType) -> Array:
        """A third at each end, and the rest between."""
        least, most = limits
        spread = random.integers(2 * least - most, 2 * most - least, shape, endpoint=True)
        return spread.clip(least, most).astype(dtype.numpy)

    def data(name: str, *shape: int) -> ir.Value:
        inputs[name] = extremes(shape, data_range, given)
        x = b.input(name, ir.TensorType(given, shape))
        return x if given == stored else b.apply(ops.Recode(stored, -1), x)

    def weights(*shape: int) -> ir.Value:
        return b.constant(extremes(shape, _NARROW_WEIGHTS if i.partial else weight_range, stored))

    window = ops.Conv(size=(1, 3), before=(0, 1), after=(0, 1))
    image, rows = data("image", 1, _DEPTH, *_PIXELS), data("rows", _OUTPUTS, _DEPTH)
    outputs = {
        "convolution": b.apply(window, image, weights(_OUTPUTS, _DEPTH, *window.size)),
        "product": b.apply(ops.MatMul(), rows, weights(_DEPTH, _OUTPUTS)),
    }
    return b.finish(outputs), inputs


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    test = trial(*pickle.load(sys.stdin.buffer))
    if not test.is_passed_by(runtime.load(test.program.package).run(test.inputs)):
        sys.exit("its results were wrong")
    print("passed")


if __name__ == "__main__":
    main()
