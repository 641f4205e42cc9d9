"""QDQ models on a simulated NPU: the CPU build's bits, and nearly onnxruntime's values."""

from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import edgekiln
from benchmarks import accuracy
from benchmarks.files import CORPUS
from benchmarks.models import MODELS
from edgekiln import npu_compiler, ops, targets
from edgekiln.api.job import Job
from edgekiln.backends.npu.layers import Layer
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import apply, concat
from edgekiln.quantizer import Settings, quantize_graph
from edgekiln.writer import to_onnx
from tests.harness import need
from tests.quantizer.nets import ACTIVATIONS, Net, error_of, relative

NPU = str(Path(__file__).parents[2] / "examples/npus/array-512.toml")
UNEVEN = 2.0 ** -np.linspace(0, 7, 16)
silu, relu = ACTIVATIONS["silu"], ACTIVATIONS["relu"]


def hard_swish(x):
    return x * (x + 3).clip(0, 6) / 6


CURVES = ACTIVATIONS | {"hard_swish": hard_swish}


def residual(net, x):
    return relu(x + net.conv(silu(x + silu(net.conv(x, 8, 3, 8))), 8))


def pyramid(net, x):
    small = hard_swish(net.conv(x, 4, 3, strides=(2, 2)))
    pooled = apply(ops.Pool(kind="max", size=(3, 3), before=(1, 1), after=(1, 1)), x)
    return concat([x, pooled, apply(ops.Repeat((1, 1, 2, 2)), small)], 1)


def unbalanced(net, x):
    """The sum gets a gain, to suit the tensor that it is joined to."""
    return concat([x + silu(net.conv(x, 8)), relu(net.conv(x, 8, rows=40))], 1)


def squeeze_excite(net, x):
    return x * net.conv(relu(net.conv(x.mean([2, 3]), 4)), 8).map("sigmoid")


def normalised(net, x):
    """A batch norm that no convolution can absorb."""
    scale, shift = (x.constant(net.numbers(1, 8, 1, 1)) for _ in range(2))
    return relu(x * scale + shift)


def averaged(net, x):
    return apply(ops.Pool(kind="sum", size=(2, 2), strides=(2, 2)), x) * 0.25


BLOCKS = residual, pyramid, unbalanced, squeeze_excite, normalised, averaged


def classifier(net, *blocks):
    x = net.x
    for block in blocks:
        x = block(net, silu(net.conv(x, 8, 3)))
    x = silu(net.conv(x, 8))
    return net.finish(map=net.conv(x, 4), y=net.dense(x.mean([2, 3]).reshape(1, 8), 5))


def shared_out(model, shapes=None):
    graph = Job.of(model, shapes, 1, "host", rounding="tflite").graph()
    return npu_compiler.share_out(graph, targets.find_npu(NPU))


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    arrays = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return {x.name: array for x, array in zip(model.graph.output, arrays, strict=True)}


def run_on_npu(model, samples, shapes=None):
    """Gives its layers and its outputs, which are the CPU build's."""
    shares = shared_out(model, shapes)
    assert sum(turn.is_offloaded for turn in shares.turns) == 1, shares.fallbacks
    assert not any(x.macs for x in shares.fallbacks)
    layers = [node.op for node in shares.graph.nodes if isinstance(node.op, Layer)]
    assert {layer.dtype for layer in layers} == {DType.i8}

    npu = edgekiln.compile(model, shapes=shapes, threads=1, target=NPU)
    cpu = edgekiln.compile(model, shapes=shapes, threads=1, rounding="tflite")
    outputs = [npu.run(sample) for sample in samples]
    np.testing.assert_equal(outputs, [cpu.run(sample) for sample in samples])
    return layers, outputs


def check_on_npu(model, samples, tolerance):
    layers, outputs = run_on_npu(model, samples)
    for sample, got in zip(samples, outputs, strict=True):
        for name, expected in by_onnxruntime(model, sample).items():
            assert relative(got[name], expected) < tolerance
    return layers


def check_each_step(model, sample, shapes=None):
    """Deep networks magnify one step into tens of percent, even between onnxruntime's own modes.

    So each of its steps starts from our bytes, and must end within one of ours.
    """
    _, (outputs,) = run_on_npu(model, [sample], shapes)
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    names = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    graph.output.extend(x for x in graph.value_info if x.name in names)
    ours = edgekiln.compile(model, shapes=shapes, threads=1, rounding="tflite").run(sample)
    np.testing.assert_equal({name: ours[name] for name in outputs}, outputs)

    for x in (x for x in graph.output if x.name in names):
        graph.input.add(name=f"our {x.name}", type=x.type)
    for node in graph.node:
        node.input[:] = [f"our {name}" if name in names else name for name in node.input]
    theirs = by_onnxruntime(model, sample | {f"our {name}": ours[name] for name in names})
    for name, expected in theirs.items():
        most = 1 if name in names else 1e-5
        np.testing.assert_allclose(np.float32(ours[name]), expected, 0, most, err_msg=name)


@pytest.mark.parametrize("blocks", [BLOCKS[:3], BLOCKS[3:]])
def test_blocks_run_wholly_on_an_npu(blocks):
    net = Net(1, 3, 8, 8)
    graph = classifier(net, *blocks)
    quantized, samples = net.quantized(graph, integer_only=True), net.samples(3)
    assert error_of(quantized, graph, samples, "map") < 0.05
    check_on_npu(to_onnx(quantized.graph), samples, 0.02)


