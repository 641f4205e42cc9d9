"""Bringing a front end's graph into the one form that the quantiser works on."""

from edgekiln.errors import ModelError
from edgekiln.ir import Graph, Node
from edgekiln.ops import Conv, Dequantize, MatMul, Quantize, Requantize, Transpose
from edgekiln.passes import SIMPLIFYING, run_passes
from edgekiln.passes.manager import rewriting
from edgekiln.passes.rewrite import Replacement, Rewriter, rule
from edgekiln.quantizer.layers import name_of


def prepared(graph: Graph) -> Graph:
    """Simplified, with batch norms folded, but not lowered. Refuses a quantised graph."""
    if node := next(filter(_is_quantized, graph.nodes), None):
        raise ModelError(
            f"the model is already quantised, at {name_of(node.results[0])!r}; "
            "start from its float version"
        )
    return run_passes(graph, [rewriting("weights_last", weights_go_last), *SIMPLIFYING])


def _is_quantized(node: Node) -> bool:
    """Integer inputs and outputs alone, as for pixels, do not make a model quantised."""
    if isinstance(node.op, Conv | MatMul):
        weights = node.inputs[1]
        return weights.dtype.is_integer and weights.dtype.size <= 2
    return isinstance(node.op, Quantize | Dequantize | Requantize)


@rule(MatMul)
def weights_go_last(b: Rewriter, node: Node) -> Replacement:
    """w x = (xᵀ wᵀ)ᵀ, so that output channels are always on the last axis."""
    weights, x = node.inputs
    if weights.constant is None or x.constant is not None:
        return None
    rank = x.type.rank
    flip = Transpose((*range(rank - 2), rank - 1, rank - 2))
    return b.apply(flip, b.apply(MatMul(), b.apply(flip, x), b.apply(flip, weights)))
