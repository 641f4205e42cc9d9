"""Each rule of the verifier, broken alone."""

from dataclasses import replace

import pytest

from edgekiln import ir, ops
from edgekiln.dtypes import DType
from edgekiln.symbolic import symbol

VECTOR = ir.TensorType(DType.i8, (2,))


@pytest.fixture
def graph():
    return ir.parse("""
        graph(%x: i8[2]) {
          %y = map(%x, function="neg") from("Neg_0")
          %z = map(%y, function="abs")
          return %z
        }""")


def refuses(graph, cause):
    with pytest.raises(ir.InvalidGraph, match=cause):
        ir.verify(graph)


def test_use_before_definition(graph):
    refuses(replace(graph, nodes=graph.nodes[::-1]), r"node 0 \(map\): .* before it is defined")


def test_two_definitions(graph):
    refuses(replace(graph, nodes=graph.nodes * 2), "defined twice")
    refuses(replace(graph, inputs=graph.inputs * 2), "defined twice")


def test_an_undefined_output(graph):
    refuses(replace(graph, nodes=graph.nodes[:1]), "output 'z' is never defined")


def test_an_input_with_a_producer(graph):
    refuses(replace(graph, inputs=graph.nodes[0].results), "input 'y' has a producer")


def test_a_result_of_another_node(graph):
    graph.nodes[0].result.producer = graph.nodes[1]
    refuses(graph, "another producer")


def test_too_many_results(graph):
    graph.nodes[1].results += (ir.Value(VECTOR),)
    refuses(graph, "expected 1 results")


def test_a_wrong_result_type_is_blamed_on_the_origin(graph):
    graph.nodes[0].result.type = replace(VECTOR, shape=(3,))
    refuses(graph, r"node 'Neg_0' \(map\): the result is declared i8\[3\] but is i8\[2\]")


def test_a_nested_graph_cannot_see_outside(graph):
    builder = ir.Builder()
    builder.inputs += graph.inputs
    (z,) = builder.apply_many(ops.Call(replace(graph, inputs=())))
    refuses(builder.finish({"z": z}), r"\(call\): node 'Neg_0' .* before it is defined")


def quantized(*parameters):
    return replace(VECTOR, quantization=ir.Quantization(*parameters))


@pytest.mark.parametrize(
    ("type", "cause"),
    [
        (replace(VECTOR, shape=(symbol("n", 1, 4) - 2,)), "can be negative"),
        (replace(VECTOR, layout=(0, 0)), "each axis once"),
        (replace(quantized((1.0,), (0,)), dtype=DType.f32), "only integer"),
        (quantized((1.0,), (0,), 1), "axis does not exist"),
        (quantized((1.0,), (0,), 0), "expected 2 scales"),
        (quantized((1.0,), (0, 0)), "expected 1 scales"),
        (quantized((0.0,), (0,)), "must be positive"),
        (quantized((float("nan"),), (0,)), "must be positive"),
    ],
)
def test_unsound_types(type, cause):
    refuses(ir.Graph((ir.Value(type),), (), {}), cause)
