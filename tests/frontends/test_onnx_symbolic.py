"""Graphs whose inputs have symbolic dimensions serve every size, or are refused."""

import numpy as np
import pytest
from onnx import TensorProto

import edgekiln
from edgekiln.errors import UnsupportedError
from edgekiln.symbolic import symbol
from tests.frontends.onnx_models import (
    assert_same,
    evaluate,
    floats,
    import_graph,
    ints,
    model,
    node,
    random,
    run_onnxruntime,
    single,
)

DECLARED = ("n", 4, "h", "w")
SHAPE = (symbol("n", 1, 8), 4, symbol("h", 5, 64), 2 * symbol("w", 3, 32))


def check_sizes(proto):
    graph = import_graph(proto, x=SHAPE)
    for shape in (1, 4, 5, 6), (2, 4, 6, 8), (3, 4, 7, 10):
        feeds = {"x": random(*shape)}
        assert_same(evaluate(graph, feeds), run_onnxruntime(proto, feeds))


def check_compiled_sizes(proto):
    ranges = (range(1, 9), 4, range(5, 65), range(6, 65, 2))
    compiled = edgekiln.compile(proto, {"x": ranges}, threads=1)
    for shape in (1, 4, 5, 6), (2, 4, 6, 8), (3, 4, 23, 10):
        feeds = {"x": random(*shape)}
        assert_same(compiled.run(feeds).values(), run_onnxruntime(proto, feeds))


