"""Reading photos, and preparing them for ImageNet classifiers."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from edgekiln.errors import InputError

DEMO_PHOTO = Path(__file__).with_name("chelsea.png")

_MEAN = (0.485, 0.456, 0.406)
_STD = (0.229, 0.224, 0.225)


def load_photo(path: str | Path) -> Image.Image:
    """Read a photo as a viewer would show it: upright, in RGB, and white where transparent."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits, not scale them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGBA")
    except UnidentifiedImageError as error:
        raise InputError(f"cannot read the photo {path}: not a known image format") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the photo {path}: {reason}") from error
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def centre_crop(image: Image.Image) -> Image.Image:
    """The middle 224×224 of the image, once its short side is scaled to 256."""
    # Resampling only the crop keeps a long, thin image from growing huge on the way.
    side = min(image.size) * 224 / 256
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return image.resize((224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side))


def imagenet_input(image: Image.Image) -> NDArray[np.float32]:
    """The normalised 1×3×224×224 tensor that the ResNets take."""
    pixels = (np.asarray(centre_crop(image)) / 255 - _MEAN) / _STD
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)
