"""What the GPU takes, and runs that go back and forth between it and the CPU."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edgekiln import host, ir, ops, runtime
from edgekiln.analysis.comparison import against_reference
from edgekiln.analysis.observing import trace
from edgekiln.api import packaged
from edgekiln.backends.gpu import placement
from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.errors import ModelError, TargetError
from edgekiln.package.turns import GpuTurn, Turns
from edgekiln.symbolic import symbol
from tests import harness
from tests.gpu.machines import MACHINES, need_opencl
from tests.kernels.test_windows import same

SMALL = MACHINES["small"]
SLOW_CPU = placement.Costs(
    cpu=placement.Speeds(1e9, 1e10, 0),
    gpu=placement.Speeds(1e11, 1e11, 5e-6),
    turn_seconds=2e-5,
    link_bytes=1e9,
)


def sides(sketch, costs=SLOW_CPU, choices=None, **changes):
    gpu = replace(SMALL.target.gpu, **{"is_here": True} | changes)
    shares = placement.share_out(sketch.graph(), gpu, costs, choices or Choices())
    return "".join("CG"[turn.is_offloaded] for turn in shares.turns)


def in_f64(s, x):
    wide = s.map("tanh", s.apply(ops.Cast(DType.f64), x))
    return s.apply(ops.Cast(DType.f32), wide)


def heavy(s, x):
    return s.conv(x, x.shape[1], **same(3))


def test_a_tiny_model_is_not_worth_the_trip(sketch):
    sketch.keep(sketch.conv(sketch.data(1, 4, 4, 4), 4))
    assert sides(sketch) == "C"
    assert sides(sketch, choices=Choices(frozenset({"sharing"}))) == "G"
    assert sides(sketch, is_emulated=True) == sides(sketch, is_here=False) == "G"


def test_tuning_can_overrule_the_estimate(sketch):
    sketch.keep(sketch.conv(sketch.data(1, 4, 4, 4), 4))
    sides(sketch, choices=(asking := Choices()))
    assert sides(sketch, choices=Choices(answers=dict.fromkeys(asking.asked, "GPU"))) == "G"


def test_a_cheap_layer_between_two_of_the_cpus_stays_there(sketch):
    s = sketch
    x = in_f64(s, heavy(s, s.data(1, 32, 32, 32)))
    s.keep(heavy(s, in_f64(s, s.map("neg", x))))
    assert sides(s) == "GCG"
    assert sides(s, choices=Choices(frozenset({"sharing"}))) == "GCGCG"
    assert sides(s, SLOW_CPU._replace(link_bytes=1e6)) == "C"


@pytest.mark.seeds(20)
def test_no_placement_of_a_chain_is_quicker(sketch):
    s = sketch
    values = [s.data(1, 8, 16, 16)]
    for _ in range(7):
        values.append(s.conv(values[-1], s.pick(1, 4, 16, 64)))
    s.keep(values[-1])
    nodes, costs = [x.producer for x in values[1:]], SLOW_CPU
    barred = set(s.random.sample(nodes, s.between(0, 2)))

    def seconds(on_cpu):
        places = [True, *(node in on_cpu for node in nodes), True]
        moved = [x for x, (a, b) in zip(values, itertools.pairwise(places), strict=True) if a != b]
        work = sum((costs.cpu if x in on_cpu else costs.gpu).seconds(x) for x in nodes)
        return work + sum(costs.turn_seconds + 4 * x.type.size / costs.link_bytes for x in moved)

    subsets = (set(x) for count in range(8) for x in itertools.combinations(nodes, count))
    found = set(placement.quickest_for_cpu(s.graph(), barred, costs))
    assert found >= barred
    assert seconds(found) == pytest.approx(min(seconds(x) for x in subsets if x >= barred))


@pytest.fixture
def shuttled(sketch):
    """Its sizes cannot be read off what crosses, and one tensor waits on the GPU for a turn."""
    s = sketch
    x = s.data(1, 3, symbol("h", 4, 12), 6)
    skip = s.conv(x, 8, strides=(2, 2), **same(3))
    middle = s.map("neg", skip)
    skip.name, middle.name = "skip", "middle"
    y = s.map("add", heavy(s, in_f64(s, middle)), skip)
    s.keep(y, y, x, middle, s.weights(2))
    return s


def test_tensors_cross_only_where_they_must(shuttled):
    shuttled.check(SMALL, {"h": 4}, {"h": 9}, {"h": 12})
    package = harness.build(shuttled.graph(), SMALL)
    first, last = (x for x in Turns.of(package).turns if isinstance(x, GpuTurn))
    assert "skip" not in first.downloads + last.uploads and len(last.uploads) == 1
    reasons = {why for x in package.manifest.partitions for why in x.reasons.values()}
    assert reasons <= {"it works on f64, which few GPUs have"}


def test_layers_are_observed_and_timed_on_both_sides(shuttled):
    need_opencl()
    graph, inputs = shuttled.graph(), {"x0": shuttled.arrays({"h": 7})[0]}
    runner = runtime.load(pickle.loads(pickle.dumps(harness.build(graph, SMALL))))
    found = against_reference(trace(runner, inputs), graph, inputs, lambda done, total: None)
    assert {x.tensor for x in found.layers} >= {"skip", "middle"}
    assert found.first_divergence(1e-5) is None
    seconds = runner.layer_seconds(inputs)
    assert len(seconds) == len(runner.manifest.layers) and min(seconds) > 0


def test_threads_take_turns(shuttled):
    need_opencl()
    graph = shuttled.graph()
    runner = runtime.load(harness.build(graph, SMALL))
    arrays = [shuttled.arrays({"h": 4 + i % 3})[0] for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: runner.run({"x0": x}), arrays))
    for x, outputs in zip(arrays, results, strict=True):
        for name, expected in ir.evaluate(graph, [x]).items():
            harness.assert_matches(outputs[name], expected)


def test_a_forked_child_is_told_why_it_cannot_run(shuttled):
    need_opencl()
    runner = runtime.load(harness.build(shuttled.graph(), SMALL))

    def child():
        with pytest.raises(TargetError, match="spawn"):
            runner.run({"x0": np.zeros((1, 3, 4, 6), np.float32)})
        return 0

    harness.call_in_child(child)


def test_a_package_does_not_run_where_its_turns_on_the_cpu_cannot(shuttled):
    need_opencl()
    package = harness.build(shuttled.graph(), SMALL)
    foreign = replace(package, code=package.code.replace(host.architecture().encode(), b"mips"))
    with pytest.raises(TargetError, match=r"layers on the CPU.*compile it on this machine"):
        runtime.load(foreign)
    assert packaged.best([foreign, package]) is package


def test_a_newer_plan_is_refused(shuttled):
    package = harness.build(shuttled.graph(), SMALL)
    newer = replace(package, code=package.code.replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(ModelError, match=r"version 2.*newer edgekiln"):
        Turns.of(newer)


def test_a_model_beyond_32_bit_indices_is_refused(sketch):
    sketch.keep(sketch.map("neg", sketch.data(300, 1000, 1000)))
    with pytest.raises(TargetError, match="2 GiB"):
        harness.build(sketch.graph(), SMALL)
