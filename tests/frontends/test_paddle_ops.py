"""Paddle's operators against OpenVINO, which reads `.pdmodel` files too."""

import numpy as np
import pytest

from tests.frontends.paddle_models import (
    Pdmodel,
    Pir,
    assert_all_match,
    convnet,
    convnet_in_pir,
    random,
    run_openvino,
)

X, Y = random(2, 4, 7, 9), random(2, 4, 7, 9, seed=1)
POSITIVE = np.abs(random(4)) + 0.5
LAYOUT = {"data_format": "NCHW", "padding_algorithm": "EXPLICIT"}
RESIZE = {"out_d": -1, "out_h": -1, "out_w": -1, "scale": np.float32([]), "data_layout": "NCHW"}
RESIZE |= {"align_corners": False, "align_mode": 0}
WINDOW = LAYOUT | {"strides": [2, 1], "paddings": [1, 0, 2, 1], "dilations": [1, 2], "groups": 2}
POOL = LAYOUT | {"ksize": [3, 2], "strides": [2, 2], "paddings": [1, 0], "adaptive": False}
POOL |= {"global_pooling": False}
BOXES = np.concatenate(
    [corner := random(2, 30, 2) * 3, corner + abs(random(2, 30, 2, seed=1)) * 9], 2
)
NMS = {
    "BBoxes": BOXES,
    "Scores": 1 / (1 + np.exp(random(2, 3, 30))),
    "score_threshold": 0.4,
    "nms_top_k": 12,
    "keep_top_k": 15,
    "background_label": 0,
    "normalized": True,
}


def ints(*values):
    return np.int32(values)


def case(kind, outputs="Out", **arguments):
    return pytest.param(kind, outputs, arguments, id=kind)


def resize(kind, **arguments):
    return case(f"{kind}_interp_v2", X=X, **RESIZE | arguments)


