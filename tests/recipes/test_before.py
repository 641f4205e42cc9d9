"""The steps before the model, against Pillow, NumPy and onnxruntime."""

import numpy as np
import pytest
from PIL import Image

import edgekiln as ek
from tests.frontends.onnx_models import ints, model, node, run_onnxruntime
from tests.recipes import kitchen
from tests.recipes.kitchen import identity, photo, resized, written

SIZES = [(1, 1), (1, 300), (257, 2), (32, 32), (21, 40), (97, 64), (301, 450), (1100, 700)]


def compiled(tmp_path, text, example, **options):
    recipe = written(tmp_path, text)
    run = ek.compile(identity(example), recipe=recipe, **{"threads": 1, **options}).run
    return lambda pixels: run({"image": pixels})["y"]


def assert_pixels(actual, expected):
    """A sum that is nearly a tie may round either way, but most are not."""
    assert actual.shape == expected.shape
    difference = abs(actual.astype(np.float64) - expected)
    assert difference.max() <= 1.001
    assert difference.mean() < 0.35


@pytest.mark.parametrize(("filter", "threads"), [("bilinear", 1), ("bicubic", 2)])
def test_stretching_is_pillows(tmp_path, filter, threads):
    run = compiled(tmp_path, f"resize.filter = '{filter}'", (1, 24, 43, 3), threads=threads)
    sizes = np.random.default_rng(0).integers(1, 200, (20, 2)).tolist()
    for pixels in (photo(*size) for size in [*SIZES, *sizes, (2, 16384), (16384, 3)]):
        assert_pixels(run(pixels)[0], resized(pixels, 24, 43, Image.Resampling[filter.upper()]))


def test_without_antialiasing_it_is_plain_interpolation(tmp_path):
    run = compiled(tmp_path, "resize.antialias = false", (1, 3, 24, 43))
    for pixels in (photo(*size) for size in SIZES):
        x = pixels.transpose(2, 0, 1)[None].astype(np.float32)
        resize = node("Resize", "x _ _ size", "y", mode="linear")
        peer = model([resize], {"x": x}, {"size": ints(1, 3, 24, 43)})
        assert_pixels(run(pixels), *run_onnxruntime(peer, {"x": x}))


def test_the_imagenet_preset_crops_and_normalises(tmp_path):
    run = compiled(tmp_path, "preset = 'imagenet'\noutput.decoder = 'none'", (1, 3, 28, 28))
    for pixels in (photo(*size) for size in SIZES):
        levels = run(pixels)[0].transpose(1, 2, 0) * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]
        assert_pixels(levels * 255, kitchen.centre_cropped(pixels, 32, 28))


