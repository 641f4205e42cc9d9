"""Quantised operators against the reference kernels, or exact sums where those overflow."""

import random
from contextlib import suppress

import numpy as np
import pytest

import edgekiln as ek
from edgekiln import ir
from edgekiln.frontends import tflite
from tests.frontends.test_tflite_loading import damaged
from tests.frontends.tflite_models import evaluated, ints, scaled
from tests.frontends.tflite_quantized import I8, I16, U8, Draw, litert_reference
from tests.frontends.tflite_quantized_cases import CASES

COMPILED = """
CONV_2D-convolution-int16 DEPTHWISE_CONV_2D-huge_biases-int8 TRANSPOSE_CONV-transposed-int8
FULLY_CONNECTED-dense-uint8 BATCH_MATMUL-product-int8 BATCH_MATMUL-product-int16
SUB-arithmetic-int16 MUL-arithmetic-uint8 LESS-comparison-int8 PRELU-slopes-int8
AVERAGE_POOL_2D-pool-int8 MAX_POOL_2D-pool-uint8 MEAN-reduction-int16 L2_NORMALIZATION-norm-int8
RESIZE_BILINEAR-resize-int8 RESIZE_BILINEAR-resize-uint8 SOFTMAX-softmax-int16
LOG_SOFTMAX-log_softmax-int8 TANH-sigmoid-int16 HARD_SWISH-activation-int8 RSQRT-root-int16
QUANTIZE-from_floats-int8 DEQUANTIZE-to_floats-int16 CONCATENATION-join-uint8 PAD-move-int8
UNIDIRECTIONAL_SEQUENCE_LSTM-lstm-int8 TOPK_V2-greatest-int8
""".split()  # noqa: SIM905


def drawn(name, seed):
    build, kind, dtype, judge = CASES[name]
    draw = Draw(dtype, seed)
    build(draw, kind)
    return draw, judge


def assert_identical(actual, expected, name=""):
    # The reference's table for this one depends on the last bit of its C library's tanh and erfc.
    slack = 1 if name == "GELU-activation-int16" else 0
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=slack)


def compiled(draw):
    return list(ek.compile(draw.bytes(), threads=1).run(draw.arrays).values())


@pytest.mark.parametrize("name", CASES)
def test_an_operator_gives_the_bits_of_its_reference_kernel(name, full):
    for seed in range(60 if full else 6):
        draw, judge = drawn(name, seed)
        _, ours, theirs = draw.judged(judge)
        assert_identical(ours, theirs, name)


def pytest_generate_tests(metafunc):
    if "compiled_name" in metafunc.fixturenames:
        metafunc.parametrize(
            "compiled_name", CASES if metafunc.config.getoption("full") else COMPILED
        )


def test_compiled_code_does_too(compiled_name, full):
    name = compiled_name
    for seed in range(3 if full else 1):
        draw, judge = drawn(name, seed)
        theirs = draw.judged(judge)[2]
        assert_identical(compiled(draw), theirs, name)


def check_exact(draw, expected):
    expected = [np.asarray(expected, draw.dtype)]
    assert_identical(evaluated(draw.bytes(), draw.arrays).values(), expected)
    assert_identical(compiled(draw), expected)


@pytest.mark.parametrize(
    ("dtype", "terms", "bias", "step"),
    [
        (I8, 70_000, 0, 2**25),  # The products alone pass 2**31.
        (I8, 900, 2**31 - 1, 2**25),
        (U8, 40_000, 2**30, 2**26),
        (I16, 3000, 2**40, 2**26),
    ],
    ids=str,
)
def test_sums_beyond_int32_are_exact(dtype, terms, bias, step):
    d, own = Draw(dtype, 0), U8 if dtype == U8 else I8
    zero, middle = 0 if dtype == I16 else d.least, d.least + d.steps // 2
    rows = np.array([[d.most] * terms, [d.least] * terms, d.integers(terms)], dtype)
    stored = np.array([[np.iinfo(own).min] * terms, [np.iinfo(own).max] * terms], own)
    biases = np.array([-1 - bias, bias], "q" if dtype == I16 else "i")
    operands = d.data(array=rows, coding=(1, zero)), d.constant(stored, quantization=scaled([1]))
    d.apply("FULLY_CONNECTED", *operands, biases, coding=(step, middle))
    sums = (rows.astype(int) - zero) @ stored.astype(int).T + biases
    assert abs(sums).max() > 2**31
    check_exact(d, np.rint(sums / step) + middle)


def test_a_mean_of_many_int16_does_not_overflow():
    d = Draw(I16, 0)
    x = d.data(array=np.repeat(np.int16([[-32768], [30000]]), 100_000, 1), coding=(1, 0))
    d.apply("MEAN", x, ints(1), coding=(1, 0))
    check_exact(d, [-32768, 30000])


