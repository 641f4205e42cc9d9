"""A transformer from the hub, and the classic networks in the `onnx` wheel, against onnxruntime."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import edgekiln as ek
from benchmarks.engines import disagreement
from edgekiln import hub
from edgekiln.api.job import Job

pytestmark = pytest.mark.slow

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


def assert_agrees(compiled, source, *feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(source, options)
    for inputs in feeds:
        expected = dict(zip(compiled.output_names, session.run(None, inputs), strict=True))
        assert all(np.ptp(array) > 1e-3 * abs(array).max() for array in expected.values())
        assert disagreement(compiled.run(inputs), expected) is None


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(0, 30522, (batch, length))
    mask = np.arange(length) <= np.linspace(length, length // 2, batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


def test_minilm_agrees_with_attention_and_norms_fused():
    shapes = dict.fromkeys(tokens(1, 1), (1, 128))
    assert_agrees(ek.compile(MINILM, shapes), hub.resolve(MINILM), tokens(1, 128))
    kernels = [
        layer.kernel for layer in Job.of(MINILM, shapes, None, "host").cached().manifest.layers
    ]
    assert sum("+ softmax + matmul" in kernel for kernel in kernels) == 6
    assert sum(kernel.count("reduce") == 2 for kernel in kernels) == 13
    assert not any(kernel.startswith("map") for kernel in kernels[8:]), "GELU is in an epilogue"


def test_one_compile_of_minilm_serves_every_batch_and_length():
    compiled = ek.compile(MINILM, dict.fromkeys(tokens(1, 1), (range(1, 5), range(1, 513))))
    feeds = [tokens(*shape) for shape in [(1, 1), (4, 7), (3, 130), (1, 512)]]
    assert_agrees(compiled, hub.resolve(MINILM), *feeds)

    feeds[1]["input_ids"][2, 3] = 30522
    with pytest.raises(ek.InputError, match=r"word_embeddings/Gather.*out of range"):
        compiled.run(feeds[1])


def with_seeded_weights(proto):
    """The light models fill their weights with one number, which any kernel would get right."""
    graph, numbers = proto.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for fill in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = tuple(stored[fill.input[0]])
        if sum(size > 1 for size in shape) > 1:
            fan_in = math.prod(shape) / next(size for size in shape if size > 1)
            data = numbers.standard_normal(shape, np.float32) / math.sqrt(fan_in)
        else:  # Variances are among these, and must be positive.
            data = numbers.uniform(0.25, 0.75, shape).astype(np.float32)
        graph.initializer.append(numpy_helper.from_array(data, fill.output[0]))
        graph.node.remove(fill)
    # A saturated softmax would hide all but the largest error, so its input is an output too.
    logits = [node.input[0] for node in graph.node if node.op_type == "Softmax"]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, logits))
    proto.ir_version = 4
    return proto.SerializeToString()


@pytest.mark.parametrize(
    "name",
    [
        "bvlc_alexnet",
        "densenet121",
        "inception_v1",
        "inception_v2",
        "resnet50",
        "shufflenet",
        "squeezenet",
        "vgg19",
        "zfnet512",
    ],
)
def test_a_light_model_agrees(name):
    data = with_seeded_weights(onnx.load(LIGHT / f"light_{name}.onnx"))
    compiled = ek.compile(data)
    (input_name,) = compiled.input_names
    image = np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)
    assert_agrees(compiled, data, {input_name: image})