def from_shape(*nodes, **constants):
    """A model in which `s` is the input's shape, and `h` its height as a list of one."""
    start = [node("Shape", "x", "s"), node("Shape", "x", "h", start=2, end=3)]
    return model([*start, *nodes], {"x": DECLARED}, constants)


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes"),
    [
        ("Conv", [random(2, 4, 3, 3)], {"strides": [2, 2], "pads": [1, 0, 1, 2]}),
        ("Conv", [random(2, 4, 3, 3)], {"strides": [1, 2], "auto_pad": "SAME_LOWER"}),
        ("ConvTranspose", [random(4, 2, 3, 4)], {"strides": [2, 2], "pads": [1, 1, 0, 1]}),
        ("MaxPool", [], {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1}),
        ("AveragePool", [], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ("AveragePool", [], {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
        ("GlobalAveragePool", [], {}),
        ("InstanceNormalization", [random(4), random(4)], {}),
        ("Resize", [None, floats(1, 1, 2, 3)], {}),
        ("Reshape", [ints(0, 2, -1)], {}),
        ("Flatten", [], {}),
        ("Slice", [ints(1, -1), ints(2**63 - 1, -(2**63)), ints(2, 3), ints(2, -1)], {}),
        ("Gather", [np.int64(-1)], {"axis": 2}),
        ("Gather", [ints(0, 4, 1)], {"axis": 2}),
        ("Pad", [ints(0, 0, 1, -1, 0, 0, 2, 1)], {}),
        ("Tile", [ints(1, 1, 2, 1)], {}),
        ("DepthToSpace", [], {"blocksize": 2}),
    ],
)
def test_op(op_type, constants, attributes):
    check_sizes(single(op_type, DECLARED, *constants, **attributes))


def test_shape_arithmetic_reaches_a_reshape():
    proto = from_shape(
        node("Gather", "s last", "w"),
        node("Div", "w two", "half"),
        node("Unsqueeze", "half zero", "halves"),
        node("Mul", "h two", "doubled"),
        node("Concat", "open doubled halves", "shape", axis=0),
        node("Reshape", "x shape", "y"),
        last=np.int64(-1),
        two=np.int64(2),
        zero=ints(0),
        open=ints(-1),
    )
    check_sizes(proto)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_dimensions_survive_other_element_types(dtype):
    proto = from_shape(
        node("CastLike", "s factors", "narrow"),
        node("Mul", "narrow factors", "scaled"),
        node("Cast", "scaled", "sizes", to=TensorProto.INT64),
        node("Resize", "x _ _ sizes", "y"),
        factors=np.array([1, 1, 2, 3], dtype),
    )
    check_sizes(proto)


@pytest.mark.parametrize(
    "proto",
    [
        from_shape(node("Identity", "s", "y")),
        from_shape(node("Equal", "h six", "y"), six=ints(6)),
        from_shape(node("CastLike", "h x", "f"), node("Div", "x f", "y")),
        from_shape(node("CastLike", "h x", "f"), node("Div", "f two", "y"), two=floats(2)),
        from_shape(
            node("Squeeze", "h", "top"),
            node("Range", "top one down", "y"),
            one=np.int64(1),
            down=np.int64(-2),
        ),
        single("ArgMax", DECLARED, axis=2),
        single("Trilu", DECLARED),
        single("TopK", DECLARED, ints(3), axis=2, outputs="y at"),
        single("NonZero", DECLARED),
        *(
            single("Pad", DECLARED, ints(0, 0, 2, 0, 0, 0, 1, 3), mode=mode)
            for mode in ("reflect", "edge", "wrap")
        ),
    ],
    ids=lambda proto: proto.graph.node[-1].op_type,
)
def test_dimensions_as_data(proto):
    check_compiled_sizes(proto)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "rule",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resizing_axes_that_vary(mode, rule):
    options = {"mode": mode, "coordinate_transformation_mode": rule}
    check_sizes(single("Resize", DECLARED, None, floats(1, 1, 0.5, 2), **options))
    check_sizes(single("Resize", DECLARED, None, None, ints(16, 1), axes=[2, 3], **options))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_halved_map_is_resized_back(mode):
    halved = node("MaxPool", "x", "halved", kernel_shape=[2, 2], strides=[2, 2])
    check_compiled_sizes(from_shape(halved, node("Resize", "halved _ _ s", "y", mode=mode)))


def test_a_pooled_map_is_resized_back():
    pooled = node("GlobalMaxPool", "x", "pooled")
    check_sizes(from_shape(pooled, node("Resize", "pooled _ _ s", "y", mode="linear")))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding_up_to_a_multiple(mode):
    proto = from_shape(
        node("Mod", "h four", "extra"),
        node("Sub", "four extra", "gap"),
        node("Mod", "gap four", "missing"),
        node("Concat", "others missing one", "pads", axis=0),
        node("Pad", "x pads", "y", mode=mode),
        four=ints(4),
        others=ints(0, 0, 1, 0, 0, 0),
        one=ints(1),
    )
    check_compiled_sizes(proto)


def test_a_pad_may_crop_at_some_sizes():
    proto = from_shape(
        node("Sub", "six h", "missing"),
        node("Concat", "zero missing", "pads", axis=0),
        node("Pad", "x pads value axes", "y"),
        six=ints(6),
        zero=ints(0),
        value=np.float32(2.5),
        axes=ints(2),
    )
    check_compiled_sizes(proto)


def test_expand_as_pytorch_exports_it():
    proto = from_shape(
        node("Equal", "s open", "is_open"),
        node("Where", "is_open one s", "shape"),
        node("Expand", "bias shape", "y"),
        open=ints(-1),
        one=ints(1),
        bias=random(4, 1, 1),
    )
    check_sizes(proto)


@pytest.mark.parametrize(
    "proto",
    [
        single("Conv", DECLARED, random(2, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
        single("Add", DECLARED, random(5, 1)),
        single("Squeeze", DECLARED),
        single("Reshape", DECLARED, ints(-1, 7)),
        single("Resize", DECLARED, None, floats(1, 1, 0.5, 2), mode="linear", antialias=1),
        single("Resize", DECLARED, None, floats(1, 1, 0.7, 1)),
    ],
    ids=lambda proto: proto.graph.node[-1].op_type,
)
def test_what_cannot_be_proved_is_refused(proto):
    with pytest.raises(UnsupportedError) as caught:
        import_graph(proto, x=SHAPE)
    assert [refusal.op for refusal in caught.value.refusals] == [proto.graph.node[-1].op_type]
