"""Normalisations and attention, which run as one layer, a few rows at a time."""

import pytest

from edgekiln import ops
from edgekiln.symbolic import symbol


def mean(s, x):
    return s.map("div", s.apply(ops.Reduce("sum", (x.type.rank - 1,)), x), x.shape[-1])


def normalised(s, x, *, centred):
    x = s.map("sub", x, mean(s, x)) if centred else x
    deviation = s.map("sqrt", s.map("add", mean(s, s.map("pow", x, 2)), 1e-5))
    return s.map("mul", s.map("div", x, deviation), s.weights(1, 1, x.shape[-1]))


def attention(s, length, memory, depth):
    queries, keys = s.data(2, 3, length, depth), s.data(2, 3, depth, memory)
    scores = s.map("mul", s.apply(ops.MatMul(), queries, keys), depth**-0.5)
    shares = s.apply(ops.Softmax(3), s.map("add", scores, s.data(2, 1, 1, memory)))
    return s.apply(ops.MatMul(), shares, s.data(2, 3, memory, depth))


@pytest.mark.parametrize("centred", [True, False], ids=["layer", "rms"])
def test_a_normalisation_is_one_layer(sketch, machine, centred):
    x = sketch.data(2, sketch.around(64, 130), sketch.around(32, 100))
    sketch.keep(normalised(sketch, x, centred=centred))
    assert len(sketch.check(machine)) == 1


@pytest.mark.seeds(1)
def test_attention_is_one_layer(sketch, machine):
    sizes = sketch.around(2, 40, 129), sketch.around(17, 64), sketch.around(8, 32)
    sketch.keep(attention(sketch, *sizes))
    assert len(sketch.check(machine.but(l2_bytes=sketch.pick(1 << 14, 1 << 20)))) == 1


def test_rows_and_their_length_may_vary(sketch, machine):
    length = symbol("length", 1, 70)
    sketch.keep(attention(sketch, length, length, 8))
    sketch.keep(normalised(sketch, sketch.data(2, length, 24), centred=True))
    assert len(sketch.check(machine, *({"length": n} for n in (1, 15, 33, 70)))) == 2


def test_a_right_operand_is_not_computed_by_rows(sketch, machine):
    shares = sketch.apply(ops.Softmax(1), sketch.data(40, 40))
    sketch.keep(sketch.apply(ops.MatMul(), shares, shares))
    assert len(sketch.check(machine)) == 2
