"""Whole ONNX models that onnxruntime's quantiser made, or that were published."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from PIL import Image

import edgekiln as ek
from benchmarks.files import CORPUS
from edgekiln import ops
from edgekiln.passes import in_integers
from tests import harness
from tests.frontends.onnx_models import (
    evaluate,
    floats,
    import_graph,
    model,
    node,
    random,
    run_onnxruntime,
)

SHAPE = (2, 3, 12, 12)


def network(shape=SHAPE):
    """One of each kind of layer. `features` is far enough from the end to show every element."""
    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("MaxPool", "r1", "p1", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p1 w2 b2", "c2", pads=[1] * 4, group=8),
        node("Sigmoid", "c2", "gate"),
        node("Mul", "c2 gate", "silu"),
        node("Add", "silu p1", "sum"),
        node("AveragePool", "sum", "p2", kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", "p2 _ doubling", "up", mode="linear"),
        node("LeakyRelu", "up", "leaky", alpha=0.1),
        node("Concat", "leaky p1", "both", axis=1),
        node("Conv", "both w3", "features"),
        node("GlobalAveragePool", "features", "mean"),
        node("Flatten", "mean", "flat"),
        node("Gemm", "flat w4 b4", "logits", transB=1),
        node("Softmax", "logits", "y"),
    ]
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (12, 16, 1, 1), "w4": (10, 12)}
    shapes |= {"b1": (8,), "b2": (8,), "b4": (10,)}
    constants = {name: random(*shape) / 4 for name, shape in shapes.items()}
    constants["doubling"] = floats(1, 1, 2, 2)
    return typed(model(nodes, {"x": shape}, constants, "y features", opset=21))


def typed(proto):
    for output in proto.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return onnx.shape_inference.infer_shapes(proto)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self._samples = ({"x": random(*SHAPE, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self._samples, None)


def statically(folder, shape=SHAPE, **options):
    path = folder / "static.onnx"
    quantization.quantize_static(network(shape), path, Samples(), **options)
    return onnx.load(path)


def contractions(graph):
    for each in graph.nodes:
        if isinstance(each.op, ops.Conv | ops.MatMul):
            yield each.result.dtype
        elif isinstance(each.op, ops.Loop):
            yield from contractions(each.op.body)


def assert_close_in_integers(proto, feeds, share):
    """Errors of a step may spread, but stay a small `share` of each output's range on average."""
    shapes = {name: x.shape for name, x in feeds.items()}
    found = list(contractions(in_integers(import_graph(proto, **shapes))))
    assert found and all(dtype.is_integer for dtype in found)
    actual = ek.compile(proto, threads=1).run(feeds).values()
    for ours, theirs in zip(actual, run_onnxruntime(proto, feeds), strict=True):
        assert abs(ours - theirs).mean() <= share * np.ptp(theirs)


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, True),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8, False),
        (QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt8, True),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, False),
        (QuantFormat.QOperator, QuantType.QInt8, QuantType.QInt8, True),
    ],
)
def test_static_quantisation(tmp_path, form, activations, weights, per_channel):
    types = {"activation_type": activations, "weight_type": weights}
    proto = statically(tmp_path, quant_format=form, per_channel=per_channel, **types)
    assert_close_in_integers(proto, {"x": random(*SHAPE)}, share=1 / 255)


def test_every_machine_gives_the_same_bits(tmp_path, machine, full):
    if machine.threads > 1 and not full:
        pytest.skip("threads are swept with --full")
    graph, feeds = import_graph(statically(tmp_path, per_channel=True)), {"x": random(*SHAPE)}
    expected = evaluate(in_integers(graph), feeds)
    for outputs in harness.runs(harness.build(graph, machine), feeds):
        for ours, exact in zip(outputs.values(), expected, strict=True):
            np.testing.assert_array_equal(ours, exact)


def test_a_range_of_shapes_gives_the_same_bits(tmp_path):
    proto = statically(tmp_path, ("batch", *SHAPE[1:]), per_channel=True)
    compiled = ek.compile(proto, {"x": (range(1, 5), *SHAPE[1:])}, threads=1)
    x = random(3, *SHAPE[1:])
    expected = evaluate(in_integers(import_graph(proto, x=x.shape)), {"x": x})
    for ours, exact in zip(compiled.run({"x": x}).values(), expected, strict=True):
        np.testing.assert_array_equal(ours, exact)


def dynamically(proto, folder, **options):
    # onnxruntime's own products of u8 and i8 saturate on some CPUs, unless weights have 7 bits.
    quantization.quantize_dynamic(proto, folder / "dynamic.onnx", reduce_range=True, **options)
    return onnx.load(folder / "dynamic.onnx")


def test_dynamic_quantisation(tmp_path):
    proto = dynamically(network(), tmp_path, weight_type=QuantType.QUInt8)
    assert_close_in_integers(proto, {"x": random(*SHAPE)}, share=1e-3)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm(tmp_path, per_channel):
    lstm = node("LSTM", "x w r b", "y last", hidden_size=8, direction="bidirectional")
    constants = {"w": random(2, 32, 6) / 3, "r": random(2, 32, 8) / 3, "b": random(2, 64)}
    proto = typed(model([lstm], {"x": (5, 2, 6)}, constants, "y last"))
    proto = dynamically(proto, tmp_path, per_channel=per_channel)
    assert_close_in_integers(proto, {"x": random(5, 2, 6)}, share=1e-5)


@pytest.mark.slow
def test_mobilenet_is_as_close_to_its_definition_as_onnxruntimes_integer_path():
    harness.need(CORPUS.is_dir(), f"the corpus is not at {CORPUS}")
    proto = onnx.load(CORPUS / "models/mobilenet_v2_int8_qdq.onnx")
    name, shape = proto.graph.input[0].name, (1, 224, 224, 3)
    assert all(
        t.is_integer for t in contractions(in_integers(import_graph(proto, **{name: shape})))
    )
    compiled = ek.compile(proto, {name: shape}, threads=1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.qdqisint8allowed", "1")  # Or 16 layers stay floats.
    fast = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    ours = theirs = 0
    for path in sorted((CORPUS / "coco").glob("*.jpg"))[:8]:
        feeds = {name: np.asarray(Image.open(path).convert("RGB").resize(shape[1:3]))[None]}
        (expected,), (actual,) = run_onnxruntime(proto, feeds), compiled.run(feeds).values()
        ours += abs(actual - expected).sum()
        theirs += abs(fast.run(None, feeds)[0] - expected).sum()
    assert ours <= theirs
