"""Kernels that compute a range of rows, so that the maps between them never exist whole."""

import numpy as np
import pytest

from edgekiln import ops, schedule
from edgekiln.backends import cpu
from edgekiln.schedule.fusion import outline
from edgekiln.symbolic import symbol
from tests.harness import MACHINES, compare

pytestmark = pytest.mark.seeds(1)

HALO = {"size": (3, 3), "before": (1, 1), "after": (1, 1)}

STAGES = {
    "pointwise": lambda s, x: s.conv(x, s.around(8, 16)),
    "dense": lambda s, x: s.conv(x, s.around(8, 16), **HALO),
    "strided": lambda s, x: s.conv(x, 6, (3, 2), strides=(2, 1), dilations=(2, 1), before=(3, 0)),
    "depthwise": lambda s, x: s.conv(x, x.shape[1], groups=x.shape[1], **HALO),
    "pool": lambda s, x: s.apply(ops.Pool(kind="max", strides=(2, 2), **HALO), x),
    "map": lambda s, x: s.map("tanh", x),
    "reduce": lambda s, x: s.apply(ops.Reduce("max", (1,)), x),
    "softmax": lambda s, x: s.apply(ops.Softmax(1), x),
    "gather": lambda s, x: s.apply(ops.Gather(3), x, s.constant(np.int32([2, 0, 1, 1]))),
    "matmul": lambda s, x: s.apply(ops.MatMul(), x, s.weights(1, 1, x.shape[3], 5, fan_in=8)),
}


def separable(s, x, **window):
    channels = x.shape[1]
    middle = s.map("max", s.conv(x, channels, groups=channels, **HALO, **window), 0)
    return s.conv(middle, s.around(8, 16))


def test_a_depthwise_and_pointwise_pair_runs_in_strips(sketch, machine):
    s = sketch
    x = s.data(s.pick(1, 2), s.around(24), s.between(64, 70), s.around(28))
    s.keep(separable(s, x, strides=s.pick((1, 1), (2, 2))))
    layers = s.check(machine.but(l2_bytes=32 << 10))
    (layer,) = (layer for layer in layers if layer.kernel != "copy")
    assert layer.kernel.startswith("depthwise 3×3 + conv 1×1")


def test_strips_of_a_symbolic_height(sketch, machine):
    sketch.keep(separable(sketch, sketch.data(1, 20, symbol("h", 1, 200), 13)))
    sizes = ({"h": height} for height in (1, 3, 4, 5, 33, 200))
    layers = sketch.check(machine.but(l2_bytes=32 << 10), *sizes)
    assert any(" + " in layer.kernel for layer in layers)


def check_in_strips(s, result, machine, rows):
    """Make each op a kernel of its own, and chain them all. A last copy delivers the output."""
    s.keep(s.map("copy", result))
    graph = schedule.choose_layouts(s.graph())
    graph = outline(graph, [([node], ops.Fused) for node in graph.nodes if node.inputs])
    graph = outline(graph, [(graph.nodes[:-1], lambda body: ops.Strips(body, rows))])
    package = cpu.generate(graph, machine.target, machine.threads, lambda *_: None).package
    compare(package, s.graph(), s.arrays())
    return package.manifest


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("reader", [None, "pointwise", "dense"])
def test_every_kernel_computes_a_range_of_rows(sketch, stage, reader):
    s = sketch
    machine = s.pick(*(machine for name, machine in MACHINES.items() if name != "aarch64"))
    x = STAGES["pointwise"](s, s.data(s.pick(1, 2), 3, s.between(11, 16), s.around(6, 10)))
    x = STAGES[stage](s, x)
    if reader:
        x = STAGES[reader](s, x)
    check_in_strips(s, x, machine, rows=s.between(1, 4))


def test_a_strip_with_a_halo_holds_only_the_rows_that_it_needs(sketch):
    middle = sketch.conv(sketch.data(1, 3, 64, 8), 32)
    manifest = check_in_strips(sketch, STAGES["depthwise"](sketch, middle), MACHINES["avx2x1"], 2)
    assert manifest.scratch_bytes == (2 + 2) * 8 * 32 * 4