@pytest.mark.parametrize(("gives", "width"), [(I8, 600), (I8, 5000), (I16, 8192)], ids=str)
def test_a_softmax_of_a_long_flat_row_does_not_overflow(gives, width):
    d, steps = Draw(I8, 0), 1 << 8 * gives.itemsize
    x = d.data(array=np.zeros((1, width), I8))
    d.apply("SOFTMAX", x, coding=(1 / steps, -steps // 2), gives=gives.char, Softmax={"beta": 1})
    d.dtype = gives
    check_exact(d, np.full((1, width), round(steps / width) - steps // 2))


def test_a_large_ratio_of_scales_saturates_on_the_right_side():
    d = Draw(I16, 0)
    x = d.data(array=np.int16([-32768, -1, 0, 1, 32767]), coding=(1e4, 0))
    d.apply("QUANTIZE", x, coding=(1e-4, 0))
    check_exact(d, [-32768, -32768, 0, 32767, 32767])


def test_floats_beyond_the_range_saturate():
    d = Draw(I8, 0)
    x = d.input(np.float32([-np.inf, -3e38, np.nan, 0.49999997, 1e10, np.inf]))
    d.apply("QUANTIZE", x, coding=(1, 5))
    check_exact(d, [-128, -128, 5, 5, 127, 127])


def test_int8_is_joined_across_scales_as_uint8_is():
    """Both references refuse this."""
    twin, judge = drawn("CONCATENATION-join-uint8", 2)
    expected, d = twin.judged(judge)[2][0], Draw(I8, 0)
    *codings, coding = (
        (tensor.quantization.scale[0], tensor.quantization.zeroPoint[0] - 128)
        for tensor in twin.graph.tensors
    )
    assert set(codings) != {coding}
    arrays = [(array ^ 128).view(I8) for array in twin.arrays.values()]
    parts = [d.data(array=x, coding=own) for x, own in zip(arrays, codings, strict=True)]
    d.apply("CONCATENATION", *parts, coding=coding, Concatenation={"axis": 1})
    assert_identical(evaluated(d.bytes(), d.arrays).values(), [(expected ^ 128).view(I8)])


def test_a_batch_may_be_a_range():
    d, _ = drawn("CONV_2D-convolution-int8", 1)
    (y,) = d.graph.outputs
    coding = d.scale(y), d.graph.tensors[y].quantization.zeroPoint[0]
    mean = d.apply("MEAN", y, ints(1, 2), coding=coding, Reducer={})
    d.apply("SOFTMAX", mean, coding=(1 / 256, -128), Softmax={"beta": 1})
    shape = d.graph.tensors[0].shape[1:]
    d.graph.tensors[0].shapeSignature = [-1, *shape]
    model = ek.compile(d.bytes(), shapes={"t0": (range(1, 9), *shape)}, threads=1)
    for batch in 1, 5:
        inputs = {"t0": d.integers(batch, *shape)}
        assert_identical(model.run(inputs).values(), litert_reference(d.bytes(), inputs))


def test_the_root_of_a_negative_number_fails_the_run():
    d = Draw(I8, 0)
    d.apply("RSQRT", d.data(array=np.int8([9, 2]), coding=(0.5, 3)), coding=(0.01, 0))
    with pytest.raises(ek.Error, match=r"'t1'.*negative"):
        compiled(d)


def _set(tensor, **fields):
    return lambda d: vars(d.graph.tensors[tensor].quantization).update(fields)


def _with_peepholes(d):
    d.graph.operators[0].inputs[10] = 1


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("CONV_2D-convolution-int8", _set(1, zeroPoint=[3]), "zero point must be 0"),
        ("CONV_2D-convolution-int8", _set(0, zeroPoint=[128]), "zero point of 't0' is out of"),
        ("CONV_2D-convolution-int8", _set(0, scale=[-1.0]), "negative or not finite"),
        ("CONV_2D-convolution-int8", _set(-1, scale=[1e-30]), "ratio of its scales"),
        ("CONV_2D-convolution-int8", _set(-1, scale=[]), "has no scale"),
        ("ADD-arithmetic-int16", _set(1, zeroPoint=[1]), "int16 must have a zero point of 0"),
        ("ADD-arithmetic-int8", _set(0, scale=[1, 2]), "'t0' must have a single scale"),
        ("SOFTMAX-softmax-int8", _set(-1, scale=[0.5]), "must have the scale 1/256"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM-lstm-int8", _with_peepholes, "LSTM with peepholes"),
    ],
)
def test_what_has_no_exact_meaning_is_refused(name, change, message):
    draw, _ = drawn(name, 0)
    change(draw)
    with pytest.raises(ek.Error, match=message):
        evaluated(draw.bytes(), draw.arrays)


@pytest.mark.seeds(2)
def test_a_damaged_file_gives_a_valid_graph_or_a_refusal(seed):
    generator = random.Random(seed)
    for name in CASES:
        sound = drawn(name, seed)[0].bytes()
        for _ in range(3):
            with suppress(ek.Error):
                model = tflite.load(damaged(sound, generator))
                ir.verify(model.to_graph({x.name: x.default for x in model.inputs}))
