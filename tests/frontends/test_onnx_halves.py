"""An op on float16 gives what it would on float32, rounded once."""

import numpy as np
import pytest

from edgekiln import ops
from tests.frontends.onnx_compiled import fed, run_compiled
from tests.frontends.onnx_models import (
    assert_same,
    block,
    import_graph,
    ints,
    model,
    node,
    ops_of,
    random,
    run_onnxruntime,
)

MICROSOFT = {"domain": "com.microsoft"}


def halves(*shape, scale=1, offset=0, seed=0):
    return (random(*shape, seed=seed) * scale + offset).astype(np.float16)


LARGE = halves(8, 8, scale=50, offset=300)  # Its squares overflow.
HUGE = halves(2, 3, 4, 4, scale=1000, offset=50000)  # Its sums overflow.
CASES = [
    ("Gemm", [LARGE, LARGE, halves(8)], {"alpha": 1e-3}),
    ("FusedMatMul", [LARGE, LARGE], {"alpha": 1e-3, **MICROSOFT}),
    ("Einsum", [LARGE, LARGE, halves(8, 8, scale=1e-3)], {"equation": "ij,jk,kl->il"}),
    ("LpNormalization", [LARGE], {}),
    ("Mean", [HUGE, HUGE, HUGE], {}),
    ("Sum", [HUGE, HUGE, -HUGE], {}),
    ("ReduceMean", [HUGE], {}),
    ("MeanVarianceNormalization", [HUGE], {}),
    ("MeanVarianceNormalization", [LARGE], {"axes": [1]}),
    ("BatchNormalization", [HUGE, *(np.full(3, n, np.float16) for n in (4, 1, 5e4, 2))], {}),
    ("Elu", [halves(50, scale=1e-2)], {}),
    ("NegativeLogLikelihoodLoss", [HUGE.reshape(-1, 4), ints(*[1] * 24)], {}),
    (
        "MultiHeadAttention",
        [halves(1, 4, 16, scale=0.01, offset=200), halves(1, 6, 16, offset=200), halves(1, 6, 16)],
        {"num_heads": 1, **MICROSOFT},
    ),
    ("RNN", [halves(30, 2, 4), halves(1, 5, 4), halves(1, 5, 5, scale=0.3)], {"hidden_size": 5}),
]


@pytest.mark.parametrize(("op_type", "arrays", "options"), CASES, ids=[case[0] for case in CASES])
def test_steps_neither_overflow_nor_round(op_type, arrays, options):
    wide = [x.astype(np.float32) if x.dtype == np.float16 else x for x in arrays]
    (expected,) = run_onnxruntime(*fed(op_type, *wide, **options))
    assert np.abs(expected).max() < np.finfo(np.float16).max
    result = run_compiled(*fed(op_type, *arrays, **options))
    assert_same(result, [expected.astype(np.float16)], rtol=1e-3, atol=1e-5)


def test_each_output_keeps_its_type():
    proto, feeds = fed("LayerNormalization", LARGE, halves(8), outputs="y mean inverse")
    assert_same(run_compiled(proto, feeds), run_onnxruntime(proto, feeds), rtol=1e-3)


def test_data_that_only_moves_is_not_widened():
    proto, _ = fed("Concat", LARGE, LARGE, axis=0)
    assert not ops_of(import_graph(proto), ops.Cast)


def test_the_nodes_of_a_branch_each_round():
    steps = block("", [node("Add", "x x", "twice"), node("Sub", "twice x", "once")], "once")
    branch = node("If", "c", "y", then_branch=steps, else_branch=steps)
    (y,) = run_compiled(model([branch], {"x": HUGE}, {"c": np.array(True)}), {"x": HUGE})
    assert np.isinf(y).all()
