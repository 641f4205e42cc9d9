"""Random quantised networks on every integer instruction, against their documented arithmetic."""

import pytest

from edgekiln import ir
from edgekiln.passes import in_fixed_point, in_integers
from tests.harness import build, compare
from tests.kernels.test_quantized import ROUTES
from tests.random_graphs.quantized import QuantizedGrower
from tests.test_random_graphs import SYMBOLS, first_values


@pytest.mark.seeds(6)
@pytest.mark.parametrize("is_symbolic", [False, True], ids=["static", "symbolic"])
def test_random_quantised_graph(sketch, is_symbolic):
    s = sketch
    grower = QuantizedGrower(s, first_values(s, is_symbolic))
    grower.grow(s.between(4, 10 if is_symbolic else 16))
    grower.choose_outputs()
    graph, machine = s.pick(s.graph(), in_fixed_point(s.graph())), s.pick(*ROUTES.values())
    machine = machine.but(l2_bytes=s.pick(1024, machine.target.l2_bytes))
    print(ir.to_text(graph), machine)
    package, documented = build(graph, machine), in_integers(graph)
    for choose in (min, s.between, max) if is_symbolic else (min,):
        sizes = {name: choose(*limits) for name, limits in SYMBOLS.items()}
        compare(package, documented, s.arrays(sizes), tolerance=0)
