"""The TFLite front end: `load` reads a model, and `TfliteModel.to_graph` gives it in core ops."""

from edgekiln.frontends.tflite.converters import quantized_ops, supported_ops
from edgekiln.frontends.tflite.model import TfliteModel, load

__all__ = ["TfliteModel", "load", "quantized_ops", "supported_ops"]
