"""A script for a Python that has Paddle: it saves small models, and what Paddle makes of them.

Each case is a function of inputs with the given shapes. A negative size is left open in the file.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision import models, ops

MAP = 2, 4, 7, 9
OPEN = -2, 4, -8, -12


def whole(x, count):
    """Indices that depend on the data."""
    return (x.abs() * 100).astype("int64") % count


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def resizes(x):
    results = [F.interpolate(x, [1, 3], mode=mode) for mode in ("nearest", "bilinear")]
    results.append(F.interpolate(x, [5, 6], mode="nearest", data_format="NHWC"))
    results.append(F.interpolate(x[0], [13], mode="linear", data_format="NCW"))
    results.append(F.interpolate(x.unsqueeze(0), [3, 9, 5], mode="trilinear", data_format="NCDHW"))
    for size in {"size": [11, 5]}, *({"scale_factor": s} for s in (2, 1.1, [0.5, 1.7])):
        results.append(F.interpolate(x, mode="nearest", **size))
        results.append(F.interpolate(x, mode="bilinear", align_mode=1, **size))
        for mode in "bilinear", "bicubic":
            results += [F.interpolate(x, mode=mode, align_corners=c, **size) for c in (False, True)]
    return results


def shape_arithmetic(x):
    n, c, h, w = (paddle.shape(x)[axis] for axis in range(4))
    small = F.avg_pool2d(x, 2)
    return [
        x.reshape([n, c, h * w]),
        x.reshape([0, 0, -1]).transpose([0, 2, 1]),
        F.interpolate(small, paddle.shape(x)[2:], mode="bilinear"),
        F.interpolate(small, [h, w], mode="nearest"),
        F.interpolate(x, [h + 3, w * 2], mode="bilinear", align_corners=True),
        paddle.arange(w).astype("float32") + x,
        paddle.full([n, 3], 2.5) + paddle.expand(x[:1, 0, 0, :3], [n, 3]),
        x[:, :, 1 : h - 1, : w // 2],
        paddle.tile(x[:1, :, :1, :1], [n, 1, 2, 1]),
        x / h.astype("float32"),
        *(F.adaptive_avg_pool2d(x, size) for size in (1, 3, [2, 5])),
    ]


def assignments(x):
    return [
        paddle.static.setitem(x * 3, np.s_[:, 1:3], 1.5),
        paddle.static.setitem(x * 2, np.s_[0, :, ::2], x[1, :, ::2]),
    ]


def encoder(ids, mask):
    """In the manner of ERNIE."""
    ids = whole(ids, 50)
    positions = paddle.cumsum(paddle.ones_like(ids), axis=1) - 1
    x = nn.Embedding(50, 16, padding_idx=0)(ids) + nn.Embedding(32, 16)(positions)
    bias = paddle.unsqueeze((mask > 1).astype("float32") * -1e4, [1, 2])
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu")
    layer.eval()
    y = layer(nn.LayerNorm(16)(x), bias)
    return [y, paddle.tanh(nn.Linear(16, 3)(y[:, 0]))]


def recurrent(x):
    results = []
    for kind in nn.LSTM, nn.GRU, nn.SimpleRNN:
        layer = kind(5, 6, num_layers=2, direction="bidirect")
        layer.eval()
        y, state = layer(x)
        results += [y, *(state if isinstance(state, tuple) else [state])]
    return results


def inferring(layer):
    layer.eval()
    return layer


def branches(x):
    wide = paddle.static.nn.cond(paddle.shape(x)[1] > 2, lambda: x + 1, lambda: x - 1)
    return [
        paddle.static.nn.cond(x[0, 0, 0, 0] > limit, lambda: wide * 2, lambda: F.relu(x))
        for limit in (-9, 9)
    ]


def loop(x):
    def step(i, total):
        return i + 1, total * 0.5 + x[0, i[0]]

    start, trips = paddle.zeros([1], "int64"), whole(x[0, 0, 0, :1], 2) + 2
    return [
        *paddle.static.nn.while_loop(lambda i, _: i < 3, step, [start + 0, x * 2]),
        *paddle.static.nn.while_loop(lambda i, _: i < trips, step, [start + 0, x * 3]),
    ]


def yolo(x):
    size = paddle.to_tensor([[96, 128], [200, 150]], "int32")
    plain = ops.yolo_box(x[:, :14], size, [10, 13, 16, 30], 2, 0.4, 32, scale_x_y=1.05)
    aware = ops.yolo_box(x, size, [10, 13, 16, 30], 2, 0.4, 32, False, iou_aware=True)
    return [*plain, *aware]


def corners(x):
    return paddle.concat([x[:, :, :2] * 3, x[:, :, :2] * 3 + x[:, :, 2:].abs() * 9 + 1], 2)


def matrix_nms(x, scores):
    results = []
    for gaussian in False, True:
        results += ops.matrix_nms(
            corners(x), F.sigmoid(scores), 0.4, 0.3, 12, 15, gaussian, 2.0, 0, gaussian, True
        )
    return results


def multiclass_nms(x, scores):
    """Paddle has this operator, but no function for it."""
    boxes, scores, results = corners(x), F.sigmoid(scores), []
    names = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
    for values in (0.4, 12, 15, 0.3, False, 1.0, 0), (0.6, -1, -1, 0.5, True, 1.0, -1):
        if paddle.__version__ >= "3":
            results += paddle._C_ops.multiclass_nms3(boxes, scores, None, *values)
            continue
        helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
        made = [helper.create_variable_for_type_inference(t) for t in ("float32", "int32", "int32")]
        outputs = dict(zip(("Out", "Index", "NmsRoisNum"), made, strict=True))
        attributes = dict(zip(names.split(), values, strict=True))
        inputs = {"BBoxes": boxes, "Scores": scores}
        helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=outputs, attrs=attributes)
        results += made
    return results


def priors(x, deltas):
    picture = paddle.zeros([1, 3, 70, 90])
    boxes, variances = ops.prior_box(x, picture, [8.0], [16.0], [2.0], flip=True, clip=True)
    other, _ = ops.prior_box(x, picture, [8.0], [16.0], [2.0], min_max_aspect_ratios_order=True)
    flat, spread = boxes.reshape([-1, 4]), variances.reshape([-1, 4])
    return [
        other,
        ops.box_coder(flat, spread, deltas, "decode_center_size"),
        ops.box_coder(flat, [0.1, 0.1, 0.2, 0.2], deltas, "decode_center_size", False),
    ]


CASES = {
    "activations": (
        lambda x: each(
            *(F.relu, F.relu6, F.sigmoid, F.hardsigmoid, F.hardswish, F.swish, F.silu, F.mish),
            *(F.leaky_relu, F.elu, F.selu, F.celu, F.gelu, F.softplus, F.softsign, F.hardtanh),
            *(F.hardshrink, F.softshrink, F.tanhshrink, F.thresholded_relu, F.log_sigmoid),
            *(F.softmax, F.log_softmax, nn.PReLU(), nn.PReLU(4), lambda x: F.gelu(x, True)),
            lambda x: F.softplus(x, 2, 3),
            lambda x: F.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
            lambda x: F.dropout(x, 0.25, training=False),
        )(x * 3),
        MAP,
    ),
    "functions": (
        each(
            *(paddle.abs, paddle.exp, paddle.erf, paddle.floor, paddle.ceil, paddle.sign),
            *(paddle.sin, paddle.cos, paddle.atan, paddle.tanh, paddle.square, paddle.isnan),
            *(paddle.isinf, paddle.isfinite, paddle.sinh, paddle.cosh, paddle.asinh),
            lambda x: paddle.round((x * 4).floor() / 2),
            lambda x: paddle.rsqrt(x * x + 1) + paddle.log(x * x + 1) + paddle.sqrt(x * x),
            lambda x: paddle.log2(x * x + 1) + paddle.log10(x * x + 1) + paddle.log1p(x * x),
            lambda x: paddle.reciprocal(x.abs() + 1) + x**2 + x.abs() ** 0.3,
            lambda x: paddle.scale(x, 2, 3, bias_after_scale=False).clip(min=5),
            lambda x: paddle.scale(whole(x, 9), 2, 3).clip(5, 11),
        ),
        MAP,
    ),
    "pairs": (
        each(
            *(paddle.add, paddle.subtract, paddle.multiply, paddle.maximum, paddle.minimum),
            *(paddle.less_than, paddle.less_equal, paddle.greater_than, paddle.greater_equal),
            *(paddle.equal, paddle.not_equal, paddle.remainder),
            lambda x, y: x / (y.abs() + 1) + (x.abs() + 1) ** y,
            lambda x, y: paddle.floor_divide(whole(x, 50), whole(y, 5) + 1),
            lambda x, y: (whole(x, 50) - 25) % (whole(y, 5) + 1),
            lambda x, y: paddle.logical_xor(paddle.logical_and(x > 0, y > 0), ~(x > 1) | (y > 1)),
            lambda x, y: paddle.where(x > y, x, x * 2),
            lambda x, y: paddle.add_n([x, x * y, x]),
        ),
        MAP,
        (7, 1),
    ),
    "convolutions": (
        lambda x: [
            nn.Conv2D(4, 6, 3, 2, [1, 0, 2, 1])(x),
            nn.Conv2D(4, 4, 3, 1, 2, 2, groups=4)(x),
            nn.Conv2D(4, 6, (2, 4), 2, "SAME", groups=2)(x),
            nn.Conv2D(9, 3, 2, padding="VALID", data_format="NHWC")(x),
            nn.Conv1D(4, 3, 3, padding=1)(x[:, :, 0]),
            nn.Conv3D(1, 2, 2, padding=1)(x.unsqueeze(1)),
            nn.Conv2DTranspose(4, 3, 2, 2)(x),
            nn.Conv2DTranspose(4, 4, 3, 2, 1, output_padding=1, groups=4)(x),
            nn.Conv2DTranspose(4, 2, 3, 2)(x, output_size=[16, 19]),
            nn.Conv2DTranspose(4, 2, 3, 2, "SAME")(x),
            F.unfold(x, [2, 3], 2, 1),
        ],
        MAP,
    ),
    "pools": (
        lambda x: [
            F.max_pool2d(x, 3, 2, 1),
            F.max_pool2d(x, 2, 2, ceil_mode=True),
            F.max_pool2d(x, 2, 2, "SAME", data_format="NHWC"),
            *F.max_pool2d(x, 3, 2, 1, return_mask=True),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, 3, 2, 1, exclusive=False),
            F.avg_pool2d(x, 2, 2, ceil_mode=True),
            F.avg_pool2d(x, 2, 2, ceil_mode=True, exclusive=False),
            F.avg_pool2d(x, 3, 2, [1, 0, 0, 2], exclusive=False),
            F.avg_pool3d(x.unsqueeze(1), 2),
            F.adaptive_avg_pool2d(x, [3, 3]),
            F.adaptive_avg_pool2d(x, [1, 12]),
            F.adaptive_max_pool2d(x, [2, 4]),
        ],
        MAP,
    ),
    "normalisations": (
        lambda x: [
            inferring(nn.BatchNorm2D(4))(x),
            inferring(nn.BatchNorm2D(9, data_format="NHWC"))(x),
            inferring(nn.BatchNorm1D(4))(x[:, :, 0, 0]),
            nn.LayerNorm([7, 9])(x),
            nn.GroupNorm(2, 4)(x),
            nn.InstanceNorm2D(4)(x),
            F.normalize(x),
            F.normalize(x, p=1, axis=-1),
        ],
        MAP,
    ),
    "products": (
        lambda x: [
            nn.Linear(9, 5)(x),
            paddle.matmul(x, x, transpose_y=True),
            paddle.matmul(x, x[0, 0, :, 0], transpose_x=True),
            paddle.bmm(x[0], x[1].transpose([0, 2, 1])),
            paddle.einsum("nchw,nkhw->nck", x, x),
        ],
        MAP,
    ),
    "reductions": (
        lambda x: [
            *(f(x, [1, -1]) for f in (paddle.sum, paddle.mean, paddle.max, paddle.min)),
            *(f(x) for f in (paddle.sum, paddle.mean, paddle.argmax)),
            *(f(x > 1, 1, keepdim=True) for f in (paddle.any, paddle.all, paddle.sum)),
            paddle.prod(x, 1),
            paddle.logsumexp(x, 2),
            paddle.argmax(x, 1, keepdim=True, dtype="int32"),
            paddle.argmin(x, -1),
            paddle.cumsum(x, 2),
            *paddle.topk(x, 3, axis=2),
            paddle.argsort(x, 1, descending=True),
        ],
        MAP,
    ),
    "movement": (
        lambda x: [
            x.flatten(1, 2),
            x.unsqueeze([0, -1]).squeeze([0, 1]),
            x[:1].squeeze(),
            paddle.concat([x, x * 2], -2),
            paddle.stack([x, x * 2], -1),
            *paddle.split(x, [2, -1, 3], 3),
            *paddle.split(x, 2, 1),
            *paddle.unstack(x),
            *paddle.unbind(x, 1),
            *(x[1, -3:, :100], x[:, ::-1, 5:1:-2, 1::3], x[..., -1]),
            paddle.strided_slice(x, [3], [5], [-1], [-2]),
            paddle.tile(x, [2, 1, 2]),
            paddle.expand(x[:, :1], [3, -1, 5, -1, -1]),
            paddle.expand_as(x[0, 0], x),
            paddle.roll(x, [2, -3], [2, 3]),
            paddle.flip(x, [1, 3]),
            F.pixel_shuffle(x, 2),
            F.channel_shuffle(x, 2),
            *(F.pad(x, [1, 2, 3, 0], mode) for mode in ("reflect", "replicate", "circular")),
            F.pad(x, [1, 2, 3, 0], value=2),
            F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]),
            *paddle.meshgrid(x[0, 0, 0], x[0, 0, :, 0]),
            *(paddle.tril(x, 1), paddle.triu(x, -1)),
            paddle.repeat_interleave(x, 2, 1),
        ],
        MAP,
    ),
    "constants": (
        lambda x: [
            x + paddle.linspace(0, 1, 9) + paddle.arange(1, 5.5, 0.5, "float32"),
            x + paddle.eye(7, 9) + paddle.to_tensor(np.arange(9, dtype="float32")),
            paddle.full_like(x, 3, "int32") + paddle.numel(x).astype("int32"),
        ],
        MAP,
    ),
    "indexing": (
        lambda x, i: [
            paddle.gather(x, whole(i[0], 7), 2),
            paddle.index_select(x, whole(i[0], 9), 3),
            paddle.gather_nd(x, whole(i, 2)),
            paddle.index_sample(x[0, :2, 0], whole(i, 9)),
            paddle.take_along_axis(x[0, :2, 0], whole(i, 9), 1),
            paddle.scatter(x[0], paddle.to_tensor([2, 0]), x[1, :2]),
            paddle.scatter(x[0], paddle.to_tensor([2, 2]), x[1, :2], overwrite=False),
            paddle.scatter_nd_add(x, whole(i, 2), x[0, :2, 0]),
            F.one_hot(whole(i, 5), 5),
            paddle.nonzero(x > 1),
            paddle.masked_select(x, x > 1),
        ],
        MAP,
        (2, 3),
    ),
    "warping": (
        lambda x, grid: [
            F.grid_sample(x, grid, mode, edge, corners)
            for mode in ("bilinear", "nearest")
            for edge in ("zeros", "border", "reflection")
            for corners in (False, True)
        ],
        MAP,
        (2, 3, 5, 2),
    ),
    "deforming": (
        lambda x, offsets, mask: [
            ops.DeformConv2D(4, 6, 3, 2, 1, deformable_groups=2)(x, offsets, mask),
            ops.DeformConv2D(4, 6, 3, 2, 1, groups=2)(x, offsets[:, :18]),
        ],
        MAP,
        (2, 36, 4, 5),
        (2, 18, 4, 5),
    ),
    "resizes": (resizes, MAP),
    "shape_arithmetic": (shape_arithmetic, OPEN),
    "assignments": (assignments, MAP),
    "encoder": (encoder, (-2, -11), (-2, -11)),
    "recurrent": (recurrent, (-2, -4, 5)),
    "branches": (branches, MAP),
    "loop": (loop, MAP),
    "yolo": (yolo, (2, 16, 3, 4)),
    "matrix_nms": (matrix_nms, (2, 30, 4), (2, 3, 30)),
    "multiclass_nms": (multiclass_nms, (2, 30, 4), (2, 3, 30)),
    "priors": (priors, MAP, (2, 252, 4)),
}


def declared(shape):
    return [max(size, -1) for size in shape]


def record(path, feeds, results):
    np.savez(f"{path}.inputs.npz", **feeds)
    np.savez(f"{path}.outputs.npz", *results)


def save_case(path, random, function, *shapes):
    feeds = {f"x{i}": random.standard_normal(np.abs(s), "float32") for i, s in enumerate(shapes)}
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        inputs = [paddle.static.data(x, declared(s)) for x, s in zip(feeds, shapes, strict=True)]
        outputs = list(function(*inputs))
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        for parameter in main.global_block().all_parameters():  # Many start as zeros or ones.
            tensor = paddle.static.global_scope().find_var(parameter.name).get_tensor()
            noise = random.uniform(0, 0.2, tensor.shape()).astype("float32")
            tensor.set(np.array(tensor) + noise, paddle.CPUPlace())
        record(path, feeds, executor.run(main, feeds, outputs))
        paddle.static.save_inference_model(str(path), inputs, outputs, executor, program=main)


def save_network(path, random, network):
    x = random.standard_normal((2, 3, 64, 64), "float32")
    for _ in range(20):  # For the batch norms' statistics, without which the signal dies away.
        network(paddle.to_tensor(x))
    network.eval()
    record(path, {"x": x}, [network(paddle.to_tensor(x)).numpy()])
    paddle.jit.save(network, str(path), [paddle.static.InputSpec([-1, 3, 64, 64], name="x")])


if __name__ == "__main__":
    folder, names = Path(sys.argv[1]), sys.argv[2:]
    paddle.seed(0)
    for name in names:
        if name in CASES:
            paddle.enable_static()
            save_case(folder / name, np.random.default_rng(0), *CASES[name])
        else:
            paddle.disable_static()
            save_network(folder / name, np.random.default_rng(0), getattr(models, name)())
