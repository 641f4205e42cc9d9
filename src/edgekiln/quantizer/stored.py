"""Maps that no layer reads, but that wait in memory between convolutions all the same.

Such are the input of an average, and the earlier of two results that are added.
"""

from collections.abc import Sequence

from edgekiln import schedule
from edgekiln.dtypes import DType
from edgekiln.ir import Builder, Graph, Value
from edgekiln.ops import Conv, Fused, Pointwise, Pool, Reduce, Repeat, Resample
from edgekiln.passes import lower
from edgekiln.passes.rewrite import Rewriter
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.placement import place


def stored_maps(graph: Graph, layers: Sequence[Layer]) -> dict[Value, Layer]:
    """Each with the last convolution before it."""
    placement, users, makers = place(graph, layers, {}), graph.users(), _makers(graph, layers)
    stored = {}
    # The scheduler may leave a bias or an activation to the next kernel. Bytes come after them.
    ends = {
        node.result: x.result for x in layers for node in (x.node, x.biasing, *x.activation) if node
    }
    for result, is_windowed in _kernel_results(graph).items():
        x = ends.get(result, result)
        is_map = x.dtype == DType.f32 and x.type.rank == 4 and x.shape[2:] != (1, 1)
        if not is_map or x not in makers or x in placement.owners:
            continue
        # What is only rearranged may be a head's boxes or scores, and the steps of a
        # normalisation have no use for bytes.
        readers = [user.op if user in placement.inner and user else None for user in users[x]]
        takes_bytes = all(
            isinstance(op, Pointwise | Pool | Reduce | Repeat | Resample) for op in readers
        )
        if takes_bytes and (is_windowed or any(isinstance(op, Pool | Resample) for op in readers)):
            stored[x] = makers[x]
    return stored


def _makers(graph: Graph, layers: Sequence[Layer]) -> dict[Value, Layer]:
    positions = {x.node.result: i for i, x in enumerate(layers) if isinstance(x.node.op, Conv)}
    for node in graph.nodes:
        if before := [positions[x] for x in node.inputs if x in positions]:
            positions |= {x: max(before) for x in node.results if x not in positions}
    return {x: layers[i] for x, i in positions.items()}


def _kernel_results(graph: Graph) -> dict[Value, bool]:
    """As the scheduler would fuse the graph, and whether each kernel slides a window."""
    b, originals = Builder(), dict[str, Value]()
    values = {x: b.input("", x.type) for x in graph.inputs}
    for node in graph.nodes:
        copies = b.copy(node, [values[x] for x in node.inputs])
        for old, new in zip(node.results, copies, strict=True):
            values[old], new.name = new, str(len(originals))  # Names outlive passes.
            originals[new.name] = old
    named = b.finish({name: values[x] for name, x in graph.outputs.items()})
    fused = schedule.fuse(Rewriter([lower.split_into_slices]).run(named).without_dead_nodes())
    return {
        originals[node.result.name]: any(
            isinstance(x.op, Conv | Pool | Resample) for x in node.op.body.nodes
        )
        for node in fused.nodes
        if isinstance(node.op, Fused)
    }
