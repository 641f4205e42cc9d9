"""A small model for each form of each operation. A case takes a `Maker`, and gives the outputs."""

import importlib
from itertools import product

import numpy as np

from tests.frontends.openvino_models import f32, i64, op, ov

CASES = {}


def opset(number):
    return importlib.import_module(f"openvino.opset{number}")


def case(name, build, **choices):
    """One case for each combination of `choices`, which `build` takes in order."""
    for chosen in product(*choices.values()):
        CASES["-".join([name, *map(str, chosen)])] = lambda m, chosen=chosen: build(m, *chosen)


def made(number, kind, *inputs, **attributes):
    """For the forms that OpenVINO's Python functions do not offer."""
    factory = ov.utils.node_factory.NodeFactory(f"opset{number}")
    return factory.create(kind, list(inputs), attributes)


def each(names, *operands):
    return [getattr(op, name)(*operands) for name in names.split()]


BOTH = [False, True]
ODD = np.array([np.nan, np.inf, -np.inf, 0, 1.5, -2.5, 0.5, 0.49999997], np.float32)

# Elementwise

case("unary", lambda m: each("abs negative floor ceiling sign relu exp erf sigmoid", m.x(3, 5)))
case("circular", lambda m: each("sin cos tan asin acos atan sqrt log atanh", m.positive(3, 5)))
case(
    "hyperbolic",
    lambda m: [*each("sinh cosh tanh asinh", m.x(9)), op.acosh(m.positive(9) + f32(1))],
)
case(
    "activations",
    lambda m: each("hsigmoid hswish mish softplus softsign swish identity", m.x(40) * f32(3)),
)
case("classes", lambda m: each("is_nan is_inf is_finite", m.given(ODD)))
case("negative-infinity", lambda m: op.is_inf(m.given(ODD), {"detect_positive": False}))
case(
    "round",
    lambda m, mode: op.round(m.given(ODD[3:-1]), mode),
    mode=["half_to_even", "half_away_from_zero"],
)
ARITHMETIC = "add subtract multiply divide maximum minimum mod floor_mod squared_difference"
case("floats", lambda m: each(ARITHMETIC, m.x(2, 1, 5), m.x(3, 1)))
case(
    "integers",
    lambda m: each(ARITHMETIC, m.ints(-50, 50, 3, 8), m.given(np.int32([[-7], [3], [5]]))),
)
case(
    "truncating",
    lambda m: (
        made(1, "Divide", i64([-7, 7]), i64(2), m_pythondiv=False) + m.ints(0, 9, 2, dtype=np.int64)
    ),
)
case("power", lambda m: [op.power(m.positive(4), m.x(3, 1)), op.power(m.x(5), f32(2))])
case(
    "comparisons",
    lambda m: each(
        "equal not_equal less less_equal greater greater_equal", m.ints(0, 3, 4, 5), m.ints(0, 3, 5)
    ),
)
case(
    "logic",
    lambda m: [
        *each("logical_and logical_or logical_xor", m.bools(9), m.bools(9)),
        op.logical_not(m.bools(4)),
    ],
)
case(
    "bits",
    lambda m: [
        *each(
            "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift",
            m.ints(-99, 99, 9),
            m.ints(0, 8, 9),
        ),
        op.bitwise_not(m.ints(-9, 9, 4)),
    ],
)
case("select", lambda m: op.select(m.bools(3, 1), m.x(3, 4), m.x(4)))
case(
    "convert",
    lambda m, to: op.convert(m.given(m.uniform(0, 99, 9)), to),
    to=["i8", "u8", "i32", "i64", "boolean", "f16"],
)
case("fake-quantize", lambda m: op.fake_quantize(m.x(20), *map(f32, (-1, 2, 0, 6)), 256))
case("convert-like", lambda m: op.convert_like(m.ints(0, 255, 9, dtype=np.uint8), m.x(1)))
case(
    "prelu",
    lambda m, slope: op.prelu(m.x(2, 3, 4, 3), m.w(*slope)),
    slope=[(1,), (3,), (3, 1, 1), (4, 3)],
)
case("clamp", lambda m: [op.clamp(m.x(20), -0.5, 0.7), op.clamp(m.ints(-9, 9, 20), -2.5, 3.5)])
case("elu", lambda m: [op.elu(m.x(20), 0.7), op.selu(m.x(20), f32([1.6]), f32([1.1]))])
case("gelu", lambda m: [op.gelu(m.x(20), "erf"), op.gelu(m.x(20), "tanh"), opset(2).gelu(m.x(20))])
case("gates", lambda m: [op.hard_sigmoid(m.x(20), f32(0.7), f32(0.4)), op.swish(m.x(20), f32(1.7))])
case(
    "softmax",
    lambda m: [
        op.softmax(m.x(2, 3, 4), -2),
        opset(1).softmax(m.x(2, 3, 4), 1),
        op.log_softmax(m.x(2, 5), -1),
    ],
)

