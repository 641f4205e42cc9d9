"""Each technique earns its place on a network that needs it. onnxruntime runs the results."""

import numpy as np
import onnxruntime
import pytest

from edgekiln import ir, ops, runtime, targets
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import apply, concat
from edgekiln.frontends.transposed import convolve_transposed
from edgekiln.quantizer import quantize_graph
from edgekiln.quantizer.layers import find_layers
from edgekiln.quantizer.moments import patches
from edgekiln.writer import to_onnx
from tests.quantizer.nets import ACTIVATIONS, Net, error_of, outputs_of, relative

UNEVEN = 2.0 ** -np.linspace(0, 6, 16)


def compiled(graph):
    return compile_graph(graph, targets.find("host"), 1).package


@pytest.mark.seeds(6)
def test_random_networks(seed):
    net = Net(2, 3, 8, 8, seed=seed)
    graph = net.tangle(4)
    quantized, samples = net.quantized(graph), net.samples(4)
    assert quantized.int8_share == 1 and quantized.calibrated.gains
    run = runtime.load(compiled(quantized.graph)).run
    for name in graph.outputs:
        expected = outputs_of(graph, samples, name)
        assert relative(outputs_of(quantized.calibrated.plan.graph, samples, name), expected) < 1e-5
        assert relative(outputs_of(quantized.graph, samples, name), expected) < 0.05
        assert relative(np.concatenate([run(x)[name] for x in samples]), expected) < 0.05


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_equalising_saves_small_channels(activation):
    net = Net(1, 8, 12, 12)
    x = ACTIVATIONS[activation](net.conv(net.x, 16, rows=2 * UNEVEN))
    graph, samples = net.finish(y=net.conv(x, 16, 3, 16, rows=1 / UNEVEN, bias=[0])), net.samples(4)
    plain, equalized = (net.quantized(graph, equalize=on) for on in (False, True))
    assert error_of(equalized, graph, samples) < error_of(plain, graph, samples) / 4
    functions = [node.op.function for node in equalized.graph.nodes if isinstance(node.op, ops.Map)]
    added = {"silu": ["sigmoid", "mul", "mul"], "leaky": ["mul", "max"]}.get(activation, [])
    assert [name for name in functions if name not in ("add", "min")] == added


def test_equalising_reaches_the_products_of_a_transformer():
    net = Net(1, 24, 16)
    x = (net.x - net.x.mean([2])) * net.x.constant(np.float32(1 / UNEVEN))
    q, k = (net.dense(x, 8, columns=UNEVEN) for _ in range(2))
    graph = net.finish(y=apply(ops.MatMul(), q, k.transpose(0, 2, 1)))
    quantized, plain = net.quantized(graph), net.quantized(graph, equalize=False)
    assert [layer.precision for layer in quantized.layers] == ["int8", "int8", "fp32"]
    samples = net.samples(4)
    assert error_of(quantized, graph, samples) < error_of(plain, graph, samples) / 4


def test_a_rare_huge_activation_is_not_clipped_for_being_equalised():
    """Transformers have them, on one token and in a few channels."""
    net = Net(1, 1024, 512)
    rare = np.zeros((1, 1024, 512), np.float32)
    rare[0, 0, 0] = 30000
    graph = net.finish(y=net.dense(net.x + net.x.constant(rare), 8))
    assert error_of(net.quantized(graph, 4), graph, net.samples(1)) < 0.04


def _smooth_pixels(net, count):
    """Whole numbers, which bytes hold exactly, that are alike in all channels."""
    alike = (net.numbers(1, 1, 8, 8) * 60 + net.numbers(*net.x.shape) * 3 for _ in range(count))
    return [{"x": (x + 128).round().clip(0, 255)} for x in alike]


def test_compensation_and_bias_correction_each_cut_the_error():
    net = Net(1, 80, 8, 8)
    graph = net.finish(y=net.conv(net.x, 16, 3, before=(0, 0), after=(0, 0)))
    net.samples = lambda count: _smooth_pixels(net, count)
    samples = net.samples(8)
    plain, corrected, both = (
        error_of(net.quantized(graph, 60, correct_bias=bias, compensate=more), graph, samples)
        for bias, more in [(False, False), (True, False), (True, True)]
    )
    assert both < corrected / 3 < plain / 6


@pytest.mark.seeds(4)
def test_patches_times_weights_are_the_layers_sums(seed):
    net = Net(2, 6, 9, 7, seed=seed)
    pairs = [tuple(net.random.integers(1, 3, 2).tolist()) for _ in range(4)]
    geometry = dict(zip(["strides", "dilations", "before", "after"], pairs, strict=True))
    graph = net.finish(y=net.conv(net.x, 6, 3, [1, 2, 3, 6][seed % 4], bias=[0], **geometry))
    (layer,), (sample,) = find_layers(graph), net.samples(1)
    sums = layer.matrix.reshape(*layer.bias.shape, -1) @ patches(
        layer, sample["x"], 999, net.random
    )
    assert relative(sums.ravel(), outputs_of(graph, [sample]).swapaxes(0, 1).ravel()) < 1e-6


