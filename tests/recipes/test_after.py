"""The steps after the model, against NumPy."""

import numpy as np
import pytest

import edgekiln as ek
from tests.frontends.onnx_models import model, node, random
from tests.recipes import kitchen
from tests.recipes.kitchen import constant_model, photo, written

SIZE = 64, 96
ROWS = 8 * 12 + 4 * 6 + 2 * 3


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


@pytest.mark.parametrize("last", ["Identity", "Softmax"])
def test_top_k_gives_probabilities_whether_or_not_the_model_does(last):
    nodes = [node("Flatten", "x", "a"), node("MatMul", "a w", "scores"), node(last, "scores", "y")]
    weights = random(48, 9)
    proto = model(nodes, {"x": (1, 3, 4, 4)}, {"w": weights})
    _, halves = kitchen.job(proto, "imagenet").apart()
    expected = softmax(halves.prepare(photo(20, 30))["x"].ravel() @ weights)
    results = ek.compile(proto, recipe="imagenet", threads=1).run({"image": photo(20, 30)})
    assert list(results) == ["scores", "classes"]
    assert results["classes"].tolist() == np.argsort(-expected)[:5].tolist()
    np.testing.assert_allclose(results["scores"], np.sort(expected)[::-1][:5], rtol=1e-4)


def test_top_k_reads_the_output_that_is_named(tmp_path):
    proto = constant_model((1, 3, 4, 4), a=random(1, 7), b=np.float32([[1, 3, 2]]))
    recipe = written(tmp_path, "[output]\ndecoder = 'top_k'\ntensors = 'b'")
    results = ek.compile(proto, recipe=recipe, threads=1).run({"image": photo(4, 4)})
    assert (results["scores"].tolist(), results["classes"].tolist()) == ([3, 2, 1], [1, 2, 0])


def detector_rows(seed):
    generator = np.random.default_rng(seed)
    rows = generator.random((ROWS, 9), np.float32)
    rows[:, 2:4] *= 2
    rows[:, 4] *= (0, 0.4, 1)[min(seed, 2)]  # None, a few, or more than may be kept.
    return rows


@pytest.mark.parametrize(
    ("keys", "size", "offset", "scale"),
    [
        ("", (200, 192), (0, 0), (192 / 61, 200 / 64)),
        ("resize.align = 'center'", (100, 384), (0, -19), (4, 4)),
        ("resize.mode = 'stretch'", (32, 960), (0, 0), (10, 0.5)),
        ("resize.mode = 'crop'", (128, 400), (52, 0), (2, 2)),
    ],
)
def test_yolox_boxes_are_in_the_images_pixels(tmp_path, keys, size, offset, scale, full):
    recipe = written(tmp_path, f"preset = 'yolox'\noutput.max_detections = 30\n{keys}")
    proto = constant_model((1, 3, *SIZE), y=detector_rows(2)[None])
    _, halves = kitchen.job(proto, recipe).apart()
    for seed in range(30 if full else 5):
        results = halves.decode({"y": detector_rows(seed)[None]}, size)
        boxes, scores, classes = kitchen.yolox_detections(detector_rows(seed), SIZE, 0.3, most=30)
        boxes = ((boxes + offset * 2) * (scale * 2)).clip(0, size[::-1] * 2)
        assert results["classes"].tolist() == classes.tolist()
        np.testing.assert_allclose(results["scores"], scores, rtol=1e-6)
        np.testing.assert_allclose(results["boxes"], boxes, atol=1e-3)


@pytest.mark.parametrize(
    ("outputs", "keys", "message"),
    [
        ({"y": random(1, 4, 5)}, "decoder = 'top_k'", r"one score for each class.*\(1, 4, 5\)"),
        ({"y": random(1, 84, ROWS)}, "decoder = 'yolox'", rf"needs shape \(1, {ROWS}, 5 \+"),
        ({"a": random(3), "b": random(3)}, "decoder = 'top_k'", "set tensors to one of 'a', 'b'"),
        ({"logits": random(3)}, "decoder = 'top_k'\ntensors = 'logit'", "did you mean 'logits'"),
    ],
)
def test_outputs_that_do_not_suit_the_decoder_are_refused(tmp_path, outputs, keys, message):
    with pytest.raises(ek.InputError, match=message):
        recipe = written(tmp_path, f"[output]\n{keys}")
        ek.compile(constant_model((1, 3, *SIZE), **outputs), recipe=recipe)