# Windows

PADDING = ["explicit", "valid", "same_upper", "same_lower"]
case(
    "conv",
    lambda m, pad: op.convolution(
        m.x(2, 3, 8, 9), m.w(4, 3, 3, 2), [2, 1], [1, 0], [2, 1], [1, 3], pad
    ),
    pad=PADDING,
)
case(
    "conv-rank",
    lambda m, n: op.convolution(
        m.x(1, 2, *[5] * n), m.w(3, 2, *[2] * n), [2] * n, [1] * n, [0] * n, [1] * n
    ),
    n=[1, 3],
)
case(
    "groups",
    lambda m: op.group_convolution(
        m.x(1, 6, 5, 5), m.w(3, 4, 2, 3, 3), [1, 1], [1, 1], [1, 1], [1, 1]
    ),
)
case(
    "deconv",
    lambda m, pad, size: op.convolution_backprop_data(
        m.x(1, 3, 4, 5),
        m.w(3, 2, 3, 4),
        [2, 3],
        size and i64(size),
        [1, 0],
        [0, 2],
        [1, 1],
        pad,
        [1, 0],
    ),
    pad=PADDING[1:],
    size=[None, [7, 13]],
)
case(
    "deconv-padded",
    lambda m: op.convolution_backprop_data(
        m.x(1, 3, 4, 5), m.w(3, 2, 3, 4), [2, 3], None, [1, 0], [0, 2], [2, 1], "explicit", [1, 0]
    ),
)
case(
    "deconv-groups",
    lambda m: op.group_convolution_backprop_data(m.x(1, 4, 3, 3), m.w(2, 2, 3, 2, 2), [2, 2]),
)
case(
    "deformable",
    lambda m: op.deformable_convolution(
        m.x(1, 4, 5, 5),
        m.x(1, 16, 4, 4),
        m.w(3, 4, 2, 2),
        [1, 1],
        [0, 0],
        [0, 0],
        [1, 1],
        m.positive(1, 8, 4, 4),
        deformable_group=2,
        bilinear_interpolation_pad=True,
    ),
)
# OpenVINO 2026.5 crashes on an AvgPool of opset 16 that lists no dilations.
case(
    "avg-dilated",
    lambda m: op.avg_pool(m.x(1, 2, 7, 7), [1, 1], [0, 0], [0, 0], [2, 2], True, dilations=[2, 1]),
)
ROUNDING = ["floor", "ceil", "ceil_torch"]
case(
    "max-pool",
    lambda m, rounding, pad: op.max_pool(
        m.x(1, 2, 8, 9), [2, 2], [1, 1], [1, 0], [0, 0], [3, 2], rounding, pad
    ).output(0),
    rounding=ROUNDING,
    pad=PADDING,
)
case(
    "max-pool-1",
    lambda m: opset(1).max_pool(m.x(1, 2, 7, 7), [2, 2], [0, 0], [0, 0], [2, 2], "ceil"),
)
case(
    "max-positions",
    lambda m, axis: op.max_pool(m.x(2, 2, 6, 6), [2, 1], [1, 2], [1, 1], [0, 1], [2, 2], axis=axis),
    axis=[0, 2],
)
case(
    "avg-pool",
    lambda m, skip, rounding, pad: opset(14).avg_pool(
        m.x(1, 2, 7, 9), [2, 2], [1, 1], [0, 1], [3, 3], skip, rounding, pad
    ),
    skip=BOTH,
    rounding=ROUNDING,
    pad=["explicit", "same_upper"],
)
case(
    "avg-overhang",
    lambda m, rounding: opset(14).avg_pool(
        m.x(1, 2, 5, 5), [2, 2], [1, 1], [1, 1], [2, 2], False, rounding
    ),
    rounding=ROUNDING,
)
case(
    "adaptive",
    lambda m, size: [
        op.adaptive_avg_pool(m.x(1, 2, 6, 7), i64(size)),
        op.adaptive_max_pool(m.x(1, 2, 6, 7), i64(size), "i32").output(0),
    ],
    size=[[1, 1], [3, 4]],
)

