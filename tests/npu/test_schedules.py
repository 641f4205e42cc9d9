"""Schedules give the CPU's bits in the memory stated, whatever order their waits allow."""

import random
from dataclasses import replace
from functools import cache

import pytest

from benchmarks.npu import bottleneck
from benchmarks.npu.networks import Network, shared_out
from edgekiln import npu_compiler, targets
from edgekiln.api.job import Job
from edgekiln.api.offload import Offload
from edgekiln.api.simulation import Simulation
from edgekiln.backends.npu import hazards, running
from edgekiln.backends.npu.program import Compute, Transfer
from edgekiln.backends.npu.simulator import execute
from edgekiln.errors import CompilerError, InputError
from edgekiln.targets.npu import MacArray
from tests.npu import designs
from tests.npu.designs import assert_identical, bytes_for, on_cpu

NPU = targets.find_npu(designs.EXAMPLE)


def simulation(model, npu, objective):
    return Simulation(Job.of(model, None, 1, "host", offload=Offload(npu, objective)))


@cache
def scheduled(kib, objective="cycles", fuses=True):
    npu = replace(NPU, sram_bytes=kib << 10)
    shares = shared_out(designs.residual_network(), npu)
    return npu_compiler.compile(shares, npu, objective, fuses=fuses).schedule


def raced(program, inputs, transfers_lead):
    """One queue runs as far ahead of the other as the waits let it."""
    numbers = range(len(program.instructions))
    queues = [
        [n for n in numbers if isinstance(program.instructions[n], Transfer) == is_transfer]
        for is_transfer in (transfers_lead, not transfers_lead)
    ]
    order, done = [], {None}
    while queue := next((x for x in queues if x and program.waits[x[0]] in done), None):
        done.add(queue[0])
        order.append(program.instructions[queue.pop(0)])
    assert len(order) == len(numbers)
    return running.run(program, [lambda memories: execute(order, memories)], [], inputs)


@pytest.mark.seeds(6)
def test_a_random_network_on_a_random_npu_gives_the_bits_of_the_cpu(seed):
    pick, model = random.Random(seed).choice, designs.random_network(seed)
    array = MacArray(pick([4, 32]), pick([1, 7]), pick([4, 16]))
    npu = replace(NPU, array=array, bus_bytes=pick([0.5, 16]), bus_latency=pick([0, 300]))
    least = simulation(model, npu, "sram")
    size = least.schedule.program.sram_bytes * pick([2, 3, 8])
    roomier = simulation(model, replace(npu, sram_bytes=size), pick(["cycles", "traffic"]))
    assert roomier.schedule.program.sram_bytes <= size and not least.shares.fallbacks
    expected = on_cpu(model, inputs := bytes_for(least.manifest.inputs, seed))
    for each in least, roomier:
        assert_identical(each.run(inputs), expected)
        for transfers_lead in True, False:
            assert_identical(raced(each.schedule.program, inputs, transfers_lead), expected)


def test_the_checker_finds_every_missing_wait_that_changes_a_result():
    program = scheduled(16).program
    inputs = bytes_for(program.partition.graph.inputs)
    (expected,), harmful = raced(program, inputs, True).values(), 0
    waiting = [number for number, wait in enumerate(program.waits) if wait is not None]
    for number in random.Random(0).sample(waiting, 12):
        broken = replace(
            program, waits=(*program.waits[:number], None, *program.waits[number + 1 :])
        )
        (actual,) = raced(
            broken, inputs, isinstance(program.instructions[number], Transfer)
        ).values()
        if (actual != expected).any():
            harmful += 1
            with pytest.raises(CompilerError, match="race for sram"):
                hazards.check(broken)
    assert harmful >= 6


def test_the_checker_finds_an_access_beyond_the_sram():
    program = scheduled(16).program
    with pytest.raises(CompilerError, match="beyond the sram"):
        hazards.check(replace(program, npu=replace(NPU, sram_bytes=program.sram_bytes - 32)))


def test_each_objective_is_best_at_its_own_measure():
    schedules = [scheduled(24, objective) for objective in ("cycles", "traffic", "sram")]
    cycles, traffic, sram = zip(
        *(
            (x.estimate.total.cycles, x.estimate.total.offchip_bytes, x.program.sram_bytes)
            for x in schedules
        ),
        strict=True,
    )
    assert cycles[0] == min(cycles) < cycles[2] and traffic[1] == min(traffic) < traffic[2]
    assert sram[2] < min(sram[:2])


