"""The formats that models come in, and how each is told from the others."""

from enum import Enum
from pathlib import PurePath

from edgekiln.errors import ModelError
from edgekiln.package import kiln


class Format(Enum):
    ONNX = "ONNX"
    TFLITE = "TFLite"
    OPENVINO = "OpenVINO IR"
    PADDLE = "PaddlePaddle"
    TORCH = "torch.export"

    @property
    def weights_suffix(self) -> str | None:
        """Of the file beside the model's own that holds its weights."""
        return {Format.OPENVINO: ".bin", Format.PADDLE: ".pdiparams"}.get(self)


def recognise(head: bytes, label: str) -> Format:
    """By the first bytes where they tell, and by the name otherwise. ONNX has no mark at all."""
    suffix = PurePath(label).suffix.lower()
    if head == kiln.MAGIC:
        raise ModelError("this is compiled already; edgekiln.load opens a .kiln file")
    if head[4:8] == b"TFL3":
        return Format.TFLITE
    if suffix == ".tflite":
        raise ModelError("this is not a TFLite file, as it lacks the identifier TFL3")
    if suffix == ".xml" or head.startswith((b"<?xml", b"<net")):
        return Format.OPENVINO
    if suffix == ".pdmodel":
        return Format.PADDLE
    if suffix == ".pt2" or head.startswith(b"PK\3\4"):
        return Format.TORCH
    return Format.ONNX
