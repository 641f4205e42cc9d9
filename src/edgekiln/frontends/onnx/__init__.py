"""The ONNX front end: `load` reads a model, and `OnnxModel.to_graph` gives it in core ops."""

from edgekiln.frontends.onnx.converters import supported_ops
from edgekiln.frontends.onnx.model import OPSETS, DeclaredInput, OnnxModel, load

__all__ = ["OPSETS", "DeclaredInput", "OnnxModel", "load", "supported_ops"]
