"""The CPU's share of an Ethos-U .tflite, in files without streams, which tflite-micro can run."""

import re
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import edgekiln as ek
from edgekiln import ir, ops
from edgekiln.backends.npu.ethos.binary import Binary
from edgekiln.dtypes import DType
from edgekiln.export.tflite import to_tflite
from edgekiln.frontends import tflite
from edgekiln.frontends.model import DeclaredInput
from edgekiln.passes import for_npu, in_fixed_point
from tests.frontends.test_tflite_composites import detector
from tests.frontends.test_tflite_ops import ELEMENTWISE, MOVEMENT, REDUCTIONS, WINDOWS
from tests.frontends.test_tflite_quantized import assert_identical, drawn
from tests.frontends.tflite_models import Net, evaluated, floats, ints
from tests.frontends.tflite_quantized import I8, Draw, micro
from tests.frontends.tflite_quantized_cases import CASES
from tests.harness import assert_matches
from tests.random_graphs.quantized import QuantizedGrower
from tests.random_graphs.static import Grower
from tests.test_random_graphs import TOLERANCE, first_values

LACKING = "one set of weights|requantising|atan|erf|pool of this kind|empty"


def bare(graph):
    """A source model that has nothing to copy."""
    inputs = tuple(DeclaredInput(x.name, x.dtype, x.shape) for x in graph.inputs)
    return SimpleNamespace(
        inputs=inputs, output_names=tuple(graph.outputs), output_quantizations={}
    )


def on_cpu(graph, source=None):
    types = {x.name: x.type for x in graph.inputs} | {k: y.type for k, y in graph.outputs.items()}
    ports = tuple(x.name for x in graph.inputs), {name: name for name in graph.outputs}
    binary = Binary("ethos-u55-128", (graph,), *ports, types, {}, b"", 0, 0)
    return to_tflite(binary, source or bare(graph))


def copied(net):
    source = tflite.load(net.bytes())
    graph = source.to_graph({name: x.shape for name, x in net.arrays.items()})
    return on_cpu(for_npu(in_fixed_point(graph)), source)


def spelt(graph, arrays):
    """What tflite-micro gives, and what it should."""
    return micro(on_cpu(graph), dict(enumerate(arrays))), list(ir.evaluate(graph, arrays).values())


@pytest.mark.parametrize("name", CASES)
def test_a_quantised_operator_is_copied_or_refused(name, full):
    for seed in range(12 if full else 1):
        draw, judge = drawn(name, seed)
        try:
            data = copied(draw)
        except ek.UnsupportedError as error:
            assert judge is not micro
            assert name.partition("-")[0] in {refusal.op for refusal in error.refusals}
        else:
            expected = evaluated(draw.bytes(), draw.arrays).values()
            assert_identical(micro(data, draw.arrays), expected)


@pytest.mark.parametrize("net", [*ELEMENTWISE, *WINDOWS, *REDUCTIONS, *MOVEMENT])
def test_a_float_operator_is_copied_or_refused(net):
    try:
        data = copied(net)
    except ek.UnsupportedError as error:
        assert all("TFLite Micro" in refusal.reason for refusal in error.refusals)
    else:
        expected = evaluated(net.bytes(), net.arrays).values()
        for got, want in zip(micro(data, net.arrays), expected, strict=True):
            assert_matches(got, want)


def test_the_detector_is_copied_with_its_options():
    net = detector(nms_score_threshold=0.0)
    *expected, count = evaluated(net.bytes(), net.arrays).values()
    *found, own_count = micro(copied(net), net.arrays)
    assert own_count == count > 0
    for got, want in zip(found, expected, strict=True):  # It leaves the other rows unwritten.
        assert_matches(got[:, : int(count[0])], want[:, : int(count[0])])