def test_tiny_weights_do_not_overflow_the_bias():
    net, rows = Net(1, 8, 4, 4), np.array([1, 1e-9, 1e-30, 0, 0])
    graph = net.finish(y=net.conv(net.x, 5, rows=rows, bias=[0.5, 2, -3, 4, 0]))
    quantized, samples = net.quantized(graph), net.samples(1)
    for y in (
        outputs_of(quantized.graph, samples),
        runtime.load(compiled(quantized.graph)).run(samples[0])["y"],
    ):
        assert y[0, 1:, 0, 0] == pytest.approx([2, -3, 4, 0], abs=1e-5)


@pytest.mark.parametrize("form", ["dense", "weights first", "transposed"])
def test_each_output_channel_has_its_own_scale(form):
    net = Net(1, 16, 16, 16)
    weights = net.numbers(16, 16, 3, 3) * np.float32(UNEVEN**3).reshape(-1, 1, 1)
    matrix = net.x.constant(weights[None, None, ..., 0, 0])
    if form == "transposed":
        y = convolve_transposed(net.x, net.x.constant(weights), [ops.Window(3, 2, 1, 0, 0)] * 2, 1)
    elif form == "dense":
        y = apply(ops.MatMul(), net.x, matrix).move_axis(3, 1)
    else:
        y = apply(ops.MatMul(), matrix.move_axis(3, 2), net.x).move_axis(2, 1)
    graph, samples = net.finish(y=y), net.samples(2)
    quantized = net.quantized(graph)
    got, expected = (outputs_of(each, samples).swapaxes(0, 1) for each in (quantized.graph, graph))
    assert quantized.int8_share == 1 and max(map(relative, got, expected)) < 0.02


def _boxes_and_scores(net):
    x = net.conv(net.x, 8).map("max", 0)
    return net.conv(x, 4, rows=300), net.conv(x, 4).map("sigmoid")


def test_scores_survive_in_one_output_with_boxes():
    net = Net(1, 8, 8, 8)
    graph = net.finish(y=concat(_boxes_and_scores(net), 1).reshape(1, 8, 64).transpose(0, 2, 1))
    quantized, samples = net.quantized(graph), net.samples(4)
    got, expected = (outputs_of(each, samples)[..., 4:] for each in (quantized.graph, graph))
    assert quantized.int8_share == 1 and abs(got - expected).max() < 0.05


@pytest.mark.parametrize(("axis", "equalize"), [(1, True), (1, False), (2, True)])
def test_scores_survive_when_a_layer_reads_them_with_boxes(axis, equalize):
    net = Net(1, 8, 8, 8)
    joined = concat(_boxes_and_scores(net), axis)
    y = net.conv(joined, joined.shape[1], 1, joined.shape[1], bias=[0])
    graph = net.finish(y=y.slice(axis, y.shape[axis] // 2, y.shape[axis] // 2))
    quantized = net.quantized(graph, equalize=equalize)
    assert error_of(quantized, graph, net.samples(4)) < 0.03
    assert ("different ranges" in quantized.layers[-1].reason) == (axis == 2)


@pytest.mark.parametrize("channels", [3, 16])
def test_no_sum_of_two_products_saturates(channels):
    """Weights of one sign on bright data are the worst case for onnxruntime's default kernels."""
    net = Net(1, channels, 8, 8)
    weights = net.x.constant(1 + net.numbers(8, channels, 3, 3) / 9)
    x = apply(ops.Conv(size=(3, 3)), net.x, weights).map("max", 0)
    graph = net.finish(y=net.conv(x, 8))
    samples = [{"x": 9 + net.numbers(*net.x.shape)} for _ in range(4)]
    quantized = quantize_graph(graph, samples).graph
    avx2 = targets.find("x86-avx2")
    assert "vpmaddubsw" in compile_graph(quantized, avx2, 1).assembly()
    session = onnxruntime.InferenceSession(to_onnx(quantized).SerializeToString())
    (expected,) = ir.evaluate(graph, [samples[0]["x"]]).values()
    assert relative(session.run(None, samples[0])[0], expected) < 0.02


def test_only_bytes_pass_between_layers():
    net, silu = Net(1, 8, 16, 16), ACTIVATIONS["silu"]
    x = silu(net.conv(net.x, 16, rows=UNEVEN))
    x = x + net.conv(silu(net.conv(x, 16, 3, 16)), 16)
    x = (net.conv(x, 16, 3) + net.conv(x, 16)).map("max", 0)
    x = x * net.conv(x.mean([2, 3]), 16).map("sigmoid")
    x = x + apply(ops.Repeat((1, 1, 2, 2)), net.conv(x, 16, strides=(2, 2)))
    twice = net.conv(x, 16, rows=UNEVEN)
    x = x * net.conv(twice.mean([2, 3]), 16).map("sigmoid") + twice
    x = concat([x, apply(ops.Pool(kind="max", size=(2, 2), after=(1, 1)), x)], 1)
    quantized = net.quantized(net.finish(y=net.conv(x, 4)))
    ir.verify(quantized.graph)
    results = [layer.result for layer in compiled(quantized.graph).manifest.layers]
    maps = [x for x in results if x.shape[1] >= 16 and x.shape[2:] != (1, 1)]
    assert len(maps) >= 8 and all(x.dtype.size <= DType.i16.size for x in maps)
