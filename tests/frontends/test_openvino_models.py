"""Published models as OpenVINO IR, against OpenVINO and against their ONNX twins."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.engines import disagreement, rough_disagreement
from benchmarks.files import CORPUS
from benchmarks.models import INT8_MODELS, MINILM, TFLITE_MODELS, TWINNED_MODELS
from benchmarks.twins import write_ir
from edgekiln.api.job import Job
from edgekiln.data.images import load_photo
from tests.frontends.openvino_models import contractions, run_compiled, run_openvino
from tests.harness import need

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def corpus():
    need(CORPUS.is_dir(), f"the corpus is not at {CORPUS}")


def kernels(path, shapes):
    """Regardless of order, since OpenVINO lists parallel branches in its own."""
    job = Job.of(path, shapes, 1, "host")
    return Counter(layer.kernel for layer in (job.cached() or job.compile()).manifest.layers)


def test_super_resolution_agrees():
    path, photo = (
        CORPUS / "models/ov_super_resolution_1033.xml",
        load_photo(CORPUS / "photos/astronaut.png"),
    )
    sizes = {"0": (640, 360), "1": (1920, 1080)}
    feeds = {
        name: np.float32(photo.resize(x)).transpose(2, 0, 1)[None] for name, x in sizes.items()
    }
    assert disagreement(run_compiled(path, feeds), run_openvino(path, feeds)) is None


@pytest.mark.sample("ultraface_rfb_320-True")
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", TWINNED_MODELS)
def test_a_model_from_onnx_agrees_and_has_the_kernels_of_its_twin(name, compress, tmp_path):
    model = TWINNED_MODELS[name]
    path, feeds = write_ir(model, tmp_path, compress=compress), model.inputs()
    assert disagreement(run_compiled(path, feeds, model.shapes), run_openvino(path, feeds)) is None
    assert kernels(path, model.shapes) == kernels(model.path(), model.shapes)


@pytest.mark.sample()
@pytest.mark.parametrize(
    "model",
    [MINILM, *map(TFLITE_MODELS.get, ["deeplabv3_257_float", "mediapipe_hand_landmark_lite"])],
    ids=lambda model: model.name,
)
def test_a_float_model_of_another_kind_agrees(model, tmp_path):
    path, feeds = write_ir(model, tmp_path, compress=True), model.inputs()
    assert disagreement(run_compiled(path, feeds, model.shapes), run_openvino(path, feeds)) is None


@pytest.mark.sample("mlperf_tiny_kws_int8")
@pytest.mark.parametrize("name", INT8_MODELS)
def test_a_quantised_model_from_tflite_agrees_in_integers(name, tmp_path):
    model = INT8_MODELS[name]
    path, feeds = write_ir(model, tmp_path, compress=False), model.inputs()
    outputs = run_compiled(path, feeds, model.shapes)
    assert rough_disagreement(outputs, run_openvino(path, feeds)) is None
    assert all(dtype.is_integer for dtype in contractions(path, feeds))
