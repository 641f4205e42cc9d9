"""Reading pictures as a viewer would show them: upright, in RGB, and white where transparent."""

import os
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgekiln.dtypes import Array
from edgekiln.errors import InputError

SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jxl", ".jp2", ".tga", ".ppm", ".pgm", ".pbm", ".pnm"),
}
"""Of files that are meant as pictures. One that Pillow cannot read is reported, not skipped."""


def load_photo(path: str | os.PathLike[str]) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:  # Of bad EXIF.
            return as_shown(file)
    except UnidentifiedImageError:
        reason: object = "not a known image format"
    except Exception as fault:  # Each of Pillow's decoders has its own ways to fail.
        reason = getattr(fault, "strerror", None) or fault
    raise InputError(f"cannot read the image {os.fspath(path)!r}: {reason}")


def load_pixels(path: str | os.PathLike[str]) -> Array:
    """H×W×3 uint8, as a recipe takes it."""
    return np.asarray(load_photo(path))


def as_shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        image = Image.fromarray(_as_bytes(np.asarray(image)))
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _as_bytes(levels: Array) -> Array:
    """Pillow would clip deep grey to 8 bits, not scale it. White is 65535, or 1.0 in floats."""
    white = 1 if levels.dtype.kind == "f" else 65535
    if not (levels.min() >= 0 and levels.max() <= white):
        raise ValueError(f"its levels lie outside 0 to {white}; save it with 8 or 16 bits")
    return np.asarray(np.rint(levels * 255 if white == 1 else levels >> 8), np.uint8)