# Resizing

PLACES = ["half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"]


def resized(m, mode, size=(9, 4), **options):
    return op.interpolate(m.x(1, 2, 5, 7), i64(size), mode, "sizes", axes=i64([2, 3]), **options)


case(
    "resize",
    lambda m, mode, places: resized(m, mode, coordinate_transformation_mode=places),
    mode=["nearest", "linear", "linear_onnx", "cubic"],
    places=PLACES,
)
case(
    "nearest",
    lambda m, rounding: resized(m, "nearest", nearest_mode=rounding),
    rounding=["round_prefer_ceil", "floor", "ceil", "simple"],
)
case(
    "antialias",
    lambda m, mode: resized(m, mode, (3, 4), antialias=True),
    mode=["linear_onnx", "cubic"],
)
case(
    "pillow",
    lambda m, mode: resized(m, mode, cube_coeff=-0.5),
    mode=["bilinear_pillow", "bicubic_pillow"],
)
case(
    "resize-padded",
    lambda m: resized(m, "linear_onnx", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2]),
)
case(
    "resize-4",
    lambda m, by: made(
        4,
        "Interpolate",
        m.x(1, 2, 5, 7),
        i64([1, 2, 8, 14]),
        f32([1, 1, 1.7, 2]),
        mode="linear_onnx",
        shape_calculation_mode=by,
    ),
    by=["sizes", "scales"],
)
case(
    "resize-1",
    lambda m, mode, align: opset(1).interpolate(
        m.x(1, 2, 5, 7), i64([9, 4]), {"axes": [2, 3], "mode": mode, "align_corners": align}
    ),
    mode=["nearest", "linear"],
    align=BOTH,
)
case(
    "grid",
    lambda m, mode, edge: op.grid_sample(
        m.x(1, 2, 4, 5), m.x(1, 3, 3, 2), {"mode": mode, "padding_mode": edge}
    ),
    mode=["bilinear", "bicubic", "nearest"],
    edge=["zeros", "reflection"],
)
case(
    "roi",
    lambda m, mode, align: op.roi_align(
        m.x(2, 3, 8, 8),
        m.given(np.float32([[1, 2, 9, 12], [0, 0, 1, 5]])),
        m.ints(0, 2, 2),
        2,
        3,
        2,
        0.5,
        mode,
        align,
    ),
    mode=["avg", "max"],
    align=["asymmetric", "half_pixel_for_nn", "half_pixel"],
)

# Products and normalisation

case("matmul", lambda m, a, b: op.matmul(m.x(2, 1, 4, 4), m.x(3, 4, 4), a, b), a=BOTH, b=BOTH)
case(
    "vectors",
    lambda m: [op.matmul(m.x(4), m.w(3, 4), True, True), op.matmul(m.x(3, 4), m.x(4), False, True)],
)
case("einsum", lambda m: op.einsum([m.x(2, 3, 4), m.x(2, 5, 4)], "bij,bkj->bki"))


def attention(m, mask, batch):
    masks = {"float": lambda: m.x(3, 5), "bool": lambda: m.given(np.tri(3, 5, 1, bool))}
    extras = [masks[mask](), f32(0.3)] if mask in masks else []
    operands = m.x(*batch, 3, 4), m.x(*batch, 5, 4), m.x(*batch, 5, 4)
    return op.scaled_dot_product_attention(*operands, *extras, causal=mask == "causal")


case("attention", attention, mask=["none", "float", "bool", "causal"], batch=[(2,), (2, 3)])


def batch_norm(m, version):
    x, statistics = m.x(2, 3, 4), [m.w(3), m.w(3), m.w(3), f32([0.5, 1, 2])]
    statistics.insert(0 if version == 5 else 2, x)
    return made(version, "BatchNormInference", *statistics, epsilon=0.01)


case("batch-norm", batch_norm, version=[1, 5])
case(
    "mvn",
    lambda m, scales, mode: op.mvn(m.x(2, 3, 8), i64([-1]), scales, 0.1, mode),
    scales=BOTH,
    mode=["inside_sqrt", "outside_sqrt"],
)
case("mvn-2", lambda m, across: opset(2).mvn(m.x(2, 3, 4, 4), across, True, 0.1), across=BOTH)
case("group-norm", lambda m: op.group_normalization(m.x(2, 6, 3, 3), m.w(6), m.w(6), 3, 0.01))
case(
    "l2", lambda m, mode: op.normalize_l2(m.x(2, 3, 4, 4), i64([1]), 0.9, mode), mode=["add", "max"]
)
case(
    "responses",
    lambda m: [op.lrn(m.x(1, 6, 3, 3), i64([1]), 0.5, 0.75, 2.0, 3), op.grn(m.x(1, 4, 3, 3), 0.1)],
)

