"""Each op's form at the edges of its types, and the idioms that other runtimes look for."""

from fractions import Fraction

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import edgekiln as ek
from edgekiln import ir, ops
from edgekiln.dtypes import DType
from edgekiln.frontends import resizing, windows
from edgekiln.frontends.tensor import Tensor
from edgekiln.symbolic import minimum, symbol
from edgekiln.writer import model as writing
from edgekiln.writer import save_onnx, to_onnx
from tests.writer.round_trip import (
    check,
    check_sketch,
    in_onnxruntime,
    kinds,
    session,
    simplified,
    written,
)

INTEGERS = [dtype for dtype in DType if dtype.is_integer]


def edges(dtype):
    least, most = dtype.limits
    wanted = [least, least + 1, -65, -7, -2, -1, 0, 1, 2, 7, 8, 31, 32, 63, 64, most // 2 + 1, most]
    return np.array([n for n in wanted if n >= least], dtype.numpy)


def tensor(sketch, *shape):
    return Tensor(sketch, sketch.data(*shape), DType.f32)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_functions_are_exact_at_the_edges(sketch, dtype):
    x, y = sketch.given(edges(dtype)[:, None]), sketch.given(edges(dtype)[None])
    for name, function in ops.FUNCTIONS.items():
        is_for_others = name == "pow" or (name == "mul_high" and dtype != DType.i32)
        if dtype.numpy.kind in function.kinds and not is_for_others:
            sketch.keep(sketch.map(name, x, *[y] * (function.arity - 1)))
            sketch.keep(sketch.map(name, x, *[3] * (function.arity - 1)))
    sketch.keep(sketch.apply(ops.Select(), sketch.map("less", x, y), x, y))
    sketch.keep(*(sketch.apply(ops.Reduce(kind, (0,)), x) for kind in ("max", "min")))
    sketch.keep(*(sketch.apply(ops.Sort(5, way), y) for way in (False, True)))
    check_sketch(sketch)


@pytest.mark.parametrize("source", [DType.f16, DType.f32, DType.f64], ids=str)
def test_floats_saturate_into_integers(sketch, source):
    powers = [
        sign * 2.0**n + d for sign in (1, -1) for n in (7, 8, 15, 31, 63, 64) for d in (-1, 0)
    ]
    with np.errstate(over="ignore"):
        x = sketch.given(np.array([np.nan, np.inf, -np.inf, -0.9, 1.9, *powers], source.numpy))
    sketch.keep(*(sketch.apply(ops.Cast(dtype), x) for dtype in INTEGERS))
    check_sketch(sketch)


def test_log1p_is_accurate_near_zero(sketch):
    x = sketch.given(np.float32([-1, -0.5, -1e-5, 0, 1e-20, 3e-7, 1e-3, 5, 1e30, np.inf, np.nan]))
    sketch.keep(sketch.map("log1p", x))
    check_sketch(sketch, rtol=1e-6)


@pytest.mark.parametrize("rounding", ["even", "twice", "once", "short"])
def test_requantising_is_exact(sketch, rounding):
    is_float = rounding == "even"
    scales = 2.0 ** np.linspace(-33, 29, 125)[None] * (1 + 0.01 * (np.arange(125) % 2))
    scale = sketch.constant(scales.astype(np.float32 if is_float else np.float64))
    small = sketch.constant(scale.constant[:, :60])
    for dtype in DType.i32, DType.f32 if is_float else DType.i64:
        wide = DType.i32 if dtype.is_float else dtype
        spread = sketch.numbers(300, wide) >> np.arange(300, dtype=wide.numpy) % (8 * wide.size)
        x = sketch.given(np.concatenate([edges(wide), spread]).astype(dtype.numpy)[:, None])
        for result in DType.i8, DType.i16 if is_float else DType.i32:
            op = ops.Requantize(rounding, result, -3, result.limits[0] + 1, result.limits[1])
            sketch.keep(sketch.apply(op, x, scale), sketch.apply(op, x, small))
    check_sketch(sketch)


@pytest.mark.parametrize("dtype", [DType.i8, DType.u8, DType.i16], ids=str)
@pytest.mark.parametrize("reach", [127, 255])
def test_integer_products_are_exact_at_extreme_values(sketch, dtype, reach):
    def extremes(least, most, *shape):
        return np.where(sketch.numbers(shape, DType.bool), least, most)

    x = sketch.given(extremes(*dtype.limits, 1, 8, 5, 6).astype(dtype.numpy))
    centred = sketch.apply(ops.Recode(DType.i16, -7 * (dtype.size == 1)), x)
    filters, matrix = (
        sketch.constant(extremes(-reach, reach, *shape).astype(np.int16))
        for shape in [(6, 4, 3, 3), (1, 1, 6, 3)]
    )
    conv = ops.Conv(size=(3, 3), groups=2, before=(1, 2), after=(1, 0), strides=(1, 2))
    sketch.keep(sketch.apply(conv, centred, filters), sketch.apply(ops.MatMul(), centred, matrix))
    for kind in "max", "sum":
        sketch.keep(sketch.apply(ops.Pool(kind=kind, size=(2, 3), before=(1, 1)), centred))
    check_sketch(sketch)


def quantised(sketch, x, scale=0.05, zero=np.uint8(120)):  # noqa: B008
    scale, zero = (
        sketch.constant(np.full([1] * x.type.rank, n)) for n in (np.float32(scale), zero)
    )
    return sketch.apply(ops.Dequantize(), sketch.apply(ops.Quantize(), x, scale, zero), scale, zero)


def stored(sketch, shape, axis, scales, dtype=np.int8):
    codes = (sketch.numbers(shape, DType.i8) // 2).astype(dtype)
    scale = np.float32(scales).reshape(ops.with_axis((1,) * len(shape), axis, -1))
    zero = np.zeros((1,) * len(shape), dtype)
    return sketch.apply(ops.Dequantize(), *map(sketch.constant, (codes, scale, zero)))


def test_onnxruntime_fuses_a_quantised_network_into_integer_kernels(sketch, tmp_path):
    scales = np.float32([0.001, 0.002, 0.004, 0.008])
    x = quantised(sketch, sketch.data(1, 3, 8, 8))
    y = sketch.apply(ops.Conv(size=(3, 3)), x, stored(sketch, (4, 3, 3, 3), 0, scales))
    y = sketch.map("add", y, stored(sketch, (1, 4, 1, 1), 1, scales * 0.05, np.int32))
    y = quantised(sketch, sketch.map("max", y, 0), zero=np.uint8(0))
    y = quantised(sketch, sketch.map("mul", sketch.apply(ops.Reduce("sum", (2, 3)), y), 1 / 36))
    y = quantised(sketch, sketch.apply(ops.Reshape((1, 4)), y))
    y = sketch.apply(ops.MatMul(), y, stored(sketch, (4, 4), 1, scales))
    y = sketch.map("add", y, stored(sketch, (1, 4), 1, scales * 0.05, np.int32))
    sketch.keep(quantised(sketch, y))
    model = check_sketch(sketch)
    assert model.opset_import[0].version == 13

    session(model, optimised=True, optimized_model_filepath=str(tmp_path / "fused.onnx"))
    fused = kinds(onnx.load(tmp_path / "fused.onnx"))
    assert {"QLinearConv", "QLinearGlobalAveragePool", "QGemm"} <= set(fused)
    assert fused.count("DequantizeLinear") == 1


def test_scales_that_no_operator_takes_become_arithmetic(sketch):
    x, scale = sketch.data(3, 4), sketch.constant(abs(sketch.numbers((3, 4))) / 50)
    zero = sketch.constant(np.int8([[3]]))
    sketch.keep(
        sketch.apply(ops.Dequantize(), sketch.apply(ops.Quantize(), x, scale, zero), scale, zero)
    )
    assert "QuantizeLinear" not in kinds(check_sketch(sketch))


def test_16_bit_codes_raise_the_opset(sketch):
    y = quantised(sketch, sketch.data(2, 3), 1e-3, np.int16(5))
    sketch.keep(sketch.apply(ops.Reduce("max", (1,)), y))
    assert check_sketch(sketch).opset_import[0].version == 21


def resized(x, start, step, filter=resizing.LINEAR):
    return resizing.interpolate(x, {3: resizing.Grid(12, Fraction(start), Fraction(step))}, filter)


PADDED = [ops.Window(3, 2, 1, 1, 1)] * 2
IDIOMS = {
    "Relu": lambda x: x.map("max", 0),
    "Max": lambda x: x.map("max", 0.5),
    "Clip": lambda x: x.clip(0, 0.6),
    "HardSigmoid": lambda x: (x * 0.2 + 0.5).clip(0, 1),
    "LeakyRelu": lambda x: x.map("max", x * 0.1),
    "GlobalAveragePool": lambda x: x.mean([2, 3]),
    "ReduceMean": lambda x: x.mean([1]),
    "ReduceSum Mul": lambda x: x.reduce("sum", [1]) * 0.3333,
    "AveragePool": lambda x: windows.average(x, PADDED, [(0, 0)] * 2),
    " AveragePool": lambda x: windows.average(x, PADDED, [(1, 1)] * 2),
    "Resize": lambda x: resized(x, "-1/4", "1/2"),
    " Resize": lambda x: resized(x, 0, "5/11"),
    "  Resize": lambda x: resized(x, 0, "1/2", resizing.cubic(-0.75)),
    "Gather Mul ReduceSum": lambda x: resized(x, "1/8", "1/2"),
}


@pytest.mark.parametrize("expected", IDIOMS)
def test_an_idiom_is_restored_and_a_near_miss_is_not(sketch, expected):
    sketch.keep(IDIOMS[expected](tensor(sketch, 2, 3, 5, 6)).value)
    for graph in sketch.graph(), simplified(sketch.graph()):
        assert kinds(check(graph, sketch.arrays())) == expected.split()


def test_dimensions_stay_open_under_their_names(sketch):
    n, h = symbol("n", 1, 4), 2 * symbol("h", 1, 9) + 1
    x = tensor(sketch, n, 3, h, 4)
    sketch.keep(x.mean([2, 3]).reshape(n, 3).value)
    sizes = [n * h, (h - 10) // 4, minimum(n, h // 3), h // n]
    sketch.keep(sketch.constant(np.array(sizes, object)))
    model = written(sketch.graph(), dim_names={n: "batch"})
    assert kinds(model).count("GlobalAveragePool") == 1
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    for values in {"n": 1, "h": 1}, {"n": 4, "h": 9}, {"n": 3, "h": 2}:
        (array,) = sketch.arrays(values)
        outputs = in_onnxruntime(model, {"x0": array}).values()
        for actual, wanted in zip(
            outputs, ir.evaluate(sketch.graph(), [array]).values(), strict=True
        ):
            np.testing.assert_allclose(actual, wanted, atol=1e-6)


def test_a_failed_check_fails_the_written_model(sketch):
    x = tensor(sketch, 3)
    sketch.keep(x.checked(x > 0, "it is negative").value)
    model = check(sketch.graph(), [np.float32([1, 2, 3])])
    inputs = {"x0": np.float32([1, -2, 3])}
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        in_onnxruntime(model, inputs)
    with pytest.raises(ek.InputError, match="out of range"):
        ek.compile(model, threads=1).run(inputs)


@pytest.mark.parametrize(("extent", "is_plain"), [(5, True), (4, False)])
def test_indices_that_are_checked_as_onnx_does_go_straight_to_gather(sketch, extent, is_plain):
    indices = Tensor(sketch, sketch.given(np.int64([-4, 0, 3, -1])), DType.i64)
    sketch.keep(tensor(sketch, 5, 2).gather(0, indices.as_positions(extent)).value)
    assert (kinds(check_sketch(sketch)) == ["Gather"]) == is_plain


def test_source_names_are_kept_and_never_clash(sketch):
    sketch.origins = ("stem",)
    y = sketch.map("add", sketch.conv(sketch.data(1, 2, 3, 3), 2), sketch.weights(1, 2, 1, 1))
    y.name = "features"
    z = sketch.map("tanh", y)
    z.name = "out"  # An output that is another tensor has this name too.
    graph = sketch.finish({"out": sketch.map("neg", z), "x0": sketch.inputs[0]})
    conv, *_ = check(graph, sketch.arrays()).graph.node
    assert (conv.name, conv.op_type, conv.output) == ("stem", "Conv", ["features"])
    with pytest.raises(ek.ModelError, match="both be named 'x0'"):
        to_onnx(sketch.finish({"x0": z}))


def test_weights_beyond_the_limit_go_beside_the_model(sketch, tmp_path, monkeypatch):
    sketch.keep(sketch.conv(sketch.conv(sketch.data(1, 30, 2, 2), 31), 32))
    path, inputs = tmp_path / "big.onnx", {"x0": sketch.arrays()[0]}
    assert save_onnx(sketch.graph(), path) == [path]
    (expected,) = in_onnxruntime(path, inputs).values()

    monkeypatch.setattr(writing, "MOST_INLINE_BYTES", 5000)
    with pytest.raises(ek.ModelError, match="2 GiB"):
        to_onnx(sketch.graph())
    assert set(save_onnx(sketch.graph(), path)) == set(tmp_path.iterdir())
    assert path.stat().st_size < 1000
    onnx.checker.check_model(path)
    for outputs in in_onnxruntime(path, inputs), ek.compile(path, threads=1).run(inputs):
        np.testing.assert_allclose(*outputs.values(), expected, atol=1e-5)