@pytest.mark.seeds(1)
def test_random_chains_of_blocks(seed):
    net = Net(1, 3, 16, 16, seed=seed)
    graph = classifier(net, *net.random.choice(BLOCKS, 3))
    check_on_npu(to_onnx(net.quantized(graph, integer_only=True).graph), net.samples(2), 0.03)


@pytest.mark.parametrize("name", ["relu6", "hard_swish"])
def test_uneven_channels_are_equalised_without_floats(name):
    net = Net(1, 8, 12, 12)
    x = CURVES[name](net.conv(net.x, 16, rows=4 * UNEVEN))
    graph, samples = net.finish(y=net.conv(x, 16, 3, 16, rows=1 / UNEVEN, bias=[0])), net.samples(4)
    plain, even = (net.quantized(graph, integer_only=True, equalize=on) for on in (False, True))
    assert error_of(even, graph, samples) < error_of(plain, graph, samples) / 2
    layers = check_on_npu(to_onnx(even.graph), samples[:1], 0.02)
    assert len(layers) == (2 if name == "relu6" else 4)


def test_a_tables_operand_spans_only_what_changes_the_result():
    net = Net(1, 8, 12, 12)
    graph = net.finish(y=net.conv(net.conv(net.x, 8, rows=30).map("sigmoid"), 8))
    quantized = net.quantized(graph, integer_only=True)
    span = quantized.calibrated.plan.ranges[quantized.calibrated.layers[0].biased]
    assert (span.lo, span.hi) == pytest.approx((-np.log(509), np.log(509)), abs=0.1)


def test_onnxruntimes_models_run_wholly_on_an_npu(tmp_path):
    net = Net(1, 3, 16, 16)
    source, result = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(to_onnx(classifier(net, residual, pyramid, squeeze_excite, averaged)), source)

    class Reader(quantization.CalibrationDataReader):
        samples = iter(net.samples(8))

        def get_next(self):
            return next(self.samples, None)

    quantization.quantize_static(source, result, Reader(), per_channel=True)
    check_on_npu(onnx.load(result), net.samples(2), 0.03)


@pytest.mark.parametrize("size", [1, 3])
def test_a_clamp_for_each_channel_runs_on_an_npu(size):
    net = Net(1, 8, 6, 6)
    x = net.conv(net.x, 16, rows=8 * UNEVEN).map("max", 0)
    x = x.map("min", x.constant(np.float32(6 * UNEVEN[::-1] ** 0.3).reshape(1, -1, 1, 1)))
    graph = net.finish(y=net.conv(x, 8, size))
    layers = check_on_npu(
        to_onnx(net.quantized(graph, integer_only=True).graph), net.samples(2), 0.02
    )
    assert len(layers) == (3 if size == 1 else 4)


def test_float_epilogues_name_the_option():
    net = Net(1, 3, 8, 8)
    fallbacks = shared_out(to_onnx(net.quantized(classifier(net, residual)).graph)).fallbacks
    reasons = [x.reason for x in fallbacks if "Sigmoid" in x.name]
    assert reasons and all("--integer-only" in reason for reason in reasons)


def test_steps_with_no_integer_form_bring_a_warning(tmp_path):
    net = Net(1, 3, 8, 8)
    x = net.conv(net.x, 8)
    net.b.origins = ("spread",)
    model = to_onnx(net.finish(y=net.conv(apply(ops.Softmax(1), x), 4)))
    with pytest.warns(UserWarning, match="no integer form for 'spread"):
        edgekiln.quantize(model, net.samples(4), tmp_path / "q.onnx", integer_only=True)
    with pytest.raises(edgekiln.Error, match="a budget keeps layers in float"):
        edgekiln.quantize(model, net.samples(4), tmp_path / "q.onnx", integer_only=True, budget=1)


@pytest.fixture
def photos(full):
    if not full:
        pytest.skip("only with --full")
    need(accuracy.PHOTOS, "no corpus")
    return accuracy.PHOTOS


@pytest.mark.slow
def test_yolox_runs_wholly_on_an_npu(photos):
    model = MODELS["yolox_nano"]
    graph, samples = Job.of(model.path(), None, 1, "host").graph(), map(model.inputs, photos)
    quantized = quantize_graph(graph, islice(samples, 8), Settings(integer_only=True))
    check_each_step(proto := to_onnx(quantized.graph), sample := next(samples))
    expected = edgekiln.compile(proto, threads=1, rounding="tflite").run(sample)
    for target in "ethos-u55-128", "ethos-u65-512":
        compiled = edgekiln.compile(proto, threads=1, target=target)
        np.testing.assert_equal(compiled.run(sample), expected)


@pytest.mark.slow
def test_yolox_keeps_most_of_its_map(photos):
    figures = accuracy.detection(Settings(integer_only=True), "tflite")
    assert figures["int8 share"] == 1 and figures["int8 mAP"] >= figures["float mAP"] - 0.03


@pytest.mark.slow
def test_a_published_qdq_model_runs_wholly_on_an_npu(photos):
    model = onnx.load(CORPUS / "models/mobilenet_v2_int8_qdq.onnx")
    name, image = model.graph.input[0].name, accuracy.load_photo(photos[0]).resize((224, 224))
    check_each_step(model, {name: np.array(image)[None]}, {name: (1, 224, 224, 3)})
