"""The ONNX front end: `load` reads a model, and `OnnxModel.to_graph` gives it in core ops."""

from edgekiln.frontends.onnx.converters import supported_ops
from edgekiln.frontends.onnx.model import OPSETS, OnnxModel, load

__all__ = ["OPSETS", "OnnxModel", "load", "supported_ops"]
