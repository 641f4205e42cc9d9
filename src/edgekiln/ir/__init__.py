"""The graph IR: typed tensors, ops with several results, and nested graphs."""

from edgekiln.ir.evaluate import evaluate, fold
from edgekiln.ir.graph import Builder, Constant, Graph, Node, Value
from edgekiln.ir.op import Op
from edgekiln.ir.parser import parse
from edgekiln.ir.printer import to_text
from edgekiln.ir.types import (
    Index,
    InvalidGraph,
    Layout,
    Quantization,
    Shape,
    TensorType,
    require,
)
from edgekiln.ir.verify import verify

__all__ = [
    "Builder",
    "Constant",
    "Graph",
    "Index",
    "InvalidGraph",
    "Layout",
    "Node",
    "Op",
    "Quantization",
    "Shape",
    "TensorType",
    "Value",
    "evaluate",
    "fold",
    "parse",
    "require",
    "to_text",
    "verify",
]
