"""Single quantised layers as compiled code, against onnxruntime and against docs/int8.md."""

import numpy as np
import pytest
from onnx import helper

import edgekiln as ek
from edgekiln import ops
from edgekiln.passes import in_integers
from tests.frontends.onnx_compiled import fed, run_compiled
from tests.frontends.onnx_models import (
    assert_same,
    check,
    floats,
    import_graph,
    ints,
    model,
    node,
    run_onnxruntime,
    single,
)

f32 = np.float32


class Stored:
    """Seeded integers, a third of them at the ends of their type, with a scale and a zero point."""

    def __init__(self, rng, shape, dtype=None, scale=0.05, channels=()):
        dtype = dtype or rng.choice([np.uint8, np.int8])
        self.limits = least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        span = (most - least) // 4
        self.data = rng.integers(least - span, most + span, shape).clip(least, most).astype(dtype)
        self.scale = (rng.uniform(0.5, 2, channels) * scale * 255 / (most - least)).astype(f32)
        self.zero = rng.integers(least + span, most - span, channels).astype(dtype)

    @property
    def centred(self):
        return self.data.astype(np.int64) - self.zero

    def rounded(self, steps):
        assert steps.dtype == f32
        return (np.rint(steps) + self.zero).clip(*self.limits).astype(self.zero.dtype)


def layer(op_type, live, result, fixed=(), constants=(), **attributes):
    """A model of one op between QDQ nodes, and its feeds. `fixed` pairs weights with an axis."""
    nodes, feeds, known = [], {}, {"ys": result.scale, "yz": result.zero}
    for i, (x, axis) in enumerate([*((x, None) for x in live), *fixed]):
        (feeds if i < len(live) else known)[f"q{i}"] = x.data
        known |= {f"s{i}": x.scale, f"z{i}": x.zero}
        nodes.append(node("DequantizeLinear", f"q{i} s{i} z{i}", f"x{i}", axis=axis))
    names = [f"x{i}" for i in range(len(nodes))]
    names += ["_" if value is None else f"c{i}" for i, value in enumerate(constants)]
    known |= {f"c{i}": value for i, value in enumerate(constants) if value is not None}
    nodes.append(node(op_type, " ".join(names), "real", **attributes))
    nodes.append(node("QuantizeLinear", "real ys yz", "y"))
    return model(nodes, feeds, known, opset=21), feeds


