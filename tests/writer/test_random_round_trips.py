"""Random graphs of core ops and ONNX's node cases, written out and run again."""

import random

import numpy as np
import pytest
from onnx import TensorProto
from onnx.numpy_helper import to_array

from benchmarks.conformance import plain_cases
from edgekiln import Error, ir, ops
from edgekiln.dtypes import DType
from edgekiln.frontends import onnx as front_end
from tests.random_graphs.dynamic import DynamicGrower
from tests.random_graphs.static import Grower
from tests.test_random_graphs import SYMBOLS, TOLERANCE, first_values
from tests.writer.round_trip import check, simplified


def nodes_of(graph):
    for node in graph.nodes:
        yield node
        for body in node.op.bodies.values() if isinstance(node.op, ops.Control) else ():
            yield from nodes_of(body)


def onnxruntime_has_kernels(graph):
    """The standard has these functions in f64, and onnxruntime does not."""
    lacking = ops.Map("erf"), ops.Map("atan")
    return not any(n.op in lacking and n.result.dtype == DType.f64 for n in nodes_of(graph))


@pytest.mark.seeds(25)
@pytest.mark.parametrize("is_symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("kind", [Grower, DynamicGrower], ids=["static", "dynamic"])
def test_a_random_graph(sketch, kind, is_symbolic):
    grower = kind(sketch, first_values(sketch, is_symbolic))
    grower.grow(sketch.between(5, 20))
    grower.choose_outputs()
    graph = sketch.pick(simplified, ir.Graph.without_dead_nodes)(sketch.graph())
    print(ir.to_text(graph))
    arrays = [
        sketch.arrays({name: choose(*limits) for name, limits in SYMBOLS.items()})
        for choose in ((min, sketch.between, max) if is_symbolic else (min,))
    ]
    check(graph, *arrays, in_peer=onnxruntime_has_kernels(graph), tolerance=TOLERANCE)


def test_the_graphs_of_onnx_node_cases(full, subtests):
    cases, checked = plain_cases(), 0
    chosen = cases if full else random.Random(1).sample(cases, 100)
    for case in chosen:
        names = [x.name for x in case.model.graph.input]
        given = [to_array(x) if isinstance(x, TensorProto) else x for x in case.data_sets[0][0]]
        arrays = dict(zip(names, map(np.asarray, given), strict=True))
        try:
            source = front_end.load(case.model.SerializeToString(), None)
            graph = source.to_graph({name: array.shape for name, array in arrays.items()})
        except Error:
            continue
        checked += 1
        is_half = any(node.results[0].dtype == DType.f16 for node in nodes_of(graph))
        with subtests.test(case.name):
            inputs = [arrays[x.name] for x in graph.inputs]
            # Between f16 ops, onnxruntime keeps f32.
            tolerance = 2e-3 if is_half else 1e-5
            check(graph, inputs, in_peer=onnxruntime_has_kernels(graph), tolerance=tolerance)
    assert checked > len(chosen) / 2