@pytest.mark.parametrize("align", ["center", "top_left"])
def test_a_letterbox_keeps_proportions(tmp_path, align, full):
    text = f"[resize]\nmode = 'letterbox'\nfill = 7\nalign = '{align}'"
    run = compiled(tmp_path, text, (1, 32, 32, 3))
    for pixels in (photo(*size) for size in [*SIZES, (1023, 16384) if full else (63, 1024)]):
        height, width = kitchen.letterboxed_size(pixels, 32)
        top, left = ((32 - side) // 2 * (align == "center") for side in (height, width))
        expected = np.full((32, 32, 3), 7)
        expected[top : top + height, left : left + width] = resized(pixels, height, width)
        assert_pixels(run(pixels)[0], expected)


def test_overshoot_is_clipped(tmp_path):
    pixels = np.zeros((4, 4, 3), np.uint8)
    pixels[:, 2:] = 255
    run = compiled(tmp_path, "resize.filter = 'bicubic'", (1, 16, 16, 3))
    assert_pixels(run(pixels)[0], resized(pixels, 16, 16, Image.Resampling.BICUBIC))


PIXELS = photo(6, 5)
PLANES = PIXELS.transpose(2, 0, 1).astype(np.float32)
GREY = np.asarray(Image.fromarray(PIXELS).convert("L"), np.float32)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (
            "channels = 'BGR'\nmean = [1, 2, 3]",
            PLANES[None, ::-1] - np.float32([[[1]], [[2]], [[3]]]),
        ),
        ("channels = 'gray'", GREY[None, ..., None]),
        ("channels = 'gray'\nrange = [1, 0]", 1 - GREY[None] / 255),
        ("range = [-1, 1]", (PLANES / 127.5 - 1).astype(np.float16)),
        ("", PIXELS[None]),
        ("", (PLANES[None] - 128).astype(np.int8)),
        ("mean = 100", (PLANES[None] - 100).astype(np.int32)),
    ],
)
def test_the_model_gets_its_own_layout_and_type(tmp_path, keys, expected):
    actual = compiled(tmp_path, f"[input]\n{keys}", expected, shapes={"image": (6, 5, 3)})(PIXELS)
    tolerance = 1e-3 if expected.dtype == np.float16 else 1e-6
    np.testing.assert_allclose(actual, expected, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("declared", "keys", "shapes", "expected"),
    [
        (("n", "c", "h", "w"), "", None, (1, 3, 224, 224)),
        (("n", "h", "w", 3), "input.default_size = [8, 9]", None, (1, 8, 9, 3)),
        (("n", 3, "h", "w"), "", {"x": (1, 3, 10, 12)}, (1, 3, 10, 12)),
        ((1, 3, "h", 3), "input.layout = 'nhwc'", None, (1, 3, 224, 3)),
    ],
)
def test_open_dimensions_are_settled(tmp_path, declared, keys, shapes, expected):
    recipe = written(tmp_path, f"preset = 'imagenet'\n{keys}")
    bare, _ = kitchen.job(identity(declared), recipe, shapes).apart()
    assert bare.graph().inputs[0].shape == expected


@pytest.mark.parametrize(
    ("proto", "keys", "message"),
    [
        (identity((1, 640)), "", r"shape \(1, 640\), but a recipe gives it one image"),
        (identity((4, 3, 8, 8)), "", "gives it one image"),
        (identity((1, 8, 8, 1)), "", "set channels = 'gray'"),
        (identity((1, 3, "h", "w")), "channels = 'gray'", "the recipe gives gray"),
        (identity((1, 3, 8, 8)), "layout = 'nhwc'", "gives rgb as nhwc"),
        (identity((1, 3, 8, 3)), "", "set layout"),
        (identity((1, 3, "h", "w")), "", "give its shape, or a default_size"),
        (identity(PIXELS), "range = [-1, 1]", "uint8 for numbers from 0 to 255, but .* -1 to 1"),
        (model([node("Add", "a b", "y")], {"a": (1,), "b": (1,)}), "", "has 'a', 'b'"),
    ],
)
def test_a_model_that_the_recipe_cannot_feed_is_refused(tmp_path, proto, keys, message):
    with pytest.raises(ek.InputError, match=message):
        ek.compile(proto, recipe=written(tmp_path, f"[input]\n{keys}"))


def test_one_compile_serves_all_sizes_and_the_recipe_is_in_its_key(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEKILN_CACHE_DIR", str(tmp_path / "cache"))
    proto, entries = identity((1, 3, 4, 4), "image"), []
    for text, level in [("", 9), ("# Only a comment.", 9), ("input.mean = 2", 7)]:
        model = ek.compile(proto, recipe=written(tmp_path, text), threads=1)
        for side in range(1, 12):
            assert (model.run({"image": np.full((side, 9, 3), 9, np.uint8)})["y"] == level).all()
        entries.append(len(list((tmp_path / "cache").iterdir())))
    assert entries == [1, 1, 2]
    for bad in np.zeros((0, 4, 3), np.uint8), np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3)):
        with pytest.raises(ek.InputError, match="input 'image' must"):
            model.run({"image": bad})
