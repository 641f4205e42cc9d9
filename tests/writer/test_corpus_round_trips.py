"""Every model of the corpus, written out, against the original in onnxruntime or LiteRT."""

import numpy as np
import pytest
from PIL import Image

import edgekiln as ek
from benchmarks import engines
from benchmarks.files import CORPUS
from benchmarks.models import MINILM, MODELS, TFLITE_MODELS
from edgekiln import ir
from edgekiln.api.job import Job
from edgekiln.zoo import DEMO_PHOTO
from tests.harness import need
from tests.test_other_models import tokens
from tests.writer.round_trip import (
    assert_all_match,
    in_onnxruntime,
    read_back,
    simplified,
    written,
)

pytestmark = pytest.mark.slow

FILES = sorted(x.name for kind in ("onnx", "tflite") for x in CORPUS.glob(f"models/*.{kind}"))
SHAPES = {
    "ppocr_v4_det": {"x": (1, 3, 320, 320)},
    "ppocr_v2_cls": {"x": (1, 3, 48, 192)},
    "silero_vad": {"input": (1, 576), "state": (2, 1, 128)},
}
COMPILED = ["silero_vad", "tflm_mnist_lstm_float", "mlperf_tiny_kws_int8"]


def graph_of(path, shapes):
    job = Job.of(path, shapes, 1, "host").with_default_shapes()
    inputs = (x for x in job.source.model.inputs if x.name in job.open_inputs())
    job = job.with_shapes(
        {x.name: tuple(n if isinstance(n, int) else 1 for n in x.shape) for x in inputs}
    )
    return job.with_values({"sr": np.array(16000)} if "state" in shapes else {}).graph()


def photo_for(value):
    """As much of a photo as fills the input, in the range of its type."""
    if value.name == "sr":
        return np.array(16000)
    sides = sorted([1, 1, *value.shape])[-2:]
    photo = Image.open(DEMO_PHOTO).convert("RGB").resize(sides)
    pixels = np.resize(photo, value.shape).astype(np.int32)
    scaled = pixels / 128 - 1 if value.dtype.is_float else pixels + value.dtype.limits[0]
    return scaled.astype(value.dtype.numpy)


def test_the_corpus_is_there():
    need(FILES, f"the corpus is not at {CORPUS}")


@pytest.mark.parametrize("file", FILES)
def test_a_model_agrees_once_written(file, full):
    path = CORPUS / "models" / file
    graph = graph_of(path, SHAPES.get(path.stem, {}))
    known = (MODELS | TFLITE_MODELS).get(path.stem)
    inputs = known.inputs() if known else {x.name: photo_for(x) for x in graph.inputs}
    if known:
        expected = engines.load(engines.REFERENCES[known.format], known, threads=1)(inputs)
    elif path.suffix == ".onnx":
        expected = in_onnxruntime(path, inputs)
    else:  # LiteRT rounds otherwise. The front end's tests hold this against tflite-micro.
        expected = ir.evaluate(graph, list(inputs.values()))

    # Simplifying makes a QDQ graph's sums exact, which onnxruntime's are not.
    for form in [graph] if "qdq" in file else [simplified(graph), *[graph] * full]:
        model = written(form)
        assert_all_match(in_onnxruntime(model, inputs), expected, tolerance=engines.TOLERANCE)
        again = read_back(model, {x.name: x.shape for x in graph.inputs})
    if (full and "qdq" not in file) or path.stem in COMPILED:
        outputs = ek.compile(model, threads=1).run(inputs)
        assert_all_match(outputs, expected, tolerance=engines.TOLERANCE)
    assert [y.shape for y in again.outputs.values()] == [y.shape for y in graph.outputs.values()]


def test_a_text_detector_keeps_its_open_sizes():
    need(FILES, f"the corpus is not at {CORPUS}")
    model, sides = MODELS["ppocr_v4_det"], range(32, 641, 32)
    graph = graph_of(model.path(), {"x": (range(1, 3), 3, sides, sides)})
    file = written(simplified(graph))
    read_back(file, {"x": graph.inputs[0].shape})
    inputs = {"x": model.inputs()["x"][:, :, :224].repeat(2, 0)}
    expected = in_onnxruntime(model.path(), inputs)
    assert_all_match(in_onnxruntime(file, inputs), expected, tolerance=engines.TOLERANCE)


def test_a_transformer_keeps_its_open_batch_and_length():
    graph = graph_of(MINILM.path(), dict.fromkeys(tokens(1, 1), (range(1, 5), range(1, 513))))
    file = written(simplified(graph))
    read_back(file, {x.name: x.shape for x in graph.inputs})
    for inputs in tokens(1, 1), tokens(6, 19):
        expected = in_onnxruntime(MINILM.path(), inputs)
        assert_all_match(in_onnxruntime(file, inputs), expected, tolerance=engines.TOLERANCE)
