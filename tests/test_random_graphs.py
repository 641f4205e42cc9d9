"""Random graphs of core ops through the whole pipeline, against their references.

The cases lean towards what passes, storage assignment and in-place planning get wrong: values
with several readers, views of views, concatenations, and outputs that alias something else.
`--seeds 500` makes the four tests here run 2,000 graphs.
"""

import pytest

from edgekiln import ir
from edgekiln.symbolic import symbol
from tests.harness import MACHINES
from tests.random_graphs.dynamic import DynamicGrower
from tests.random_graphs.static import Grower

TOLERANCE = 1e-4  # Up to 30 ops in a row, each of which may magnify the errors before it.
SYMBOLS = {"n": (1, 3), "h": (4, 12), "w": (3, 20)}

pytestmark = pytest.mark.parametrize("kind", [Grower, DynamicGrower], ids=["static", "dynamic"])


def first_values(s, is_symbolic):
    shape = [s.pick(1, 1, 2), s.pick(1, 3, 4, 8, 12, 18, 32), s.between(1, 9), s.between(1, 12)]
    for axis, name in zip((0, 2, 3), SYMBOLS, strict=True):
        if is_symbolic and s.pick(True, False):
            shape[axis] = symbol(name, *SYMBOLS[name])
    return [s.data(*shape) for _ in range(s.between(1, 2))]


def check_a_random_graph(sketch, kind, is_symbolic):
    grower = kind(sketch, first_values(sketch, is_symbolic))
    grower.grow(sketch.between(5, 16 if is_symbolic else 30))
    grower.choose_outputs()
    machine = sketch.pick(*(machine for name, machine in MACHINES.items() if name != "aarch64"))
    machine = machine.but(l2_bytes=sketch.pick(4096, machine.target.l2_bytes))
    sizes = [
        {name: choose(*limits) for name, limits in SYMBOLS.items()}
        for choose in ((min, sketch.between, max) if is_symbolic else (min,))
    ]
    print(ir.to_text(sketch.graph()), machine, sizes)
    sketch.check(machine, *sizes, tolerance=TOLERANCE)


@pytest.mark.seeds(30)
def test_random_graph(sketch, kind):
    check_a_random_graph(sketch, kind, is_symbolic=False)


@pytest.mark.seeds(15)
def test_random_graph_with_symbolic_dimensions(sketch, kind):
    check_a_random_graph(sketch, kind, is_symbolic=True)
