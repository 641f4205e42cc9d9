"""The published models that edgekiln is measured on, each with an input that suits it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from benchmarks.files import CACHE, CORPUS, write_atomically
from edgekiln import hub
from edgekiln.data.images import load_photo
from edgekiln.zoo import DEMO_PHOTO, resnet

Tensor = NDArray[Any]


@dataclass(frozen=True)
class PhotoModel:
    name: str
    input_name: str
    shape: tuple[int, ...]
    preprocess: Callable[[Image.Image], Tensor]
    photo: Path
    repo: str | None = None  # A ResNet's home on the hub. The other models are in the corpus.
    format: str = "onnx"
    is_quantized: bool = False

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.input_name: self.shape}

    @property
    def available(self) -> bool:
        """False if the model needs the corpus, and that is absent."""
        return self.repo is not None or self.path().exists()

    def path(self) -> Path:
        """The file. A ResNet's is built on first use."""
        if self.repo is None:
            return CORPUS / "models" / f"{self.name}.{self.format}"
        path = CACHE / f"{self.name}.onnx"
        if not path.exists():
            write_atomically(path, resnet.build(self.repo).SerializeToString())
        return path

    def inputs(self, photo: Path | None = None) -> dict[str, Tensor]:
        """A photo as the model expects it; by default, one that shows what it looks for."""
        return {self.input_name: self.preprocess(load_photo(photo or self.photo))}


@dataclass(frozen=True)
class TextModel:
    """An encoder from the hub, given one sequence that fills its length."""

    name: str
    address: str
    tokens: int
    format = "onnx"
    available = True
    is_quantized = False

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (1, self.tokens))

    def path(self) -> Path:
        return hub.resolve(self.address)

    def inputs(self) -> dict[str, Tensor]:
        start, end, common_words = 101, 102, (2000, 10000)  # In BERT's vocabulary.
        words = np.random.default_rng(0).integers(*common_words, self.tokens - 2)
        ids = np.array([[start, *words, end]], np.int64)
        return dict(zip(self.shapes, [ids, np.ones_like(ids), np.zeros_like(ids)], strict=True))


Model: TypeAlias = PhotoModel | TextModel


def _nchw(pixels: NDArray[Any]) -> Tensor:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


def _rgb(image: Image.Image) -> Tensor:
    return np.asarray(image, np.float32)


def _bgr(image: Image.Image) -> Tensor:
    return _rgb(image)[..., ::-1]


def _stretch(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.BILINEAR)


def centre_crop(image: Image.Image) -> Image.Image:
    """The middle 224×224 of the image, once its short side is scaled to 256."""
    # Resampling only the crop keeps a long, thin image from growing huge on the way.
    side = min(image.size) * 224 / 256
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return image.resize((224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side))


