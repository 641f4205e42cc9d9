"""From bytes to a `ModelProto`, or to a guess at what the bytes are instead."""

import re

from google.protobuf.message import DecodeError
from onnx import ModelProto

from edgekiln.errors import ModelError

_LOOKALIKES = {
    rb".{4}TFL3": "a TFLite model",
    rb".{4}ORTM": "a model in onnxruntime's own format",
    rb".{4}\x00{4}\{": "a safetensors file, which holds weights but no graph",
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x89HDF": "an HDF5 file, such as a Keras model",
    rb"GGUF": "a GGUF file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x1f\x8b": "a gzip archive",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"version https://git-lfs": "a Git LFS pointer to a file that was never fetched",
    rb"\s*<(?i:!doctype html|html)": "a web page",
    rb"[\t\n\r -~]+\Z": "text",
}


def parse(data: bytes) -> ModelProto:
    if not data:
        raise ModelError("the model file is empty")
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise ModelError(_diagnose(data)) from None
    # A file cut between two fields still parses, and the opsets come after the graph.
    if not model.HasField("graph") or not model.opset_import:
        raise ModelError(_diagnose(data))
    return model


def _diagnose(data: bytes) -> str:
    for pattern, kind in _LOOKALIKES.items():
        if re.match(pattern, data[:256], re.DOTALL):
            return f"this is not an ONNX model: it looks like {kind}"
    if data.startswith(b"\x08"):  # The tag of `ir_version`, which writers put first.
        return "the ONNX model is truncated or damaged"
    return "this is not an ONNX model"
