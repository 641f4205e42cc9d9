"""Published models, quantised with default settings."""

import numpy as np
import pytest

import edgekiln
from benchmarks import accuracy
from benchmarks.models import MODELS, TFLITE_MODELS
from tests.harness import need
from tests.quantizer.nets import relative

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "model", [MODELS["ultraface_rfb_320"], TFLITE_MODELS["mlperf_tiny_resnet8_float"]]
)
def test_outputs_stay_close_on_other_photos(model):
    need(model.available, "no corpus")
    run, share = accuracy.quantized(model, map(model.inputs, accuracy.PHOTOS[:12]))
    exact = edgekiln.compile(model.path(), shapes=model.shapes, threads=1)
    pairs = [(run(x), exact.run(x)) for x in map(model.inputs, accuracy.PHOTOS[-8:])]
    assert share == 1
    for name in pairs[0][1]:
        assert relative(*np.swapaxes([(x[name], y[name]) for x, y in pairs], 0, 1)) < 0.05


def test_yolox_keeps_its_map(full):
    if not full:
        pytest.skip("only with --full")
    need(accuracy.PHOTOS, "no corpus")
    figures = accuracy.detection()
    assert figures["int8 share"] >= 0.9 and figures["int8 mAP"] >= figures["float mAP"] - 0.03