def imagenet_input(image: Image.Image) -> Tensor:
    """The normalised 1×3×224×224 tensor that the ResNets take."""
    return _nchw(
        (np.asarray(centre_crop(image)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    )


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


def _ppocr(image: Image.Image, width: int = 320, height: int = 320) -> Tensor:
    return _nchw(_bgr(_stretch(image, width, height)) / 127.5 - 1)


def _text_line(image: Image.Image) -> Tensor:
    return _ppocr(image, 192, 48)


def _deeplab(image: Image.Image) -> Tensor:
    return _nchw(_rgb(_stretch(image, 513, 513)) / 127.5 - 1)


@dataclass(frozen=True)
class _Scaled:
    """A photo as a channel-last tensor, with black at `low` and white at `high`."""

    shape: tuple[int, ...]
    low: float
    high: float
    dtype: str = "float32"

    def __call__(self, image: Image.Image) -> Tensor:
        height, width = self.shape if len(self.shape) == 2 else self.shape[1:3]
        image = image if self.shape[3:] == (3,) else image.convert("L")
        levels = _rgb(_stretch(image, width, height)).reshape(self.shape) / 255
        values = levels * (self.high - self.low) + self.low
        return values if self.dtype == "float32" else np.rint(values).astype(self.dtype)


def _tflite(name: str, input: str, shape: tuple[int, ...], low: float, high: float) -> PhotoModel:
    return PhotoModel(name, input, shape, _Scaled(shape, low, high), _PERSON, format="tflite")


def _quantized(name: str, input: str, shape: tuple[int, ...], dtype: str) -> PhotoModel:
    limits = np.iinfo(dtype)
    scaled = _Scaled(shape, limits.min, limits.max, dtype)
    return PhotoModel(name, input, shape, scaled, _CAT, format="tflite", is_quantized=True)


_CAT = DEMO_PHOTO
_PERSON = CORPUS / "photos" / "astronaut.png"
# Without text to find, the text detector's whole output is rounding noise around zero.
_SIGNS = CORPUS / "coco" / "000000058636.jpg"

MODELS = {
    model.name: model
    for model in [
        PhotoModel("resnet50", "input", (1, 3, 224, 224), imagenet_input, _CAT, resnet.RESNET50),
        PhotoModel("resnet18", "input", (1, 3, 224, 224), imagenet_input, _CAT, resnet.RESNET18),
        PhotoModel("efficientnet_lite0", "input", (1, 3, 224, 224), _efficientnet, _CAT),
        PhotoModel("yolox_nano", "images", (1, 3, 416, 416), _yolox, _PERSON),
        PhotoModel("nanodet_m_320", "input.1", (1, 3, 320, 320), _nanodet, _PERSON),
        PhotoModel("ultraface_rfb_320", "input", (1, 3, 240, 320), _ultraface, _PERSON),
        PhotoModel("ppocr_v4_det", "x", (1, 3, 320, 320), _ppocr, _SIGNS),
    ]
}

_BYTES = _Scaled((1, 224, 224, 3), 0, 255, "uint8")

TWINNED_MODELS = {
    model.name: model
    for model in [
        *(model for model in MODELS.values() if model.repo is None),
        PhotoModel("ppocr_v2_cls", "x", (1, 3, 48, 192), _text_line, _SIGNS),
        PhotoModel(
            "deeplabv3_mnv2_dm05",
            "MobilenetV2/MobilenetV2/input:0",
            (1, 3, 513, 513),
            _deeplab,
            _PERSON,
        ),
        PhotoModel(
            "mobilenet_v2_int8_qdq",
            "serving_default_input_1:0",
            _BYTES.shape,
            _BYTES,
            _CAT,
            is_quantized=True,
        ),
    ]
}
"""The corpus's ONNX vision models, which are also compiled from other formats."""

MINILM = TextModel("minilm_l6_128", "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", tokens=128)

# The models of sound see a grey photo in place of a spectrogram, in the range of its features.
TFLITE_MODELS = {
    model.name: model
    for model in [
        _tflite("deeplabv3_257_float", "sub_7", (1, 257, 257, 3), -1, 1),
        _tflite("mediapipe_face_detection_short", "input", (1, 128, 128, 3), -1, 1),
        _tflite("mediapipe_hand_landmark_lite", "input_1", (1, 224, 224, 3), 0, 1),
        _tflite("mediapipe_selfie_segmentation", "input_1", (1, 256, 256, 3), 0, 1),
        _tflite("mlperf_tiny_ad_float", "input_1", (1, 640), -50, 0),
        _tflite("mlperf_tiny_kws_float", "input_1", (1, 49, 10, 1), -5, 5),
        _tflite("mlperf_tiny_resnet8_float", "input_1", (1, 32, 32, 3), 0, 255),
        _tflite("mlperf_tiny_vww_float", "input_1", (1, 96, 96, 3), 0, 1),
        _tflite("tflm_mnist_lstm_float", "serving_default_fixed_input:0", (1, 28, 28), 0, 1),
    ]
}

INT8_MODELS = {
    model.name: model
    for model in [
        _quantized("mobilenet_v2_224_int8", "input", (1, 224, 224, 3), "uint8"),
        _quantized("mobilenet_v2_224_uint8", "input", (1, 224, 224, 3), "uint8"),
        _quantized("mlperf_tiny_vww_int8", "input_1_int8", (1, 96, 96, 3), "int8"),
        _quantized("mlperf_tiny_resnet8_int8", "input_1_int8", (1, 32, 32, 3), "int8"),
        _quantized("mlperf_tiny_kws_int8", "input_1", (1, 49, 10, 1), "int8"),
    ]
}

_MAIN_TFLITE = "mediapipe_hand_landmark_lite", "deeplabv3_257_float"

SUITES: dict[str, Mapping[str, Model]] = {
    "float": {**MODELS, MINILM.name: MINILM, **{n: TFLITE_MODELS[n] for n in _MAIN_TFLITE}},
    "int8": INT8_MODELS,
    "small": {name: model for name, model in TFLITE_MODELS.items() if name not in _MAIN_TFLITE},
}
"""Each has a table of the same name in the docs."""

ALL_MODELS = {name: model for suite in SUITES.values() for name, model in suite.items()}