# Reductions

REDUCTIONS = "reduce_sum reduce_prod reduce_max reduce_min reduce_mean reduce_l1 reduce_l2"
case("reduce", lambda m, keep: each(REDUCTIONS, m.x(2, 3, 4), i64([-1, 0]), keep), keep=BOTH)
case("any-all", lambda m: each("reduce_logical_and reduce_logical_or", m.bools(9, 2), i64(1)))
case(
    "cumsum",
    lambda m, exclusive, reverse: op.cum_sum(m.x(3, 4), i64(-1), exclusive, reverse),
    exclusive=BOTH,
    reverse=BOTH,
)
case(
    "top",
    lambda m, k, mode, order: op.topk(m.x(2, 7, 3), k, 1, mode, order),
    k=[1, 3],
    mode=["max", "min"],
    order=["value", "index"],
)
case("non-zero", lambda m: op.non_zero(m.ints(0, 2, 3, 4)))
case("unique", lambda m: op.unique(m.ints(0, 5, 12)))
case(
    "one-hot",
    lambda m, mode: op.one_hot(m.ints(-4, 5, 3, 4), i64(4), f32(2), f32(-1), 1, mode),
    mode=["ignore_negative", "normalize"],
)
case(
    "bucketize",
    lambda m, right: op.bucketize(m.ints(0, 9, 3, 4), f32([1, 4, 6]), "i32", right),
    right=BOTH,
)

# Movement

case("reshape", lambda m: op.reshape(m.x(2, 3, 4), i64([0, -1, 2]), True))
case(
    "squeeze",
    lambda m: [
        op.squeeze(m.x(1, 3, 1)),
        op.squeeze(m.x(1, 3, 1), i64([1, -1])),
        op.unsqueeze(m.x(2, 3), i64([-1, 1])),
    ],
)
case("transpose", lambda m, order: op.transpose(m.x(2, 3, 4), i64(order)), order=[[], [1, 2, 0]])
case("concat", lambda m: op.concat([m.x(2, 3), m.w(2, 0), m.x(2, 1)], -1))
case(
    "broadcast",
    lambda m: [
        op.broadcast(m.x(3, 1), i64([2, 3, 4])),
        op.broadcast(m.x(3, 1), i64([1, 4]), None, "bidirectional"),
        op.broadcast(m.x(3), i64([2, 3, 3]), i64([1]), "explicit"),
        opset(1).broadcast(m.x(3), i64([2, 3])),
    ],
)
case("tile", lambda m, repeats: op.tile(m.x(2, 3), i64(repeats)), repeats=[[2], [2, 1, 3]])
case("range", lambda m: op.range(i64(9), op.squeeze(op.shape_of(m.x(2))), f32(-2), "f32") + m.x(4))
case("eye", lambda m: op.eye(i64(3), i64(4), m.ints(-1, 2, dtype=np.int64), "f32", i64([2])))
case("shuffle", lambda m: op.shuffle_channels(m.x(2, 6, 3), 1, 2))
case(
    "blocks",
    lambda m, mode, rank: [
        op.depth_to_space(m.x(1, 16, *[3] * rank), mode, 2),
        op.space_to_depth(m.x(1, 3, *[4] * rank), mode, 2),
    ],
    mode=["blocks_first", "depth_first"],
    rank=[2, 3],
)
case(
    "phases",
    lambda m: each(
        "space_to_batch batch_to_space",
        m.x(6, 2, 3, 4),
        i64([1, 1, 2, 3]),
        i64([0, 0, 1, 0]),
        i64([0, 0, 0, 2]),
    ),
)
case(
    "slice",
    lambda m: op.slice(m.x(5, 6, 7), i64([-1, 1]), i64([-99, 99]), i64([-2, 2]), i64([-1, 0])),
)
case(
    "subscripts",
    lambda m: op.strided_slice(
        m.x(4, 5, 6, 7),
        i64([-2, 0, 0, 5, 1]),
        i64([0, 0, 0, 1, 4]),
        i64([1, 1, 1, -2, 1]),
        [0, 0, 0, 0, 1],
        [0, 0, 0, 1, 0],
        [0, 1, 0, 0, 0],
        [1, 0, 0, 0, 0],
        [0, 0, 1, 0, 0],
    ),
)
case(
    "split",
    lambda m: [
        op.split(m.x(2, 6), i64(-1), 3),
        op.variadic_split(m.x(7, 2), i64(0), i64([2, -1, 1])),
    ],
)
case(
    "pad",
    lambda m, mode: op.pad(m.x(3, 5), i64([2, -1]), i64([1, 2]), mode, f32(1.5)),
    mode=["constant", "edge", "reflect", "symmetric"],
)
case(
    "reverse",
    lambda m: [
        made(1, "Reverse", m.x(2, 3), i64([1]), mode="index"),
        made(1, "Reverse", m.x(2, 3), op.constant([True, False]), mode="mask"),
    ],
)
case("roll", lambda m: op.roll(m.x(4, 5), i64([-1, 7]), i64([0, -1])))
case(
    "gather",
    lambda m, batch: op.gather(m.x(2, 3, 5, 2), m.ints(-5, 5, 2, 3, 4), i64(2), batch),
    batch=[0, 1, 2],
)
case("gather-elements", lambda m: op.gather_elements(m.x(3, 5), m.ints(0, 5, 3, 2), -1))
case(
    "gather-nd",
    lambda m, version: opset(version).gather_nd(m.x(2, 3, 4, 2), m.ints(0, 4, 2, 3, 5, 1), 2),
    version=[5, 8],
)
case(
    "scatter",
    lambda m: [
        op.scatter_update(m.x(2, 5), indices, m.x(2, 1, 2), i64(1))
        for indices in (i64([[3, 0]]), m.given([[4, 1]]))
    ],
)
case(
    "scatter-elements",
    lambda m, kind: op.scatter_elements_update(
        m.x(2, 5), m.given([[3, 0], [-1, 2]]), m.x(2, 2), i64(1), kind
    ),
    kind=["none", "sum", "prod", "max", "mean"],
)
case(
    "scatter-nd",
    lambda m, kind: op.scatter_nd_update(m.x(4, 3), m.given([[2], [0]]), m.x(2, 3), kind),
    kind=["none", "sum", "sub", "min"],
)
case("reverse-sequence", lambda m: op.reverse_sequence(m.x(3, 2, 5), m.ints(1, 6, 3), 0, 2))

