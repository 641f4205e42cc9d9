"""The corpus's TFLite models, against LiteRT."""

import pytest

import edgekiln as ek
from benchmarks import engines
from benchmarks.files import CORPUS
from benchmarks.models import TFLITE_MODELS
from tests.harness import need

pytestmark = pytest.mark.slow

QUANTISED = [
    *(f"mlperf_tiny_{task}_int8" for task in ("ad", "kws", "resnet8", "vww")),
    *("mobilenet_v2_224_int8", "mobilenet_v2_224_uint8"),
    *("ssd_mobilenet_v1_coco_uint8", "tflm_person_detect_int8"),
]


@pytest.fixture(autouse=True)
def corpus():
    need(CORPUS.is_dir(), f"the corpus is not at {CORPUS}")


def test_no_model_is_left_out():
    found = {path.stem for path in (CORPUS / "models").glob("*.tflite")}
    assert found == {*TFLITE_MODELS, *QUANTISED}


@pytest.mark.parametrize("name", TFLITE_MODELS)
def test_a_float_model_agrees(name):
    model = TFLITE_MODELS[name]
    compiled, reference = ek.compile(model.path()), engines.load("litert", model, threads=1)
    photos = [None, CORPUS / "coco/000000252219.jpg", CORPUS / "coco/000000005001.jpg"]
    for inputs in map(model.inputs, photos):
        assert engines.disagreement(compiled.run(inputs), reference(inputs)) is None
