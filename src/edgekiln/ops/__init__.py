"""The core ops. Each defines its attributes, types, traits, cost and NumPy reference once."""

from edgekiln.ops.elementwise import (
    FUNCTIONS,
    Cast,
    Map,
    Pointwise,
    Select,
    broadcast_index,
    broadcast_shapes,
)
from edgekiln.ops.matmul import MatMul
from edgekiln.ops.movement import (
    Broadcast,
    Concat,
    Pad,
    Reindex,
    Repeat,
    Reshape,
    Slice,
    Split,
    Transpose,
    flatten,
    unflatten,
    with_axis,
)
from edgekiln.ops.nested import Call, Fused, Strips
from edgekiln.ops.reduction import REDUCERS, Reduce, Softmax, identity
from edgekiln.ops.sampling import Gather, Resample
from edgekiln.ops.window import Conv, Pool, Sliding, Window

__all__ = [
    "FUNCTIONS",
    "REDUCERS",
    "Broadcast",
    "Call",
    "Cast",
    "Concat",
    "Conv",
    "Fused",
    "Gather",
    "Map",
    "MatMul",
    "Pad",
    "Pointwise",
    "Pool",
    "Reduce",
    "Reindex",
    "Repeat",
    "Resample",
    "Reshape",
    "Select",
    "Slice",
    "Sliding",
    "Softmax",
    "Split",
    "Strips",
    "Transpose",
    "Window",
    "broadcast_index",
    "broadcast_shapes",
    "flatten",
    "identity",
    "unflatten",
    "with_axis",
]