# Recurrent layers

GATES = {"rnn": 1, "gru": 3, "lstm": 4}


def recurrent_weights(m, kind, ways, extra=0):
    units = GATES[kind] * 3
    return m.w(*ways, units, 4), m.w(*ways, units, 3), m.w(*ways, units + extra)


def sequence(m, kind, direction, is_full):
    ways = 1 + (direction == "bidirectional")
    states = [m.x(2, ways, 3) for _ in range(1 + (kind == "lstm"))]
    lengths = i64([5, 5]) if is_full else m.given(np.int32([5, 2]))
    weights = recurrent_weights(m, kind, [ways])
    return getattr(op, f"{kind}_sequence")(m.x(2, 5, 4), *states, lengths, *weights, 3, direction)


case(
    "sequence",
    sequence,
    kind=GATES,
    direction=["forward", "reverse", "bidirectional"],
    is_full=BOTH,
)
case(
    "lstm-cell",
    lambda m: op.lstm_cell(m.x(2, 4), m.x(2, 3), m.x(2, 3), *recurrent_weights(m, "lstm", []), 3),
)
case(
    "gru-cell",
    lambda m, last: op.gru_cell(
        m.x(2, 4),
        m.x(2, 3),
        *recurrent_weights(m, "gru", [], 3 * last),
        3,
        linear_before_reset=last,
    ),
    last=BOTH,
)
case(
    "rnn-cell",
    lambda m: op.rnn_cell(
        m.x(2, 4), m.x(2, 3), *recurrent_weights(m, "rnn", []), 3, ["relu"], [], [], 0.8
    ),
)

# Detection


def boxes(m, *shape):
    corner = m.uniform(0, 0.6, *shape, 2)
    return np.concatenate([corner, corner + m.uniform(0.2, 0.4, *shape, 2)], -1)


