"""Pictures of every kind become what a viewer would show."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from edgekiln import InputError
from edgekiln.data.images import load_pixels
from edgekiln.zoo import DEMO_PHOTO


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.png", "1", 1, [255] * 3),
        ("a.png", "L", 100, [100] * 3),
        ("a.png", "I;16", 100 * 257, [100] * 3),
        ("a.pgm", "I;16", 100 * 257, [100] * 3),
        ("a.tif", "I;16B", 100 * 257, [100] * 3),
        ("a.tif", "F", 0.2, [51] * 3),
        ("a.png", "RGBA", (1, 2, 3, 0), [255] * 3),
        ("a.png", "LA", (0, 51), [204] * 3),
        ("a.gif", "P", (10, 20, 30), [10, 20, 30]),
        ("a.jpg", "CMYK", (255, 0, 0, 0), [0, 255, 255]),
    ],
)
def test_any_picture_becomes_rgb(tmp_path, name, mode, colour, expected):
    Image.new(mode, (4, 3), colour).save(tmp_path / name)
    expected = np.full((3, 4, 3), expected, np.uint8)
    np.testing.assert_array_equal(load_pixels(tmp_path / name), expected, strict=True)


def test_a_palettes_transparent_colour_is_white(tmp_path):
    Image.new("P", (2, 2), (10, 20, 30)).save(tmp_path / "a.png", transparency=0)
    assert (load_pixels(tmp_path / "a.png") == 255).all()


def test_a_photo_is_turned_upright(tmp_path):
    exif, pixels = Image.Exif(), np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(load_pixels(tmp_path / "a.png"), np.rot90(pixels, -1))


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "No such file"), (b"meow", "not a known"), (DEMO_PHOTO.read_bytes()[:50_000], "trunc")],
    ids=["missing", "text", "cut short"],
)
def test_an_unreadable_image_is_named(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "photo.png").write_bytes(content)
    with pytest.raises(InputError, match=f"photo.png': .*{reason}"):
        load_pixels(tmp_path / "photo.png")
