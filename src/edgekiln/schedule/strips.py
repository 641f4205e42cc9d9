"""Runs a depthwise layer and the pointwise one after it strip by strip."""

from functools import partial

from edgekiln.ir import Graph, Node
from edgekiln.ops import Conv, Fused, Strips
from edgekiln.schedule.fusion import outline
from edgekiln.symbolic import typical, upper
from edgekiln.targets import Target

_LEAST_PIXELS = 48  # Fewer would leave the pointwise kernel with mostly partial tiles.
_LEAST_STRIPS = 8  # Fewer could not be shared evenly between threads.


def run_in_strips(graph: Graph, target: Target) -> Graph:
    """Join each such pair whose middle map is large, so that it never leaves the cache."""
    users = graph.users()
    pairs = []
    for first in filter(_is_depthwise, graph.nodes):
        match users[first.result]:
            case [Node() as second] if _is_pointwise_on(second, first):
                if rows := _strip_rows(first, second, target):
                    pairs.append(([first, second], partial(Strips, rows=rows)))
    return outline(graph, pairs)


def _convolution(node: Node) -> Node | None:
    anchor = node.op.anchor if isinstance(node.op, Fused) else None
    return anchor if anchor and isinstance(anchor.op, Conv) else None


def _is_depthwise(node: Node) -> bool:
    conv = _convolution(node)
    return conv is not None and conv.inputs[1].shape[1] == 1 < upper(conv.inputs[0].shape[1])


def _is_pointwise_on(node: Node, producer: Node) -> bool:
    conv = _convolution(node)
    if conv is None or conv.op != Conv(size=(1, 1)) or not isinstance(node.op, Fused):
        return False
    body = node.op.body
    middle = body.inputs[node.inputs.index(producer.result)]
    return body.users()[middle] == [conv] and conv.inputs[0] is middle


def _strip_rows(first: Node, second: Node, target: Target) -> int | None:
    _, channels, height, width = map(typical, first.result.shape)
    element = first.result.dtype.size
    weight_bytes = channels * upper(second.result.shape[1]) * element
    rows = max(-(-_LEAST_PIXELS // max(width, 1)), 1)
    is_large = channels * height * width * element > target.l2_bytes // 4
    worthwhile = (
        is_large and weight_bytes <= target.l2_bytes // 4 and height >= rows * _LEAST_STRIPS
    )
    return rows if worthwhile else None