case(
    "nms",
    lambda m, code, ordered: op.non_max_suppression(
        m.given(boxes(m, 2, 20)),
        m.positive(2, 3, 20),
        i64(6),
        f32(0.3),
        f32(0.4),
        None,
        code,
        ordered,
    ),
    code=["corner", "center"],
    ordered=BOTH,
)
SIZES = i64([2, 3]), i64([30, 50])
case(
    "priors",
    lambda m, step, order: (
        op.prior_box(
            *SIZES,
            {
                "min_size": [8.0, 12.0],
                "max_size": [16.0, 20.0],
                "aspect_ratio": [1.0, 2.0],
                "flip": True,
                "clip": order,
                "step": step,
                "offset": 0.3,
                "variance": [0.1, 0.1, 0.2, 0.2],
                "min_max_aspect_ratios_order": order,
            },
        )
        + m.x(1)
    ),
    step=[0.0, 12.0],
    order=BOTH,
)
case(
    "clustered",
    lambda m, step: (
        op.prior_box_clustered(
            *SIZES,
            {
                "width": [8.0, 30.0],
                "height": [9.0, 4.0],
                "clip": True,
                "step": step,
                "offset": 0.3,
                "variance": [0.3],
            },
        )
        + m.x(1)
    ),
    step=[0.0, 12.0],
)


def detections(m, code, candidates, most):
    priors = f32([[boxes(m, 30).reshape(-1), np.tile([0.1, 0.1, 0.2, 0.2], 30)]])
    settings = {
        "code_type": f"caffe.PriorBoxParameter.{code}",
        "top_k": candidates,
        "keep_top_k": [most],
    }
    settings |= {
        "nms_threshold": 0.3,
        "confidence_threshold": 0.4,
        "normalized": True,
        "background_label_id": 1,
        "clip_after_nms": most > 9,
    }
    return op.detection_output(
        m.given(m.uniform(-0.5, 0.5, 2, 120)), m.positive(2, 120), priors, settings
    )


case("detections", detections, code=["CORNER", "CENTER_SIZE"], candidates=[-1, 6], most=[-1, 9, 50])
case(
    "yolo",
    lambda m, softmax: op.region_yolo(m.x(2, 16, 3, 3), 4, 3, 2, softmax, [0, 1], 1, 3),
    softmax=BOTH,
)

# Branches and loops


def branch(m, is_known):
    x, y = m.x(2, 3), m.x(3)
    node = op.if_op(op.constant(False) if is_known else m.bools())
    inner = [op.parameter(shape, np.float32) for shape in ([2, 3], [2, 3], [3])]
    then = [op.result(op.relu(inner[0])), op.result(op.abs(inner[0]))]
    otherwise = [op.result(inner[1] * inner[2]), op.result(op.exp(inner[1]))]
    node.set_then_body(ov.Model(then, inner[:1]))
    node.set_else_body(ov.Model(otherwise, inner[1:]))
    node.set_input(x.output(0), inner[0], inner[1])
    node.set_input(y.output(0), None, inner[2])
    return [node.set_output(then[0], otherwise[1]), node.set_output(then[1], otherwise[0])]


def iterator(m, stride):
    part, state, gain = inner = [op.parameter([2, 1, 3], np.float32) for _ in range(3)]
    after, other = op.result(op.tanh(state * gain + part)), op.result(part - state)
    node, ends = op.tensor_iterator(), ((0, 1, 1, -1) if stride > 0 else (-1, -1, 1, 0))
    node.set_body(ov.Model([after, other], inner))
    node.set_sliced_input(part, m.x(2, 5, 3).output(0), *ends, 1)
    node.set_merged_input(state, m.x(2, 1, 3).output(0), after.output(0))
    node.set_invariant_input(gain, m.x(2, 1, 3).output(0))
    rows = node.get_concatenated_slices(after.output(0), *ends, 1)
    lasts = [node.get_iter_value(y.output(0), -1) for y in (after, other)]
    node.validate_and_infer_types()
    return [rows, *lasts]


def loop(m, count):
    trip, state = op.parameter([], np.int64), op.parameter([1, 3], np.float32)
    total = state + op.convert(trip, np.float32)
    after, goes_on = (
        op.result(total),
        op.result(op.less(op.reduce_max(total, i64([0, 1])), f32(12))),
    )
    node = op.loop(i64(count).output(0), op.constant(True).output(0))
    node.set_function(ov.Model([after, goes_on], [trip, state]))
    node.set_special_body_ports([0, 1])
    node.set_merged_input(state, m.x(1, 3).output(0), after.output(0))
    outputs = [
        node.get_iter_value(after.output(0), -1),
        node.get_concatenated_slices(after.output(0), 0, 1, 1, -1, 0),
    ]
    node.validate_and_infer_types()
    return outputs


case("if", branch, is_known=BOTH)
case("iterator", iterator, stride=[1, -1])
case("loop", loop, count=[-1, 3, 50])
