"""Windows, resizing, products and normalisation."""

import numpy as np

from tests.frontends.openvino_cases.table import BOTH, case, made, opset
from tests.frontends.openvino_models import f32, i64, op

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
    "avg-overhang-unpadded",
    lambda m, pad: opset(14).avg_pool(
        m.x(1, 2, 5, 7), [2, 2], [0, 0], [0, 0], [2, 2], False, "ceil", pad
    ),
    pad=PADDING[:2],
)
case(
    "adaptive",
    lambda m, size: [
        op.adaptive_avg_pool(m.x(1, 2, 6, 7), i64(size)),
        op.adaptive_max_pool(m.x(1, 2, 6, 7), i64(size), "i32").output(0),
    ],
    size=[[1, 1], [3, 4]],
)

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
    "pillow-scaled",
    lambda m, mode: op.interpolate(
        m.x(1, 2, 5, 7), f32([1.3, 0.6]), mode, "scales", cube_coeff=-0.5, axes=i64([2, 3])
    ),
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

case("matmul", lambda m, a, b: op.matmul(m.x(2, 1, 4, 4), m.x(3, 4, 4), a, b), a=BOTH, b=BOTH)
case(
    "vectors",
    lambda m: [op.matmul(m.x(4), m.w(3, 4), True, True), op.matmul(m.x(3, 4), m.x(4), False, True)],
)
case("einsum", lambda m: op.einsum([m.x(2, 3, 4), m.x(2, 5, 4)], "bij,bkj->bki"))


def attention(m, mask, batch):
    masks = {"float": lambda: m.x(*batch, 3, 5), "bool": lambda: m.given(np.tri(3, 5, 1, bool))}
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