CASES = [
    *(case(kind, X=X * 3) for kind in ("relu", "sigmoid", "tanh", "silu", "swish", "exp", "floor")),
    case("relu6", X=X * 6, threshold=6.0),
    case("hard_swish", X=X * 3, threshold=6.0, scale=6.0, offset=3.0),
    case("hard_sigmoid", X=X * 3, slope=0.2, offset=0.5),
    case("leaky_relu", X=X, alpha=0.1),
    case("elu", X=X, alpha=0.7),
    case("gelu", X=X, approximate=True),
    case("softplus", X=X, beta=1.0, threshold=20.0),
    case("softmax", X=X, axis=1),
    case("round", X=np.floor(X * 4) / 2),
    case("scale", X=X, scale=2.0, bias=3.0, bias_after_scale=False),
    case("clip", X=X, min=-0.5, max=1.0),
    case("pow", X=X, factor=2.0),
    case(
        "dropout", X=X, dropout_prob=0.25, is_test=True, dropout_implementation="downgrade_in_infer"
    ),
    *(
        case(f"elementwise_{kind}", X=X, Y=POSITIVE, axis=1)
        for kind in ("add", "sub", "mul", "div", "max", "min")
    ),
    case("greater_than", X=X, Y=Y, axis=-1),
    case("where", Condition=X > 0, X=X, Y=Y),
    case("cast", X=X * 5, in_dtype=5, out_dtype=2),
    case("conv2d", "Output", Input=X, Filter=random(6, 2, 3, 2), **WINDOW),
    case(
        "conv2d",
        "Output",
        Input=X,
        Filter=random(6, 2, 2, 4),
        **WINDOW | {"dilations": [1, 1], "padding_algorithm": "SAME"},
    ),
    case(
        "depthwise_conv2d", "Output", Input=X, Filter=random(4, 1, 3, 3), **WINDOW | {"groups": 4}
    ),
    case("conv2d_transpose", "Output", Input=X, Filter=random(4, 3, 3, 3), **WINDOW),
    case("pool2d", X=X, pooling_type="max", ceil_mode=True, **POOL),
    *(case("pool2d", X=X, pooling_type="avg", exclusive=x, **POOL) for x in (False, True)),
    case("pool2d", X=X, pooling_type="avg", **POOL | {"adaptive": True}),
    case("pool2d", X=X, pooling_type="max", **POOL | {"global_pooling": True}),
    case(
        "batch_norm",
        "Y",
        X=X,
        Scale=random(4),
        Bias=random(4, seed=1),
        Mean=random(4, seed=2),
        Variance=POSITIVE,
        epsilon=1e-3,
        is_test=True,
        data_layout="NCHW",
    ),
    case(
        "layer_norm", "Y", X=X, Scale=random(63), Bias=random(63), begin_norm_axis=2, epsilon=1e-5
    ),
    case("group_norm", "Y", X=X, Scale=POSITIVE, Bias=random(4), groups=2, epsilon=1e-5),
    case("matmul_v2", X=X, Y=Y, trans_x=False, trans_y=True),
    case("matmul", X=X, Y=random(9, 5), alpha=0.5),
    *(
        case(f"reduce_{kind}", X=X, dim=[1, -1], keep_dim=kind == "sum", reduce_all=False)
        for kind in ("sum", "mean", "max", "min")
    ),
    case("arg_max", X=X, axis=1, keepdims=False, flatten=False, dtype=3),
    case("cumsum", X=X, axis=2, reverse=True, exclusive=True),
    case("p_norm", X=X, porder=3.0, axis=1, keepdim=True),
    case("top_k_v2", "Out Indices", X=X, k=3, axis=2, largest=True, sorted=True),
    case("reshape2", X=X, shape=[0, -1, 3]),
    case("flatten_contiguous_range", X=X, start_axis=1, stop_axis=2),
    case("transpose2", X=X, axis=[0, 2, 3, 1]),
    case("squeeze2", X=X[:, :1], axes=[1]),
    case("unsqueeze2", X=X, axes=[0, 3]),
    case("tile", X=X, repeat_times=[2, 1, 2]),
    case("slice", Input=X, axes=[0, 2], starts=[1, -3], ends=[2, 99], decrease_axis=[0]),
    case(
        "strided_slice",
        Input=X,
        axes=[2, 3],
        starts=[5, 1],
        ends=[1, 99],
        strides=[-2, 3],
        decrease_axis=[],
    ),
    case("flip", X=X, axis=[1, 3]),
    case("roll", X=X, shifts=np.int64([2, -3]), axis=np.int64([2, 3])),
    case("tril_triu", X=X[0, 0], diagonal=1, lower=False),
    case("pad3d", X=X[None], paddings=[1, 2, 3, 0, 0, 1], mode="reflect", data_format="NCDHW"),
    case("gather", X=X, Index=ints(6, 0, 3), axis=2),
    case("gather_nd", X=X, Index=ints([1, 3], [0, 2])),
    case("lookup_table_v2", Ids=ints([1, 0], [4, 2]), W=random(5, 3), padding_idx=2),
    case("where_index", Condition=X > 1),
    case("fill_any_like", X=X, value=2.0, dtype=3),
    resize("nearest", scale=[2.0, 3.0]),
    resize("bilinear", out_h=11, out_w=5),
    resize("bilinear", out_h=11, out_w=5, align_mode=1),
    resize("bilinear", scale=[2.0, 2.0], align_corners=True),
    case("grid_sampler", "Output", X=X, Grid=random(2, 3, 5, 2), align_corners=False),
    case(
        "yolo_box",
        "Boxes Scores",
        X=random(2, 14, 3, 4),
        ImgSize=ints([96, 128], [200, 150]),
        anchors=[10, 13, 16, 30],
        class_num=2,
        conf_thresh=0.4,
        downsample_ratio=32,
        clip_bbox=True,
        scale_x_y=1.05,
    ),
    case("multiclass_nms3", "Out Index NmsRoisNum", nms_threshold=0.3, nms_eta=1.0, **NMS),
    case(
        "matrix_nms",
        "Out Index RoisNum",
        post_threshold=0.3,
        use_gaussian=False,
        gaussian_sigma=2.0,
        **NMS,
    ),
]


