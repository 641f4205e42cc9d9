"""For each quantised operator, how to draw a model of it and which reference decides."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.frontends.tflite_models import ints, scaled
from tests.frontends.tflite_quantized import I8, I16, U8, Draw, litert_reference, micro

CASES = {}
"""By a name that ends in the element type: how to build a model, that type, and the judge."""


def case(*kinds, by_micro=(I8, I16), by_litert=(U8,)):
    def register(build):
        for kind in kinds:
            for judge, dtypes in (micro, by_micro), (litert_reference, by_litert):
                for dtype in dtypes:
                    CASES[f"{kind}-{build.__name__}-{dtype}"] = build, kind, dtype, judge
        return build

    return register


@case("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(d, kind, int4=False):
    inputs, size = d.pick(1, 3, 8, 70), (d.pick(1, 3), d.pick(1, 2, 3))
    x, multiplier = d.data(d.pick(1, 2), 7 * d.size, 9, inputs), d.pick(1, 1, 2)
    settings = {**d.window(), **d.fused(), "dilationHFactor": d.pick(1, 1, 2)}
    if kind == "CONV_2D":
        outputs, options = d.pick(5, 16), {"Conv2D": settings}
        weights = d.weights(outputs, *size, inputs, axis=0, int4=int4)
    else:
        outputs, inputs = inputs * multiplier, 1
        options = {"DepthwiseConv2D": {**settings, "depthMultiplier": multiplier}}
        weights = d.weights(1, *size, outputs, axis=3, int4=int4)
    wide = "qqi" if kind == "CONV_2D" else "q"  # tflite-micro misreads other int32 biases of int16.
    bias, coding = d.layer(x, weights, outputs, inputs * math.prod(size), int4, wide)
    if bias is None and d.dtype == U8:  # LiteRT insists.
        bias = d.bias(x, weights, outputs, "i")
    d.apply(kind, x, weights, *[bias] * (bias is not None), coding=coding, **options)


@case("TRANSPOSE_CONV")
def transposed(d, kind):
    size, settings, height = d.pick(2, 3, 4), d.window(), 4 * d.size
    x, weights = d.data(1, height, 5, 6), d.weights(7, size, size, 6, axis=0)
    sides = (
        side * stride + settings["padding"] * max(size - stride, 0)
        for side, stride in ((height, settings["strideH"]), (5, settings["strideW"]))
    )
    bias, coding = d.layer(x, weights, 7, 6 * size, wide="q")
    operands = ints(1, *sides, 7), weights, x, *[bias] * (bias is not None)
    d.apply(kind, *operands, coding=coding, TransposeConv=settings | d.fused())


@case("FULLY_CONNECTED")
def dense(d, kind, int4=False):
    inputs = d.pick(2, 34, 900)
    x, weights = (
        d.data(2, 3 * d.size, inputs),
        d.weights(20, inputs, axis=None if int4 else 0, int4=int4),
    )
    if len((quantization := d.graph.tensors[weights].quantization).scale) == 1 and not int4:
        quantization.zeroPoint = d.pick(quantization.zeroPoint, [100])
    bias, coding = d.layer(x, weights, 20, inputs, int4)
    settings = {"keepNumDims": d.pick(False, True), **d.fused()}
    d.apply(kind, x, weights, bias, coding=coding, FullyConnected=settings)


@case("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", by_micro=[I8], by_litert=[])
def int4_weights(d, kind):
    (dense if kind == "FULLY_CONNECTED" else convolution)(d, kind, int4=True)


@case("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
def huge_biases(d, kind):
    """Each lies so near a tie that the last bits of the multiplier decide."""
    d.style, channels, is_depthwise = "any", 64, kind == "DEPTHWISE_CONV_2D"
    (scale, zero), inputs = d.coding(), channels if is_depthwise else 1
    x = d.data(array=np.full((1, 1, 1, inputs), zero, d.dtype), coding=(scale, zero))
    shape = (channels, 1) if kind == "FULLY_CONNECTED" else (channels // inputs, 1, 1, inputs)
    weights = d.weights(*shape, axis=3 * is_depthwise)
    units = scale * np.array(d.graph.tensors[weights].quantization.scale)
    step = d.scale_near(units.min() * 1.9 * 2**30 / d.steps)
    ties = d.random.integers(-d.steps // 2, d.steps // 2, channels) + 0.5
    stored = np.rint(ties * step / units) + d.random.integers(-8, 9, channels)
    dtype = "q" if is_depthwise and d.dtype == I16 else "i"
    bias = d.constant(stored.astype(dtype), quantization=scaled(list(units)))
    settings = {"strideH": 1, "strideW": 1}
    options = {
        "CONV_2D": {"Conv2D": settings},
        "DEPTHWISE_CONV_2D": {"DepthwiseConv2D": {**settings, "depthMultiplier": 1}},
    }.get(kind, {"FullyConnected": {}})
    d.apply(kind, x, weights, bias, coding=(step, d.least + d.steps // 2), **options)


@case("BATCH_MATMUL", by_litert=[])
def product(d, kind):
    terms, flips = d.pick(3, 40), {"adjX": d.pick(False, True), "adjY": d.pick(False, True)}
    x = d.data(2, *(5 * d.size, terms)[:: 1 - 2 * flips["adjX"]])
    y = d.data(d.pick(1, 2), *(terms, 9)[:: 1 - 2 * flips["adjY"]])
    d.apply(kind, x, y, coding=d.coding(d.span(x) * d.span(y) * terms / 4), BatchMatMul=flips)


def pair(d):
    shape = 2, 8 * d.size, 33
    return d.data(*shape), d.data(*d.pick(shape, shape, (33,), (2, 1, 1)))


@case("ADD", "SUB", "MUL")
def arithmetic(d, kind):
    x, y = pair(d)
    span = d.span(x) * d.span(y) if kind == "MUL" else d.span(x) + d.span(y)
    d.apply(kind, x, y, coding=d.coding(span), **{kind.title(): d.fused()})


@case("SQUARED_DIFFERENCE", by_litert=[])
def squares(d, kind):
    x, y = pair(d)
    d.apply(kind, x, y, coding=d.coding((d.span(x) + d.span(y)) ** 2 / 2))


@case(
    "EQUAL",
    "NOT_EQUAL",
    "LESS",
    "LESS_EQUAL",
    "GREATER",
    "GREATER_EQUAL",
    by_micro=[I8],
    by_litert=[U8, I16],
)
def comparison(d, kind):
    d.op(kind, *pair(d), gives="?")


@case("PRELU")
def slopes(d, kind):
    x, (scale, zero) = (
        d.data(1, 4 * d.size, 9, 8),
        Draw(U8 if d.dtype == U8 else I8, d.random).coding(2),
    )
    alpha = d.constant(
        d.integers(1, 1, 8, dtype=U8 if d.dtype == U8 else I8), quantization=scaled([scale], [zero])
    )
    d.apply(kind, x, alpha, coding=d.coding(d.span(x)))


@case("MAX_POOL_2D", "AVERAGE_POOL_2D")
def pool(d, kind):
    coding, (height, width) = d.coding(), d.pick((2, 2), (3, 3), (1, 4), (7, 8))
    settings = {"filterHeight": height, "filterWidth": width, **d.window(), **d.fused()}
    d.apply(kind, d.data(2, 7, 8, 11 * d.size, coding=coding), coding=coding, Pool2D=settings)


@case("MEAN", "SUM")
def reduction(d, kind):
    coding, axes = d.coding(), d.pick((1, 2), (1, 2), (2,), (0, 1), (-2, 0))
    x = d.data(2, d.pick(1, 4, 7), d.pick(2, 7), 40 * d.size, coding=coding)
    other = d.coding(d.span(x) * (8 if kind == "SUM" else d.pick(1, 1, 1 / 30)))
    d.apply(
        kind,
        x,
        ints(*axes),
        coding=d.pick(coding, other, other),
        Reducer={"keepDims": d.pick(False, True)},
    )


@case("RESIZE_BILINEAR", by_micro=[I8], by_litert=[U8, I16])
@case("RESIZE_NEAREST_NEIGHBOR")
def resize(d, kind):
    coding, mode = d.coding(), d.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    options = {"ResizeBilinear" if kind == "RESIZE_BILINEAR" else "ResizeNearestNeighbor": mode}
    x, size = (
        d.data(2, d.pick(1, 4, 7), 5, 3 * d.size, coding=coding),
        ints(d.pick(1, 8, 13), d.pick(3, 10, 17)),
    )
    d.apply(kind, x, size, coding=coding, **options)


def rows(d):
    """Some are flat and some have one peak."""
    array = d.integers(12 * d.size, d.pick(1, 2, 10, 300))
    array[::3] = array[::3] % 8
    return d.data(array=array, coding=d.coding(d.between(0.5, 200)))


@case("SOFTMAX")
def softmax(d, kind):
    coding = (2**-15, 0) if d.dtype == I16 else (1 / 256, d.least)
    d.apply(kind, rows(d), coding=coding, Softmax={"beta": d.pick(1.0, 1.0, 0.3, 2.5)})


@case("SOFTMAX", by_micro=[I8], by_litert=[])
def softmax_to_int16(d, kind):
    d.apply(kind, rows(d), coding=(2**-16, -32768), gives="h", Softmax={"beta": 1.0})


@case("LOG_SOFTMAX", by_micro=[I8])
def log_softmax(d, kind):
    d.apply(kind, rows(d), coding=(1 / 16, d.most))


@case("L2_NORMALIZATION", by_micro=[I8])
def norm(d, kind):
    d.apply(kind, rows(d), coding=(1 / 128, d.least + 128), L2Norm={})


def every_code(d, span=None):
    return d.data(array=np.arange(d.least, d.most + 1).astype(d.dtype), coding=d.coding(span))


@case("LOGISTIC", "TANH")
def sigmoid(d, kind):
    narrow = (1 / 128, d.least + 128) if kind == "TANH" else (1 / 256, d.least)
    d.apply(
        kind, every_code(d, d.between(0.1, 300)), coding=(2**-15, 0) if d.dtype == I16 else narrow
    )


@case("RELU", "RELU6", "LEAKY_RELU")
@case("RELU_N1_TO_1", "RELU_0_TO_1", by_micro=[], by_litert=[I8, U8])
@case("HARD_SWISH", by_micro=[I8])
@case("ABS", by_litert=[])
@case("ELU", by_micro=[I8], by_litert=[])
@case("EXP", by_micro=[], by_litert=[I8, I16])
@case("GELU", by_micro=[], by_litert=[I8, U8, I16])
def activation(d, kind):
    x, options = every_code(d), {}
    if kind == "LEAKY_RELU":
        options["LeakyRelu"] = {"alpha": d.pick(0.1, 0.25, 1.7, 0.3)}
    elif kind == "GELU":
        options["Gelu"] = {"approximate": d.pick(False, True)}
    same = d.scale(x), d.graph.tensors[x].quantization.zeroPoint[0]
    d.apply(kind, x, coding=d.pick(same, *[d.coding(d.span(x))] * 3), **options)


@case("RSQRT", by_litert=[])
def root(d, kind):
    scale, zero = d.coding()
    x = d.data(array=np.arange(zero, d.most + 1).astype(d.dtype), coding=(scale, zero))
    d.apply(kind, x, coding=d.coding(d.between(0.05, 2) / math.sqrt(scale)))


@case("QUANTIZE")
def from_floats(d, kind):
    scale, zero = d.coding()
    halves = np.float32(d.random.integers(-2 * d.steps, 2 * d.steps, 500 * d.size) / 2 * scale)
    near = [halves, np.nextafter(halves, -np.inf), np.nextafter(halves, np.inf), halves * 0.37]
    d.apply(kind, d.input(np.stack(near)), coding=(scale, zero))


@case("QUANTIZE", by_litert=[])
def requantize(d, kind):
    x, other = every_code(d), Draw(d.pick(I8, I16, U8 if d.dtype == I8 else I8), d.random)
    d.apply(kind, x, coding=other.coding(d.span(x)), gives=other.dtype.char)


@case("QUANTIZE", by_micro=[], by_litert=[U8])
def from_uint8(d, kind):
    x, other = every_code(d), Draw(d.pick(I8, U8), d.random)
    twin = d.scale(x), d.graph.tensors[x].quantization.zeroPoint[0] + other.least
    d.apply(kind, x, coding=d.pick(twin, other.coding(d.span(x))), gives=other.dtype.char)


@case("QUANTIZE", by_litert=[])
def through_int32(d, kind):
    x = every_code(d)
    wide = d.apply(kind, x, coding=None, gives="i", shape=[d.steps])
    d.graph.tensors[wide].quantization = scaled([d.scale(x) / d.between(0.5, 1000)])
    d.returning(d.apply(kind, wide, coding=d.coding(d.span(x))), wide)


@case("MEAN", by_micro=[I16], by_litert=[])
def long_mean(d, kind):
    """Its sum could overflow int32, but does not."""
    x = d.data(3, 40_000, array=d.integers(3, 40_000) // 2 + 9000)
    d.apply(kind, x, ints(1), coding=d.coding(d.span(x)), Reducer={})


@case("DEQUANTIZE")
def to_floats(d, kind):
    d.op(kind, every_code(d))


@case("CONCATENATION")
def join(d, kind):
    coding = d.coding()
    codings = [d.pick(coding, d.coding()) if d.dtype == U8 else coding for _ in range(3)]
    parts = [d.data(2, size, 90, coding=own) for size, own in enumerate(codings, 1)]
    d.apply(kind, *parts, coding=coding, Concatenation={"axis": 1})


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", by_litert=[])
def lstm(d, kind):
    time_major, batch, units = d.pick(False, True), d.pick(1, 3), 9 * d.size
    x = d.data(*(d.pick(1, 6), batch)[:: 2 * time_major - 1], 5, coding=d.coding(d.between(2, 16)))
    weights = [d.weights(units, size) for size in (5, units) for _ in range(4)]
    biases = [d.bias(x, gate, units, "q" if d.dtype == I16 else "i") for gate in weights[:4]]
    coding, cell_scale = d.coding(d.between(1, 3)), 2.0 ** d.pick(-9, -11, -12, -13, -15)
    states = [
        d.tensor(dtype, (batch, units), isVariable=True, quantization=scaled([scale], [zero]))
        for dtype, (scale, zero) in ((d.dtype, coding), (I16, (cell_scale, 0)))
    ]
    settings = {
        "fusedActivationFunction": 4,
        "timeMajor": time_major,
        "cellClip": d.pick(0.0, 0.7, 10.0),
    }
    operands = x, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4
    d.apply(kind, *operands, coding=coding, UnidirectionalSequenceLSTM=settings)


_MOVES = {
    "RESHAPE": ([ints(4, -1)], {}),
    "TRANSPOSE": ([ints(2, 0, 3, 1)], {}),
    "PAD": ([ints([0, 0], [1, 2], [3, 0], [0, 1])], {}),
    "MIRROR_PAD": ([ints([0, 0], [1, 2], [3, 0], [0, 1])], {"MirrorPad": {}}),
    "SLICE": ([ints(0, 1, 2, 0), ints(4, 2, -1, 3)], {}),
    "STRIDED_SLICE": (
        [ints(0, 3, 0, 1), ints(4, 0, 6, 4), ints(1, -1, 2, 1)],
        {"StridedSlice": {}},
    ),
    "GATHER": ([ints(3, 0, 0)], {"Gather": {"axis": 2}}),
    "TILE": ([ints(1, 2, 1, 3)], {}),
    "REVERSE_V2": ([ints(1)], {}),
    "SPACE_TO_DEPTH": ([], {"SpaceToDepth": {"blockSize": 2}}),
    "DEPTH_TO_SPACE": ([], {"DepthToSpace": {"blockSize": 2}}),
    "SPACE_TO_BATCH_ND": ([ints(2, 2), ints([1, 1], [0, 2])], {}),
    "BATCH_TO_SPACE_ND": ([ints(2, 2), ints([1, 0], [0, 2])], {}),
    "REDUCE_MAX": ([ints(1, 2)], {"Reducer": {}}),
    "REDUCE_MIN": ([ints(3)], {"Reducer": {}}),
}


@case(*_MOVES, by_micro=[], by_litert=[I8, U8])
@case("RESHAPE", "PAD", "GATHER", by_micro=[], by_litert=[I16])
def move(d, kind):
    (operands, options), coding = _MOVES[kind], d.coding()
    d.apply(kind, d.data(4, 4, 6, 4, coding=coding), *operands, coding=coding, **options)


@case("MAXIMUM", "MINIMUM", "PACK")
def merge(d, kind):
    coding, options = d.coding(), {"Pack": {"valuesCount": 2}} if kind == "PACK" else {}
    d.apply(kind, *(d.data(5, 9, coding=coding) for _ in range(2)), coding=coding, **options)


@case("ARG_MAX", "ARG_MIN", by_micro=[I8])
def position(d, kind):
    options = {kind.title().replace("_", ""): {"outputType": schema.TensorType.INT32}}
    d.op(kind, rows(d), ints(1), gives="i", **options)


@case("TOPK_V2", by_micro=[], by_litert=[I8, U8, I16])
def greatest(d, kind):
    coding = d.coding()
    x = d.data(3, 200, coding=coding)
    d.apply(kind, x, np.array(7, np.int32), coding=coding, gives=d.dtype.char + "i")
