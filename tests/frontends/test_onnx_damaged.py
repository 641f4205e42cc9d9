"""Damaged and oversized models get an `ek.Error`, and get it soon."""

import random
import signal
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import edgekiln as ek
from benchmarks.conformance import plain_cases
from edgekiln import ir
from edgekiln.api.job import Job
from edgekiln.frontends import limits
from edgekiln.frontends.onnx import supported_ops
from tests.frontends.onnx_models import floats, ints, model, node, single

NUMBERS = [-(2**63), -(2**40), -5, -2, -1, 0, 0, 1, 2, 3, 7, 2**40, 2**63 - 1]
REALS = [0.0, -1.0, 0.3, 1e30, float("inf"), float("nan")]


@pytest.fixture(scope="module")
def originals():
    """Conformance cases by op, with their short inputs stored so that those are damaged too."""
    found = {}
    for case in plain_cases():
        if len(case.model.graph.node) == 1:
            found.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return list(found.values())


def stored(case):
    proto = onnx.load_from_string(case.model.SerializeToString())
    for info, x in zip(proto.graph.input, case.data_sets[0][0], strict=True):
        if isinstance(x, np.ndarray | np.generic) and x.ndim <= 1:
            proto.graph.initializer.append(numpy_helper.from_array(np.asarray(x), info.name))
    return proto


def change_list(rng, items, options):
    position, action = rng.randrange(len(items) + 1), rng.random()
    if position == len(items):
        items.append(rng.choice(options))
    elif action < 0.3:
        del items[position]
    else:
        items[position] = rng.choice(options)


def damage_attribute(rng, proto):
    for attribute in rng.sample(found := list(proto.graph.node[0].attribute), min(len(found), 1)):
        if attribute.type == attribute.GRAPH and attribute.g.node:
            damage_wiring(rng, helper.make_model(attribute.g), attribute.g)
        attribute.i, attribute.f = rng.choice(NUMBERS), rng.choice(REALS)
        change_list(rng, attribute.ints, NUMBERS)


def damage_shape(rng, proto):
    for info in rng.sample(list(proto.graph.input), min(len(proto.graph.input), 1)):
        shape = info.type.tensor_type.shape
        sizes = [dim.dim_value for dim in shape.dim]
        change_list(rng, sizes, [0, 0, 1, 2, 5, 2**40])
        shape.ClearField("dim")
        for size in sizes if rng.random() < 0.9 else ():
            shape.dim.add(dim_value=size)


def damage_type(rng, proto):
    for info in proto.graph.input:
        if rng.random() < 0.5:
            info.type.tensor_type.elem_type = rng.randrange(14)


def damage_constant(rng, proto):
    for tensor in proto.graph.initializer:
        if rng.random() < 0.5 and tensor.data_type in (tensor.INT64, tensor.FLOAT):
            data = numpy_helper.to_array(tensor)
            items = data.reshape(-1).tolist()
            change_list(rng, items, NUMBERS if data.dtype == np.int64 else REALS)
            array = np.array(items, data.dtype)
            array = array.reshape(data.shape) if array.size == data.size else array
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def damage_wiring(rng, proto, graph=None):
    graph = graph or proto.graph
    victim = rng.choice(graph.node)
    names = ["", "nowhere", *victim.input, *victim.output]
    change_list(rng, rng.choice([victim.input, victim.input, victim.output]), names)


def damage_op(rng, proto):
    proto.graph.node[0].op_type = rng.choice(supported_ops())
    proto.graph.node[0].ClearField("attribute")


def damage_opset(rng, proto):
    proto.opset_import[0].version = rng.randrange(31)


DAMAGES = [
    *[damage_attribute, damage_shape, damage_constant] * 2,
    damage_type,
    damage_wiring,
    damage_op,
    damage_opset,
]


def damaged(rng, originals):
    proto = stored(rng.choice(rng.choice(originals)))
    if rng.random() < 0.8:
        for damage in rng.choices(DAMAGES, k=rng.randint(1, 2)):
            damage(rng, proto)
        return proto.SerializeToString()
    data = bytearray(proto.SerializeToString())
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data[: rng.choice([len(data)] * 4 + [rng.randrange(len(data))])])


@contextmanager
def deadline(seconds):
    """In this process's own CPU time, so that a busy machine does not fail the test."""
    previous = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("the import hangs"))
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def import_or_refuse(data):
    job = Job.of(data, None, 1, "host")
    try:
        if not job.open_inputs():
            ir.verify(job.graph())
    except (ek.ModelError, ek.UnsupportedError, ek.InputError):
        pass


@pytest.mark.seeds(4)
def test_a_damaged_model_is_imported_or_refused(seed, originals):
    rng = random.Random(seed)
    for _ in range(500):
        with deadline(20):
            import_or_refuse(damaged(rng, originals))


@pytest.mark.parametrize(
    "proto",
    [
        single("Expand", (1,), ints(1 << 20, 1 << 20)),
        single("Reshape", (1,), ints(*[1] * 33)),
        single("Relu", (1 << 20, 1 << 20)),
        model([node("ConstantOfShape", "s", "y")], {}, {"s": ints(1 << 40)}),
        model([node("Range", "a b a", "y")], {}, {"a": floats(1)[0], "b": floats(1e12)[0]}),
    ],
    ids=lambda proto: proto.graph.node[0].op_type,
)
def test_a_tensor_beyond_the_limits(proto):
    with pytest.raises(ek.ModelError, match="limit"):
        ek.compile(proto)


def test_functions_that_multiply_their_nodes(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 500)
    proto = model([node("F20", "x", "y", domain="local")], {"x": (1,)})
    proto.opset_import.add(domain="local", version=1)
    for level in range(21):
        op, domain = (f"F{level - 1}", "local") if level else ("Neg", None)
        twice = [node(op, "a", "b", domain=domain), node(op, "b", "c", domain=domain)]
        function = helper.make_function("local", f"F{level}", "a", "c", twice, proto.opset_import)
        proto.functions.append(function)
    with pytest.raises(ek.ModelError, match="limit of 500 nodes"):
        ek.compile(proto)
