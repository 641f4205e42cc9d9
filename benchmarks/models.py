"""The published models that edgekiln is measured on, each with a real photo to look at."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from benchmarks.files import CACHE, CORPUS, write_atomically
from edgekiln.zoo import resnet
from edgekiln.zoo.photos import DEMO_PHOTO, centre_crop, imagenet_input, load_photo

Tensor = NDArray[np.float32]


@dataclass(frozen=True)
class Model:
    name: str
    input_name: str
    shape: tuple[int, ...]
    preprocess: Callable[[Image.Image], Tensor]
    photo: Path
    repo: str | None = None  # A ResNet's home on the hub. The other models are in the corpus.

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.input_name: self.shape}

    @property
    def available(self) -> bool:
        """False if the model needs the corpus, and that is absent."""
        return self.repo is not None or self.path().exists()

    def path(self) -> Path:
        """The ONNX file. A ResNet's is built on first use."""
        if self.repo is None:
            return CORPUS / "models" / f"{self.name}.onnx"
        path = CACHE / f"{self.name}.onnx"
        if not path.exists():
            write_atomically(path, resnet.build(self.repo).SerializeToString())
        return path

    def inputs(self, photo: Path | None = None) -> dict[str, Tensor]:
        """A photo as the model expects it; by default, one that shows what it looks for."""
        return {self.input_name: self.preprocess(load_photo(photo or self.photo))}


def _nchw(pixels: NDArray[Any]) -> Tensor:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


def _rgb(image: Image.Image) -> Tensor:
    return np.asarray(image, np.float32)


def _bgr(image: Image.Image) -> Tensor:
    return _rgb(image)[..., ::-1]


def _stretch(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _efficientnet(image: Image.Image) -> Tensor:
    return _nchw((_rgb(centre_crop(image)) - 127) / 128)


def _yolox(image: Image.Image) -> Tensor:
    grey, top_left = (114, 114, 114), (0, 0)
    return _nchw(_bgr(ImageOps.pad(image, (416, 416), Image.Resampling.BILINEAR, grey, top_left)))


def _nanodet(image: Image.Image) -> Tensor:
    mean, std = (103.53, 116.28, 123.675), (57.375, 57.12, 58.395)
    return _nchw((_bgr(_stretch(image, 320, 320)) - mean) / std)


def _ultraface(image: Image.Image) -> Tensor:
    return _nchw((_rgb(_stretch(image, 320, 240)) - 127) / 128)


def _ppocr(image: Image.Image) -> Tensor:
    return _nchw(_bgr(_stretch(image, 320, 320)) / 127.5 - 1)


_CAT = DEMO_PHOTO
_PERSON = CORPUS / "photos" / "astronaut.png"
# Without text to find, the text detector's whole output is rounding noise around zero.
_SIGNS = CORPUS / "coco" / "000000058636.jpg"

MODELS = {
    model.name: model
    for model in [
        Model("resnet50", "input", (1, 3, 224, 224), imagenet_input, _CAT, resnet.RESNET50),
        Model("resnet18", "input", (1, 3, 224, 224), imagenet_input, _CAT, resnet.RESNET18),
        Model("efficientnet_lite0", "input", (1, 3, 224, 224), _efficientnet, _CAT),
        Model("yolox_nano", "images", (1, 3, 416, 416), _yolox, _PERSON),
        Model("nanodet_m_320", "input.1", (1, 3, 320, 320), _nanodet, _PERSON),
        Model("ultraface_rfb_320", "input", (1, 3, 240, 320), _ultraface, _PERSON),
        Model("ppocr_v4_det", "x", (1, 3, 320, 320), _ppocr, _SIGNS),
    ]
}
