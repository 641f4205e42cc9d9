"""Running graphs through their references."""

import numpy as np
import pytest

from edgekiln import ir, ops
from edgekiln.symbolic import symbol

HALVES = """
    symbol n in 1..8
    graph(%x: f32[2 * n + 1]) {
      %even = slice(%x, axis=0, start=1, count=2 * n)
      %sum, %dims = call(%even, body=graph(%p: f32[2 * n]) {
        %a, %b = split(%p, axis=0, sizes=(n, n))
        %c = fused(%a, %b, body=graph(%a: f32[n], %b: f32[n]) {
          %c = map(%a, %b, function="add")
          return %c
        })
        %dims = constant(i64[2]{n // 2, 7})
        return %c, %dims
      })
      %twice = map(%sum, %sum, function="add")
      return %sum, %twice, %dims, %x
    }"""


@pytest.mark.parametrize("n", [1, 5, 8])
def test_symbols_are_solved_and_reach_nested_graphs(n):
    x = np.arange(2 * n + 1, dtype=np.float32)
    outputs = ir.evaluate(ir.parse(HALVES), [x])
    total = x[1 : n + 1] + x[n + 1 :]
    expected = {"sum": total, "twice": 2 * total, "dims": np.array([n // 2, 7]), "x": x}
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


def test_the_observer_sees_each_outer_result():
    seen = []
    ir.evaluate(ir.parse(HALVES), [np.zeros(3, np.float32)], lambda v, _: seen.append(v.name))
    assert seen == ["even", "sum", "dims", "twice"]


@pytest.mark.parametrize("shape", [(4,), (1,), (19,), (3, 1), ()], ids=str)
def test_a_shape_that_no_allowed_size_gives_is_refused(shape):
    with pytest.raises(ir.InvalidGraph, match="'x' is f32"):
        ir.evaluate(ir.parse(HALVES), [np.zeros(shape, np.float32)])


def test_inputs_must_agree_on_a_symbol():
    graph = ir.parse("symbol n in 1..8 graph(%a: f64[n], %b: f64[n]) { return %a }")
    with pytest.raises(ir.InvalidGraph):
        ir.evaluate(graph, [np.zeros(2), np.zeros(3)])


def test_a_nested_graph_keeps_its_declared_types_when_symbols_are_solved():
    graph = ir.parse("""
        symbol n in 1..8
        graph(%x: i8[n]) {
          %y = call(%x, body=graph(%p: i8[n] quant(scales=(0.5,), zero_points=(0,))) {
            %q = map(%p, function="neg") : i8[n] quant(scales=(0.5,), zero_points=(0,))
            %r = concat(%p, %q, axis=0)
            return %r
          })
          return %y
        }""")
    assert ir.evaluate(graph, [np.int8([1, 2])])["y"].tolist() == [1, 2, -1, -2]


def test_folding_settles_dimensions_that_cancel():
    builder, n = ir.Builder(), symbol("n", 1, 8)
    a, b = builder.constant(np.array([n + 3])), builder.constant(np.array([n]))
    (total,) = ir.fold(builder, ops.Map("add"), [a, b])
    (difference,) = ir.fold(builder, ops.Map("sub"), [a, b])
    assert total.constant.tolist() == [2 * n + 3]
    np.testing.assert_array_equal(difference.constant, np.int64([3]), strict=True)
    assert ir.fold(builder, ops.Broadcast((n,)), [difference]) is None
    assert ir.fold(builder, ops.Map("neg"), [builder.input("x", a.type)]) is None
