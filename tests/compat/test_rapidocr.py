"""A published program, unchanged but for the class of its sessions."""

from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from edgekiln.compat.onnxruntime import InferenceSession
from tests.harness import need

LINES = [
    "Notes from the kiln",
    "Clay is fired twice, and the second firing melts the glaze.",
    "Stoneware matures near 1250 degrees.",
    "Load the shelves evenly",
    "A cone bends when the work is done.",
    "Let it cool for 24 hours before opening the door.",
    "Order 58317 ships on Friday",
    "Thank you",
]


def page():
    image = Image.new("RGB", (900, 740), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(image).text((40, 40 + 80 * row), line, "black", ImageFont.load_default(28))
    return np.asarray(image)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_rapidocr_reads_the_same_text(monkeypatch):
    need(find_spec("rapidocr_onnxruntime"), "rapidocr-onnxruntime is not installed")
    from rapidocr_onnxruntime import RapidOCR
    from rapidocr_onnxruntime.utils import infer_engine

    expected, _ = RapidOCR()(page())
    monkeypatch.setattr(infer_engine, "InferenceSession", InferenceSession)
    reader = RapidOCR()
    actual, _ = reader(page())

    engines = reader.text_det.infer, reader.text_cls.infer, reader.text_rec.session
    assert all(isinstance(engine.session, InferenceSession) for engine in engines)
    boxes, texts, scores = zip(*actual, strict=True)
    real_boxes, real_texts, real_scores = zip(*expected, strict=True)
    assert (texts, boxes) == (real_texts, real_boxes)
    np.testing.assert_allclose(scores, real_scores, atol=1e-4)
    assert "".join(texts).replace(" ", "") == "".join(LINES).replace(" ", "")