def test_every_node_that_tflite_micro_lacks_is_named():
    net = Net()
    x = net.op("GELU", net.input(floats(2, 3)), Gelu={})
    x = net.op("TILE", net.op("EXP", x), ints(2, 1))
    net.op("ARG_MAX", x, ints(1), gives="q", ArgMax={})
    with pytest.raises(ek.UnsupportedError) as caught:
        copied(net)
    assert caught.value.refusals == (
        ("t1", "GELU", "TFLite Micro lacks this operator"),
        ("t4", "TILE", "TFLite Micro lacks this operator"),
        ("t6", "ARG_MAX", "TFLite Micro's ARG_MAX does not take float32 to int64"),
    )


def test_tensors_may_share_a_name():
    d = Draw(I8, 0)
    x = d.apply("SOFTMAX", d.data(3, 9), coding=(1 / 256, -128), Softmax={"beta": 1.0})
    x = d.apply("SOFTMAX", x, coding=(1 / 256, -128), Softmax={"beta": 30.0})
    d.apply("SOFTMAX", x, coding=(1 / 256, -128), Softmax={"beta": 9.0})
    for tensor in d.graph.tensors[1:]:
        tensor.name = "same"
    assert_identical(micro(copied(d), d.arrays), evaluated(d.bytes(), d.arrays).values())


def test_an_op_of_the_ir_is_refused_under_its_source_node(sketch):
    sketch.origins = ("odd one",)
    sketch.keep(sketch.map("erf", sketch.data(4)))
    with pytest.raises(ek.UnsupportedError, match=r"'odd one' \(map\): .* for erf of float32"):
        on_cpu(sketch.graph())


def test_shapes_must_be_fixed():
    graph = ir.parse(
        'symbol n in 1..4\ngraph(%x: f32[n]) {\n%y = map(%x, function="exp")\nreturn %y\n}'
    )
    with pytest.raises(ek.InputError, match="fixed shapes, and the input 'x'"):
        on_cpu(graph)


@pytest.mark.parametrize("dtype", [DType.i8, DType.u8, DType.i16])
def test_quantising_takes_ties_to_even_and_saturates(sketch, dtype):
    odd = [np.nan, np.inf, -np.inf, 1e30, -1e30, *np.arange(-600, 600) / 8]
    scale, zero = sketch.constant(np.float32([0.25])), sketch.constant(np.array([7], dtype.numpy))
    sketch.keep(sketch.apply(ops.Quantize(), sketch.given(np.float32(odd)), scale, zero))
    assert_identical(*spelt(sketch.graph(), sketch.arrays()))


@pytest.mark.parametrize("terms", [1, 1001, 4096])
def test_a_long_sum_is_rounded_once(sketch, terms):
    numbers = sketch.numbers((40, terms), DType.i32)
    numbers[:20], numbers[20], numbers[21] = abs(numbers[:20]), -(2**31), 2**31 - 1
    wide = sketch.apply(ops.Cast(DType.i64), sketch.given(numbers))
    sketch.keep(sketch.apply(ops.Cast(DType.f32), sketch.apply(ops.Reduce("sum", (1,)), wide)))
    assert_identical(*spelt(sketch.graph(), sketch.arrays()))


def grown(kind, s):
    grower = kind(s, first_values(s, False))
    grower.grow(s.between(2, 6))
    grower.choose_outputs()
    return s.graph()


@contextmanager
def skipping_what_is_lacking(reasons=LACKING):
    try:
        yield
    except ek.UnsupportedError as error:
        assert all(re.search(reasons, refusal.reason) for refusal in error.refusals)
        pytest.skip(error.refusals[0].reason)


@pytest.mark.seeds(40)
def test_a_random_quantised_graph_keeps_its_bits(sketch):
    graph = for_npu(in_fixed_point(grown(QuantizedGrower, sketch)))
    with skipping_what_is_lacking():
        assert_identical(*spelt(graph, sketch.arrays()))


@pytest.mark.seeds(20)
def test_a_random_float_graph(sketch):
    graph = for_npu(grown(Grower, sketch))
    with skipping_what_is_lacking():
        for got, want in zip(*spelt(graph, sketch.arrays()), strict=True):
            assert_matches(got, want, tolerance=TOLERANCE)
