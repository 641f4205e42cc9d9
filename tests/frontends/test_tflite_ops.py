"""Single TFLite operators against LiteRT."""

import struct

import numpy as np
import pytest

import edgekiln as ek
from tests.frontends.tflite_models import Net, assert_same, check, floats, ints, litert, single

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
MAP, BLOCK = floats(2, 7, 10, 6), floats(3, 4, 5)
WHOLE = ints(-7, -6, -1, 0, 1, 6, 7, 9)
ONE = np.int32(1)


def case(kind, x, *operands, **settings):
    return pytest.param(single(kind, x, *operands, **settings), id=kind)


def steps(padding, **more):
    return {"padding": padding, "strideH": 2, "strideW": 3, **more}


def strided(begin, end, strides, **masks):
    return case(
        "STRIDED_SLICE", BLOCK, ints(*begin), ints(*end), ints(*strides), StridedSlice=masks
    )


UNARY = "ABS NEG FLOOR CEIL ROUND EXP SIN COS TANH LOGISTIC SQUARE SIGN ELU HARD_SWISH LOG_SOFTMAX"
CLAMPS = "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ZEROS_LIKE"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"

ELEMENTWISE = [
    *(case(kind, BLOCK * 4) for kind in f"{UNARY} {CLAMPS}".split()),
    *(case(kind, abs(BLOCK)) for kind in ("LOG", "SQRT", "RSQRT")),
    *(case(kind, WHOLE, ONE, gives="?") for kind in COMPARISONS.split()),
    *(case(kind, BLOCK, floats(4, 1)) for kind in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")),
    *(
        case(kind.upper(), BLOCK, floats(5), **{kind: {"fusedActivationFunction": RELU_N1_TO_1}})
        for kind in ("Add", "Sub", "Mul", "Div")
    ),
    *(
        case(kind, WHOLE.astype(code), np.array([[3], [-3]], code), gives=code)
        for kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD")
        for code in "if"
    ),
    *(case(kind, BLOCK > 0, floats(5) > 0, gives="?") for kind in ("LOGICAL_AND", "LOGICAL_OR")),
    *(case("GELU", BLOCK, Gelu={"approximate": flag}) for flag in (False, True)),
    *(case("LEAKY_RELU", BLOCK, LeakyRelu={"alpha": alpha}) for alpha in (0.1, -2.0)),
    case("LOGICAL_NOT", BLOCK > 0, gives="?"),
    case("BITWISE_XOR", WHOLE, ints(5), gives="i"),
    case("RIGHT_SHIFT", WHOLE, ints(2), gives="i"),
    case("POW", abs(BLOCK), floats(5)),
    case("PRELU", MAP, floats(1, 1, 6)),
    case("ADD_N", BLOCK, floats(3, 4, 5), floats(3, 4, 5)),
    case("CAST", BLOCK * 9, gives="i"),
    case("SELECT", np.array([True, False, True]), floats(3, 3), floats(3, 3)),
    case("SELECT_V2", np.array([True, False, True]), floats(3, 3), floats(3, 1)),
    case("SOFTMAX", BLOCK, Softmax={"beta": 0.5}),
]

WINDOWS = [
    *(
        case("CONV_2D", MAP, floats(4, 2, 3, depth), floats(4), Conv2D=settings)
        for depth, settings in [
            (6, steps(SAME, fusedActivationFunction=RELU6)),
            (6, steps(SAME, dilationHFactor=3, dilationWFactor=2)),
            (3, steps(VALID)),
        ]
    ),
    *(
        case("DEPTHWISE_CONV_2D", MAP, floats(1, 3, 2, 6 * n), floats(6 * n), DepthwiseConv2D=given)
        for n, given in [
            (1, steps(SAME, depthMultiplier=1, dilationHFactor=2)),
            (2, steps(VALID, depthMultiplier=2, fusedActivationFunction=RELU)),
        ]
    ),
    *(
        case(f"{kind}_POOL_2D", MAP - 2, Pool2D=steps(padding, filterHeight=4, filterWidth=3))
        for kind in ("MAX", "AVERAGE", "L2")
        for padding in (SAME, VALID)
    ),
    *(
        case(f"RESIZE_{kind}", x, ints(*size), **{table: dict.fromkeys(flags, True)})
        for kind, table in [
            ("BILINEAR", "ResizeBilinear"),
            ("NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for flags in ([], ["alignCorners"], ["halfPixelCenters"])
        for x, size in [(MAP, (14, 4)), (floats(1, 14, 1, 2), (46, 3)), (MAP, (1, 19))]
    ),
    case(
        "CONV_3D",
        *(floats(2, 5, 6, 7, 3), floats(3, 2, 3, 3, 4), floats(4)),
        Conv3D=steps(SAME, strideD=2, dilationDFactor=2, fusedActivationFunction=RELU),
    ),
    case("FULLY_CONNECTED", BLOCK, floats(7, 20), None, FullyConnected={}),
    case(
        "FULLY_CONNECTED",
        *(BLOCK, floats(7, 5), floats(7)),
        FullyConnected={"keepNumDims": True, "fusedActivationFunction": RELU},
    ),
    case("BATCH_MATMUL", BLOCK, floats(2, 1, 6, 4), BatchMatMul={"adjX": True, "adjY": True}),
    case("BATCH_MATMUL", BLOCK, floats(5, 2), BatchMatMul={}),
]

REDUCTIONS = [
    *(
        case(kind, BLOCK, ints(-1, 0, 2), Reducer={"keepDims": kind == "SUM"})
        for kind in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")
    ),
    *(case(f"REDUCE_{x}", BLOCK > 0, ints(0), gives="?", Reducer={}) for x in ("ANY", "ALL")),
    case("ARG_MAX", BLOCK.round(), ONE, gives="l", ArgMax={"outputType": 4}),
    case("ARG_MIN", BLOCK.round(), -ONE, gives="i", ArgMin={"outputType": 2}),
    case("TOPK_V2", BLOCK.round(), np.int32(3), gives="fi"),
    case("CUMSUM", BLOCK, ONE, Cumsum={"exclusive": True, "reverse": True}),
    case("CUMSUM", BLOCK, -ONE, Cumsum={}),
    case("L2_NORMALIZATION", MAP, L2Norm={}),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        MAP,
        LocalResponseNormalization={"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75},
    ),
]

MOVEMENT = [
    case("RESHAPE", BLOCK, ints(-1, 2, 3)),
    case("RESHAPE", BLOCK, Reshape={"newShape": [6, -1]}),
    case("SQUEEZE", floats(1, 3, 1), Squeeze={"squeezeDims": [-1]}),
    case("SQUEEZE", floats(1, 3, 1), Squeeze={}),
    case("EXPAND_DIMS", BLOCK, -ONE),
    case("TRANSPOSE", BLOCK, ints(2, 0, 1)),
    case("SHAPE", BLOCK, gives="i", Shape={"outType": 2}),
    case("RANK", BLOCK, gives="i"),
    case("CONCATENATION", BLOCK, floats(3, 2, 5), Concatenation={"axis": -2}),
    case("PACK", BLOCK, floats(3, 4, 5), Pack={"valuesCount": 2, "axis": -1}),
    case("UNPACK", BLOCK, gives="ffff", Unpack={"num": 4, "axis": 1}),
    case("SPLIT_V", BLOCK, ints(1, -1, 2), -ONE, gives="fff", SplitV={"numSplits": 3}),
    case("TILE", BLOCK, ints(2, 1, 3)),
    case("BROADCAST_TO", floats(4, 1), ints(2, 4, 3)),
    case("REVERSE_V2", BLOCK, ints(1)),
    case("PAD", BLOCK, ints([0, 1], [2, 0], [1, 3])),
    case("PADV2", BLOCK, ints([0, 1], [2, 0], [1, 3]), np.float32(-2)),
    *(
        case("MIRROR_PAD", BLOCK, ints([0, 1], [2, 0], [1, 3]), MirrorPad={"mode": m})
        for m in (0, 1)
    ),
    case("SPACE_TO_DEPTH", floats(2, 4, 6, 3), SpaceToDepth={"blockSize": 2}),
    case("DEPTH_TO_SPACE", floats(2, 2, 3, 12), DepthToSpace={"blockSize": 2}),
    case("SPACE_TO_BATCH_ND", MAP, ints(2, 3), ints([1, 0], [0, 2])),
    case("SPACE_TO_BATCH_ND", BLOCK, ints(3), ints([1, 1])),
    case("BATCH_TO_SPACE_ND", floats(12, 2, 3, 2), ints(2, 3), ints([1, 0], [0, 2])),
    case("SLICE", BLOCK, ints(1, 0, 2), ints(2, -1, 2)),
    strided((0, -1, 9), (9, 0, -9), (2, -1, -2)),
    strided((1, 1, 1), (2, 2, 2), (1, -1, 1), beginMask=3, endMask=6),
    strided((-1, 1), (0, 3), (1, 1), shrinkAxisMask=1),
    strided((0, 0, 1), (0, 0, 4), (1, 1, 2), ellipsisMask=1, newAxisMask=2),
    strided((1, 1, 2), (2, 2, 2), (1, 1, 1), offset=True),
    case("GATHER", BLOCK, ints([3, 0], [1, 1]), Gather={"axis": 1}),
    case("GATHER", BLOCK, ints([3, 0], [1, 1], [4, 2]), Gather={"axis": 2, "batchDims": 1}),
    case("GATHER_ND", BLOCK, ints([2, 3], [0, 1])),
    case("EMBEDDING_LOOKUP", ints(2, 0, 2), floats(3, 5)),
    case("SCATTER_ND", ints([2], [0], [2]), floats(3, 5), ints(4, 5)),
    case("DYNAMIC_UPDATE_SLICE", BLOCK, floats(1, 2, 5), ints(1, 7, -3)),
    case("ONE_HOT", ints(2, -1, 0), np.int32(4), np.float32(3), np.float32(-1), OneHot={"axis": 0}),
    case("REVERSE_SEQUENCE", BLOCK, ints(5, 0, 2), ReverseSequence={"seqDim": 2, "batchDim": 0}),
    case("WHERE", BLOCK > 0, gives="l"),
]


@pytest.mark.parametrize("net", [*ELEMENTWISE, *WINDOWS, *REDUCTIONS, *MOVEMENT])
def test_an_operator_agrees(net):
    check(net)


@pytest.mark.parametrize(
    ("padding", "size"), [(SAME, (8, 15)), (SAME, (7, 13)), (VALID, (9, 16)), (VALID, (10, 18))]
)
def test_transposed_convolution(padding, size):
    net = Net()
    operands = ints(2, *size, 5), floats(5, 3, 4, 3), net.input(floats(2, 4, 5, 3)), floats(5)
    net.op("TRANSPOSE_CONV", *operands, TransposeConv=steps(padding, fusedActivationFunction=RELU))
    check(net)


@pytest.mark.parametrize(("padding", "size"), [(SAME, (8, 12)), (VALID, (10, 14))])
def test_mediapipes_transposed_convolution(padding, size):
    net = single(
        "Convolution2DTransposeBias",
        *(floats(1, 4, 6, 3), floats(5, 4, 4, 3), floats(5)),
        shape=(1, *size, 5),
        custom=struct.pack("<3i", padding + 1, 2, 2),
    )
    check(net, xnnpack=True)


def test_shape_arithmetic():
    net = Net()
    x = net.input(BLOCK)
    shape = net.op("SHAPE", x, gives="i", Shape={"outType": 2})
    wide = net.op("BROADCAST_ARGS", shape, ints(2, 1, 1, 1), gives="i")
    count = net.op("REDUCE_MAX", shape, ints(0), gives="i", Reducer={})
    ramp = net.op("CAST", net.op("RANGE", count, np.int32(-4), np.int32(-2), gives="i"))
    y = net.op("ADD", net.op("MUL", x, ramp), net.op("FILL", wide, np.float32(2)))
    net.op("SPLIT", np.int32(2), y, gives="ff", Split={"numSplits": 2})
    check(net)


@pytest.mark.parametrize(
    ("kind", "more", "good", "bad"),
    [
        ("GATHER", [], ints(2, 0), [ints(3, 0), ints(-1, 0)]),
        ("GATHER_ND", [], ints(2, 3), [ints(2, 4), ints(-1, 0)]),
        ("SLICE", [ints(2, 2, 5)], ints(1, 2, 0), [ints(2, 0, 0), ints(0, -1, 0)]),
    ],
)
def test_an_index_is_checked_at_run_time(kind, more, good, bad):
    net = Net()
    y = net.op(kind, net.input(BLOCK), net.input(good, name="index"), *more)
    check(net)
    model = ek.compile(net.bytes())
    for index in bad:
        with pytest.raises(ek.Error, match=f"node 't{y}': an index is out of range"):
            model.run({**net.arrays, "index": index})


@pytest.mark.parametrize(("shape", "lengths"), [((3, 1, 12), (1, 16)), ((2, 3, 9), (4, 8))])
def test_a_spectrum(shape, lengths):
    net = Net()
    spectrum = net.op("RFFT2D", net.input(floats(*shape)), ints(*lengths), gives="F")
    rows = net.op("RESHAPE", spectrum, ints(shape[0], -1), gives="F")
    check(net.returning(*(net.op(kind, rows) for kind in ("REAL", "IMAG", "COMPLEX_ABS"))))
    with pytest.raises(ek.UnsupportedError, match="complex64 is not supported"):
        ek.compile(net.returning(rows).bytes())


@pytest.mark.parametrize("flags", [[], ["alignCorners"], ["halfPixelCenters"]], ids=str)
@pytest.mark.parametrize("factors", [(2, 2), (3, 1)])
@pytest.mark.parametrize("kind", ["Bilinear", "Nearest_Neighbor"])
def test_resizing_a_range_of_sizes(kind, factors, flags):
    net = Net()
    x = net.input(floats(1, 1, 1, 2), shapeSignature=[1, -1, -1, 2])
    shape = net.op("SHAPE", x, gives="i", Shape={"outType": 2})
    sides = net.op("SLICE", shape, ints(1), ints(2), gives="i")
    size = net.op("MUL", sides, ints(*factors), gives="i")
    settings = {f"Resize{kind.replace('_', '')}": dict.fromkeys(flags, True)}
    net.op(f"RESIZE_{kind.upper()}", x, size, **settings)
    model = ek.compile(net.bytes(), {"t0": (1, range(1, 20), range(1, 20), 2)})
    for sides in (1, 1), (7, 19), (14, 2):
        arrays = {"t0": floats(1, *sides, 2)}
        assert_same(model.run(arrays), litert(net.bytes(), arrays))