def check(program, folder):
    assert_all_match(program.evaluate(), run_openvino(program.save(folder / "m"), program.feeds))


@pytest.mark.parametrize(("kind", "outputs", "arguments"), CASES)
def test_an_operator(kind, outputs, arguments, tmp_path):
    p = Pdmodel()
    first = next(slot for slot in arguments if slot[0].isupper())
    p.op(kind, outputs, **arguments | {first: p.input(arguments[first])})
    check(p.fetch(*p.results), tmp_path)


def test_operators_of_several_tensors(tmp_path):
    p = Pdmodel()
    p.op("split", count=3, X=p.input(X), axis=3, sections=[2, -1, 2], num=0)
    first, middle, last = p.results
    joined = p.op("concat", X=[last, middle], axis=-1)
    p.fetch(
        joined,
        p.op("stack", "Y", X=[first, last], axis=1),
        p.op("sum", X=[p.op("relu", X=x) for x in (first, last)]),
    )
    check(p, tmp_path)


def test_a_size_may_be_another_tensors_shape(tmp_path):
    p = Pdmodel()
    small, large = p.input(X), p.input(random(1, 1, 12, 20), (1, 1, -1, -1))
    size = p.op(
        "slice", Input=p.op("shape", Input=large), axes=[0], starts=[2], ends=[4], decrease_axis=[]
    )
    check(p.fetch(p.op("bilinear_interp_v2", X=small, OutSize=size, **RESIZE)), tmp_path)


@pytest.mark.parametrize("kind", ["nearest", "bilinear", "bicubic"])
def test_a_scale_that_changes_no_size_changes_nothing(kind):
    p, arguments = Pdmodel(), RESIZE | {"scale": np.float32([1.1, 1.1])}
    p.fetch(p.op(f"{kind}_interp_v2", X=p.input(X), **arguments))
    assert_all_match(p.evaluate(), [X])


def test_both_formats_give_the_same(tmp_path):
    old = convnet()
    expected = run_openvino(old.save(tmp_path / "m"), old.feeds)
    assert_all_match(old.evaluate(), expected)
    assert_all_match(convnet_in_pir().evaluate(), expected)


@pytest.mark.parametrize("limit", [-9, 9])
def test_a_branch_is_chosen_at_run_time(limit):
    p, vector = Pir(), ("f32", 1)
    x = p.input(array := random(1))
    is_over = p.op("greater_than", [x, p.full(limit)], ("bool", 1))
    regions = [p.region(lambda f=f: [p.op(f, [x], vector)]) for f in ("exp", "sin")]
    p.fetch(p.op("if", [is_over], vector, regions=regions))
    assert_all_match(p.evaluate(), [np.exp(array) if array > limit else np.sin(array)])


@pytest.mark.parametrize("trips", [0, 3, 100])
def test_a_loop_runs_beyond_the_trips_that_are_unrolled(trips):
    p, vector = Pir(), ("f32", 1)
    x = p.input(array := np.float32([0.25]))

    def goes_on(count):
        return p.op("less_than", [count, p.full(trips)], ("bool", 1))

    def step(count, total):
        count = p.op("add", [count, p.full(1)], vector)
        return [goes_on(count), count, p.op("add", [total, x], vector)]

    operands = [goes_on(p.full(0)), p.full(0), x]
    _, total = p.op("while", operands, vector, vector, regions=[p.region(step, vector, vector)])
    assert_all_match(p.fetch(total).evaluate(), [array * (trips + 1)])


def test_an_operator_in_place_changes_what_later_ones_read():
    p, vector = Pir(), ("f32", 5)
    y = p.op("exp", [p.input(array := random(5))], vector)
    before = p.op("sin", [y], vector)
    bounds = p.integers(1), p.integers(5), p.integers(2)
    p.op("set_value_", [y, *bounds], vector, axes=[0], shape=[1], values=[7.0])
    expected = np.exp(array)
    expected[1::2] = 7
    assert_all_match(p.fetch(before, y).evaluate(), [np.sin(np.exp(array)), expected])
