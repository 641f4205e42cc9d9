"""The PaddlePaddle front end: `load` reads a model, whose `to_graph` gives it in core ops."""

from edgekiln.frontends.paddle.converters import supported_ops
from edgekiln.frontends.paddle.model import PaddleModel, load

__all__ = ["PaddleModel", "load", "supported_ops"]