def within_a_step(proto, feeds, **options):
    """Our result, which seldom differs from onnxruntime's and is not all clamped."""
    (actual,) = ek.compile(proto, threads=1, **options).run(feeds).values()
    (expected,) = run_onnxruntime(proto, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert abs(actual.astype(int) - expected).max() <= 1 and len(np.unique(expected)) > 4
    return actual


def in_integers_only(proto, feeds):
    nodes = in_integers(import_graph(proto)).nodes
    kinds = ops.Conv | ops.MatMul | ops.Pool | ops.Reduce
    assert not any(isinstance(n.op, kinds) and n.result.dtype.is_float for n in nodes)
    return within_a_step(proto, feeds)


def correlated(x, weights, stride):
    """Of a 3 by 3 window, padded by 1."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", patches[:, :, ::stride, ::stride], weights)


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.mark.seeds(2)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_convolution(rng, dtype):
    x, y = Stored(rng, (1, 5, 7, 6), dtype), Stored(rng, (), dtype, 0.5)
    w, stride = Stored(rng, (6, 5, 3, 3), scale=0.01, channels=6), int(rng.integers(1, 3))
    w.data[0], w.data[1] = w.limits
    bias = Stored(rng, 6, np.int16)
    bias.data, bias.scale = bias.data.astype(np.int32), x.scale * w.scale
    bias.zero = np.zeros(6, np.int32)
    window = {"pads": [1] * 4, "strides": [stride] * 2}

    weights = w.data.astype(np.int64) - w.zero[:, None, None, None]
    sums = correlated(x.centred, weights, stride) + bias.data[:, None, None]
    expected = y.rounded(sums.astype(f32) * (x.scale * w.scale / y.scale)[:, None, None])
    assert_same(
        [in_integers_only(*layer("Conv", [x], y, [(w, 0), (bias, 0)], **window))], [expected]
    )
    if x.data.itemsize == 1:
        operands = x.scale, x.zero, w.data, w.scale, w.zero, y.scale, y.zero, bias.data
        proto = single("QLinearConv", x.data, *operands, **window)
        assert_same(run_compiled(proto, {"x": x.data}), [expected])
        assert_same(run_compiled(*fed("QLinearConv", x.data, *operands, **window)), [expected])


@pytest.mark.parametrize(
    ("op_type", "data", "weights", "axis", "outputs", "attributes"),
    [
        ("Conv", (1, 8, 9, 9), (8, 1, 3, 3), 0, 8, {"group": 8, "pads": [1, 0, 1, 2]}),
        ("Conv", (2, 4, 11), (6, 2, 3), 0, 6, {"group": 2, "dilations": [2]}),
        ("Conv", (1, 3, 4, 4, 4), (3, 3, 2, 2, 2), 0, 3, {"pads": [1] * 6}),
        ("ConvTranspose", (1, 4, 5, 5), (4, 4, 2, 2), 1, 4, {"strides": [2, 2]}),
        ("ConvTranspose", (1, 4, 5, 5), (4, 3, 3, 3), 1, 6, {"strides": [2, 2], "group": 2}),
        ("Gemm", (5, 9), (9, 9), 0, 9, {"transB": 1, "alpha": 0.7, "beta": 2.0}),
        ("Gemm", (9, 5), (9, 9), 1, 9, {"transA": 1}),
        ("MatMul", (2, 5, 9), (9, 9), 1, 0, {}),
    ],
)
def test_layers_with_a_scale_for_each_channel(
    rng, op_type, data, weights, axis, outputs, attributes
):
    w = Stored(rng, weights, scale=0.01, channels=weights[axis])
    bias = [rng.standard_normal(outputs).astype(f32)] if outputs else []
    x, y = Stored(rng, data), Stored(rng, (), scale=0.2)
    in_integers_only(*layer(op_type, [x], y, [(w, axis)], bias, **attributes))


def test_weights_near_zero_cannot_overflow_the_bias(rng):
    x, w = Stored(rng, (4, 9)), Stored(rng, (9, 12), scale=1e-12)
    bias, y = rng.standard_normal(12).astype(f32), Stored(rng, ())
    in_integers_only(*layer("Gemm", [x], y, [(w, None)], [bias]))


@pytest.mark.seeds(2)
@pytest.mark.parametrize(
    ("op_type", "formula"),
    [
        ("Add", lambda a, b, sa, sb, sy: f32(a) * (sa / sy) + f32(b) * (sb / sy)),
        ("Sub", lambda a, b, sa, sb, sy: f32(a) * (sa / sy) - f32(b) * (sb / sy)),
        ("Mul", lambda a, b, sa, sb, sy: f32(a * b) * (sa * sb / sy)),
        ("MatMul", lambda a, b, sa, sb, sy: f32(a @ b) * (sa * sb / sy)),
    ],
)
def test_two_live_operands(rng, op_type, formula):
    a, b = Stored(rng, (3, 40, 40)), Stored(rng, (1, 40, 40))
    y = Stored(rng, (), scale=2 if op_type == "MatMul" else 0.1)
    expected = y.rounded(formula(a.centred, b.centred, a.scale, b.scale, y.scale))
    assert_same([in_integers_only(*layer(op_type, [a, b], y))], [expected])


def test_a_mean_is_an_exact_sum(rng):
    x, y = Stored(rng, (2, 40, 7, 7)), Stored(rng, (), scale=0.02)
    steps = f32(x.centred.sum((2, 3), keepdims=True)) * (x.scale / f32(49) / y.scale)
    assert_same([in_integers_only(*layer("GlobalAveragePool", [x], y))], [y.rounded(steps)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize(
    ("op_type", "constants", "attributes"),
    [
        ("AveragePool", [], {"kernel_shape": [3, 3], "pads": [1] * 4}),
        ("MaxPool", [], {"kernel_shape": [3, 2], "pads": [1] * 4}),
        ("Pad", [ints(0, 1, 0, 2, 0, 0, 1, 0), f32(0.77)], {}),
        ("Clip", [f32(-1), f32(2.5)], {}),
        ("HardSwish", [], {}),
        ("Softmax", [], {"axis": 1}),
        ("Resize", [None, floats(1, 1, 2, 2)], {"mode": "linear"}),
        ("Resize", [None, None, ints(1, 5, 13, 10)], {"mode": "linear"}),
        ("Resize", [None, floats(1, 1, 2, 2)], {"mode": "cubic"}),
    ],
)
def test_one_operand(rng, op_type, constants, attributes, dtype):
    x, y = Stored(rng, (1, 5, 6, 7), dtype), Stored(rng, (), dtype, 0.03)
    in_integers_only(*layer(op_type, [x], y, (), constants, **attributes))


@pytest.mark.parametrize("terms", [300, 40_000])
@pytest.mark.parametrize("is_live", [False, True])
def test_the_largest_products_are_summed_exactly(terms, is_live):
    """The longer sums pass 2**31 before the zero point is taken from them."""
    x = np.array([[255] * terms, [0] * terms], np.uint8)
    operands = np.array([[127, -128]] * terms, np.int8), np.uint8(128), np.int8(-128)
    proto, feeds = fed("MatMulInteger", x, *operands)
    if not is_live:
        proto, feeds = single("MatMulInteger", x, *operands), {"x": x}
    expected = np.array([[127, 0], [-128, 0]]) * 255 * terms
    assert_same(run_compiled(proto, feeds), [expected.astype(np.int32)])


def test_a_live_zero_point_cannot_make_the_sums_wrap():
    """They fit 32 bits until the zero point is taken from them."""
    x, one, none = np.full((1, 70_000), -128, np.int8), f32(1), np.int8(0)
    feeds = {"x": x, "zero": np.array(127, np.int8)}
    constants = {"w": x.T, "one": one, "none": none, "step": f32(2**26)}
    nodes = [node("QLinearMatMul", "x one zero w one none step none", "y")]
    expected = np.int8([[round(255 * 128 * x.size / 2**26)]])
    assert_same(run_compiled(model(nodes, feeds, constants), feeds), [expected])


def test_a_dynamic_product_multiplies_the_bytes_as_they_are(rng):
    nodes = [node("DynamicQuantizeLinear", "x", "q s z")]
    nodes.append(node("MatMulInteger", "q w z", "y"))
    x = rng.standard_normal((3, 20)).astype(f32)
    graph = check(model(nodes, {"x": x}, {"w": Stored(rng, (20, 6), np.uint8).data}), x=x)
    (product,) = (n for n in graph.nodes if isinstance(n.op, ops.MatMul))
    assert isinstance(product.inputs[0].op, ops.Recode) and product.inputs[1].constant is not None


def test_a_dequantised_constant_may_decide_a_shape():
    nodes = [node("DequantizeLinear", "q half", "scales"), node("Resize", "x _ scales", "y")]
    constants = {"q": np.array([2, 2, 4, 6], np.uint8), "half": f32(0.5)}
    check(model(nodes, {"x": (1, 1, 2, 2)}, constants), x=floats(1, 2, 3, 4).reshape(1, 1, 2, 2))


def test_bytes_are_interpolated_to_the_nearest():
    x = np.array([[[[-128, -125, 127]]]], np.int8)
    proto = single("Resize", x, None, floats(1, 1, 1, 2), mode="linear")
    assert run_compiled(proto, {"x": x})[0].ravel().tolist() == [-128, -127, -126, -62, 64, 127]


def microsoft(op_type, x, *constants, **attributes):
    proto = single(op_type, x, *constants, domain="com.microsoft")
    proto.graph.node[0].attribute.extend(
        map(helper.make_attribute, attributes, attributes.values())
    )
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto, {"x": x}


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.2}),
        ("QLinearSoftmax", {"axis": 2, "opset": 13}),
        ("QLinearSoftmax", {"axis": 2, "opset": 11}),
        ("QLinearAveragePool", {"kernel_shape": [2, 3], "channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
    ],
)
def test_onnxruntimes_unary_ops(rng, op_type, attributes):
    x = Stored(rng, (2, 4, 5, 6), np.uint8, 0.02)
    result = (f32(1 / 256), np.uint8(0)) if op_type == "QLinearSoftmax" else (x.scale, x.zero)
    within_a_step(*microsoft(op_type, x.data, x.scale, x.zero, *result, **attributes))


def test_onnxruntimes_ops_of_several_tensors(rng):
    a, b, y = (Stored(rng, (6, 6), np.uint8) for _ in range(3))
    both, result = (a.scale, a.zero, b.data, b.scale, b.zero), (y.scale, y.zero)
    within_a_step(*microsoft("QLinearAdd", a.data, *both, *result))
    within_a_step(*microsoft("QLinearMul", a.data, *both, f32(1), y.zero))
    within_a_step(*microsoft("QLinearWhere", y.data > 128, a.data, *both, *result))
    operands = *result, a.data, *both
    within_a_step(*fed("QLinearConcat", *operands, domain="com.microsoft", axis=1))
    bias = np.arange(6, dtype=np.int32) * 999
    options = {"transB": 1, "alpha": 0.1}
    within_a_step(*microsoft("QGemm", a.data, *both, bias, *result, **options))
    proto, feeds = microsoft("QGemm", a.data, *both, bias, **options)
    assert_same(run_compiled(proto, feeds), run_onnxruntime(proto, feeds))


def test_onnxruntimes_dynamic_ops(rng):
    x, w = Stored(rng, (2, 5, 8), np.uint8), Stored(rng, (8, 24), np.uint8, 0.001, channels=24)
    bias, real = (rng.standard_normal(shape).astype(f32) for shape in (24, (2, 5, 8)))
    mask = np.array([5, 3], np.int32)
    for proto, feeds in [
        microsoft("DynamicQuantizeMatMul", real, w.data, w.scale, w.zero, bias),
        microsoft("MatMulIntegerToFloat", x.data, w.data, x.scale, w.scale, x.zero, w.zero, bias),
        microsoft(
            "QAttention", x.data, w.data, bias, x.scale, w.scale, mask, x.zero, w.zero, num_heads=2
        ),
    ]:
        assert_same(run_compiled(proto, feeds), run_onnxruntime(proto, feeds))


def test_faulty_operands_are_named(rng):
    x, one = Stored(rng, (2, 2), np.uint8).data, f32(1)
    with pytest.raises(ek.ModelError, match="zero point differs in type"):
        import_graph(single("MatMulInteger", x, x, np.int8(0)))
    with pytest.raises(ek.ModelError, match="takes arrays of bytes"):
        import_graph(single("MatMulInteger", x.astype(f32), x))
    with pytest.raises(ek.ModelError, match="cannot have 4 inputs"):
        import_graph(microsoft("QLinearConcat", np.array(one), np.uint8(0), x, one, axis=0)[0])


def twice(v, scale):
    """For scales below 1, in Python's integers."""
    fraction, exponent = np.frexp(float(scale))
    high = (v.astype(object) * int(fraction * 2**31 + 0.5) + 2**30) // 2**31
    unit = 2 ** -int(exponent)
    return (np.sign(high) * ((abs(high) + unit // 2) // unit)).astype(np.int64)


def test_tflite_rounding_is_fixed_point_and_is_cached_apart(rng):
    a, b, y = (Stored(rng, (64, 64), np.int8) for _ in range(3))
    a.scale, b.scale, y.scale = f32(0.25), f32(0.125), f32(0.5)  # These make many ties.
    sides = twice(a.centred << 20, 0.5) + twice(b.centred << 20, 0.25)
    for op_type, steps in [
        ("Add", twice(sides, 2.0**-20)),
        ("Mul", twice(a.centred * b.centred, 1 / 16)),
    ]:
        proto, feeds = layer(op_type, [a, b], y)
        usual, fixed = within_a_step(proto, feeds), within_a_step(proto, feeds, rounding="tflite")
        assert_same([fixed], [y.rounded(f32(steps))])
        assert (usual != fixed).any()
    with pytest.raises(ek.InputError, match="no rounding 'up'"):
        ek.compile(proto, rounding="up")
