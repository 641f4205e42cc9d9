"""The fused ops of onnxruntime's own domain, against onnxruntime."""

from functools import partial

import numpy as np
import pytest

from edgekiln.errors import UnsupportedError
from tests.frontends.onnx_compiled import check_fed, fed
from tests.frontends.onnx_models import import_graph, random

check = partial(check_fed, domain="com.microsoft", opset=17)

X, GAIN, SHIFT, BIAS = random(2, 5, 8), *(random(8, seed=seed) for seed in range(3))
MARKS = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("Relu", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 0.5]), ("HardSigmoid", [0.3, 0.4])],
)
def test_convolution(name, parameters):
    arrays = random(1, 3, 6, 5), random(4, 3, 3, 3), random(4), random(1, 4, 6, 5)
    check("FusedConv", *arrays, pads=[1] * 4, activation=name, activation_params=parameters)


@pytest.mark.parametrize(
    "activation", [{"activation": "Tanh"}, {"activation": "LeakyRelu", "activation_alpha": 0.1}]
)
def test_gemm(activation):
    check("FusedGemm", random(3, 4), random(5, 4), random(5), transB=1, alpha=0.5, **activation)


def test_matmul():
    check("FusedMatMul", X, random(2, 3, 8), transB=1, alpha=0.25)
    check("FusedMatMul", random(4, 2, 3), random(4, 2, 5), transA=1, transBatchA=1, transBatchB=1)


@pytest.mark.parametrize(
    ("op_type", "others"),
    [("Gelu", []), ("BiasGelu", [BIAS]), ("FastGelu", []), ("FastGelu", [BIAS]), ("QuickGelu", [])],
)
def test_gelu(op_type, others):
    check(op_type, X, *others)


def test_normalisations():
    skip = random(1, 5, 8)
    check("SkipLayerNormalization", X, skip, GAIN, SHIFT, BIAS, outputs="y _ _ sum", epsilon=0.1)
    check("SkipLayerNormalization", X, skip, GAIN)
    check("SkipSimplifiedLayerNormalization", X, skip, GAIN, BIAS, outputs="y _ _ sum")
    check_fed("SimplifiedLayerNormalization", X, GAIN, epsilon=0.1, opset=17)


def test_embedding():
    tokens = np.arange(10, dtype=np.int32).reshape(2, 5)
    words, places, segments = random(11, 8), random(7, 8), random(2, 8)
    embed = partial(check, "EmbedLayerNormalization", tokens, outputs="y lengths")
    embed(1 - MARKS, words, places, segments, GAIN, SHIFT, MARKS)
    embed(None, words, places, None, GAIN, SHIFT, None, tokens % 7)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(
    "mask", [None, MARKS, np.int32([3, 5]), np.int32([4, 5, 0, 0]), MARKS[:, None].repeat(5, 1)]
)
def test_attention(mask, causal):
    check("Attention", X, random(8, 24), random(24), mask, num_heads=2, unidirectional=causal)


def test_attention_with_a_cache_and_a_bias():
    arrays = X, random(8, 24), random(24), None
    options = {"num_heads": 2, "scale": 0.3}
    check("Attention", *arrays, random(2, 2, 2, 3, 4), outputs="y now", unidirectional=1, **options)
    check("Attention", *arrays, None, random(1, 2, 5, 5), qkv_hidden_sizes=[6, 6, 12], **options)


def test_multi_head_attention():
    attend = partial(check, "MultiHeadAttention", num_heads=2)
    keys, values = random(2, 5, 8, seed=1), random(2, 5, 8, seed=2)
    attend(random(2, 3, 8), keys, values, random(24), MARKS, random(2, 2, 3, 5))
    attend(X, random(2, 2, 7, 4), random(2, 2, 7, 4, seed=1))
    past = random(2, 2, 3, 4), random(2, 2, 3, 4, seed=1)
    attend(X, keys, values, None, None, None, *past, outputs="y k v", unidirectional=1)


def test_other_forms_are_refused_by_name():
    proto, _ = fed("Attention", X, random(8, 24), num_heads=2, do_rotary=1, domain="com.microsoft")
    with pytest.raises(UnsupportedError, match="do_rotary"):
        import_graph(proto)