def test_fusing_across_residuals_saves_time_and_traffic():
    fused, apart = scheduled(24), scheduled(24, fuses=False)
    assert fused.estimate.total.cycles < apart.estimate.total.cycles
    assert fused.estimate.total.offchip_bytes < apart.estimate.total.offchip_bytes / 1.5
    kinds = [[node.op.kind for node in group.nodes] for group in fused.program.groups]
    assert any("conv conv add" in " ".join(group) for group in kinds)


def test_weights_that_do_not_fit_are_split_and_arrive_while_the_array_works():
    net, npu = Network(8, 8, 64), replace(NPU, sram_bytes=32 << 10)
    found = simulation(net.finish(net.conv(net.input, 128, 3)), npu, "cycles").schedule
    pairs = zip(found.program.instructions, found.estimate.slots, strict=True)
    busy = sum(slot.end - slot.start for x, slot in pairs if isinstance(x, Compute))
    weights = len(found.program.constants)
    assert weights > 2 * npu.sram_bytes and busy == found.estimate.total.macs / 512
    assert found.estimate.total.cycles < busy + weights / npu.bus_bytes / 3


def test_a_partial_tile_costs_a_whole_cycle_and_energy_adds_up():
    net = Network(3, 3, 9)
    found = simulation(net.finish(net.conv(net.input, 17)), NPU, "traffic").schedule
    total, moved = found.estimate.total, [9 * 9, 17 * (9 + 4), 9 * 17]
    transfers = sum(100 + -(-size // 10) for size in moved)
    assert (total.cycles, total.offchip_bytes) == (transfers + 2 * 2 * 3, sum(moved))
    picojoules = 0.25 * 9 * 9 * 17 + (100 + 2 * 2) * sum(moved)
    assert total.joules(NPU) == pytest.approx(picojoules * 1e-12)


def test_the_cycle_model_reproduces_the_worked_bottleneck():
    assert [bottleneck.cycles(fuses=x) for x in (False, True)] == [481_952, 463_776]


def test_too_little_sram_names_the_layer():
    with pytest.raises(InputError, match=r"does not fit in 2.0 KiB .*'conv\d+'.* need about"):
        simulation(designs.residual_network(), replace(NPU, sram_bytes=2 << 10), "cycles")


def lone_window(net):
    return net.apply("MaxPool", net.input, kernel_shape=[2, 2], strides=[2, 2])


def table_after_table(net):
    x = net.apply("Sigmoid", net.conv(net.input, 4, relu=False))
    return net.apply("Neg", net.apply("Transpose", x, perm=[0, 2, 3, 1]))


def huge_mean(net):
    return net.conv(net.apply("GlobalAveragePool", net.conv(net.input, 2000)), 4)


@pytest.mark.parametrize("grow", [lone_window, table_after_table, huge_mean])
def test_odd_layers_give_the_bits_of_the_cpu(grow):
    net = Network(3, 3, 4)
    model = net.finish(grow(net))
    compiled = simulation(model, replace(NPU, sram_bytes=34 << 10), "cycles")
    assert compiled.schedule.program.groups
    inputs = bytes_for(compiled.manifest.inputs)
    assert_identical(compiled.run(inputs), on_cpu(model, inputs))


@pytest.mark.parametrize(("sram_bytes", "fits"), [(24_000, True), (18_000, True), (16_384, False)])
def test_a_pool_goes_to_the_cpu_only_if_it_does_not_fit(sram_bytes, fits):
    """The pool reads 16,384 bytes and writes 256."""
    net = Network(8, 8, 4)
    model = net.finish(net.conv(net.apply("GlobalAveragePool", net.conv(net.input, 256)), 4))
    compiled = simulation(model, replace(NPU, sram_bytes=sram_bytes), "cycles")
    fallbacks = [x for x in compiled.shares.fallbacks if "SRAM" in x.reason]
    assert bool(fallbacks) != fits and not any(x.macs for x in compiled.shares.fallbacks)
    assert compiled.schedule.program.sram_bytes <= sram_bytes
    inputs = bytes_for(compiled.manifest.inputs)
    assert_identical(compiled.run(inputs), on_cpu(model, inputs))
