"""The OpenVINO IR front end: `load` reads a model, whose `to_graph` gives it in core ops."""

from edgekiln.frontends.openvino.converters import NEWEST_OPSET, supported_ops
from edgekiln.frontends.openvino.model import OpenVinoModel, load

__all__ = ["NEWEST_OPSET", "OpenVinoModel", "load", "supported_ops"]
