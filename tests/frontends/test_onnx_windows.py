"""Convolution and pooling, swept over their geometry."""

from itertools import product

import numpy as np
import pytest

from edgekiln import ops
from edgekiln.passes import PORTABLE, run_passes
from tests.frontends.onnx_models import (
    assert_same,
    check,
    check_single,
    evaluate,
    floats,
    import_graph,
    model,
    node,
    ops_of,
    random,
    single,
)

AUTO_PADS = ["SAME_UPPER", "SAME_LOWER", "VALID"]


def geometries(count, seed):
    """Random windows of up to three axes, each with the extents of a map that it fits."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        rank = rng.choice([1, 2, 2, 3])
        kernel, strides, dilations = rng.integers(1, [[5], [5], [4]], (3, rank))
        window = {
            "kernel_shape": kernel.tolist(),
            "strides": strides.tolist(),
            "dilations": dilations.tolist(),
            "pads": rng.integers(0, np.tile(kernel, 2)).tolist(),
        }
        yield window, ((kernel - 1) * dilations + rng.integers(1, 8, rank)).tolist()


def automatic(window, auto_pad):
    """Kept to where onnxruntime is sound: it refuses dilation with automatic padding, and lets
    the padding go negative where a stride exceeds the kernel."""
    strides = np.minimum(window["strides"], window["kernel_shape"]).tolist()
    return window | {"strides": strides, "pads": None, "dilations": None, "auto_pad": auto_pad}


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_conv(groups):
    for window, extents in geometries(30, groups):
        x, weights = random(2, 4, *extents), random(8, 4 // groups, *window["kernel_shape"])
        check_single("Conv", x, weights, random(8), group=groups, **window)
        for auto_pad in AUTO_PADS:
            check_single("Conv", x, weights, group=groups, opset=7, **automatic(window, auto_pad))


@pytest.mark.parametrize(("auto_pad", "pads"), [("SAME_UPPER", (1, 2)), ("SAME_LOWER", (2, 1))])
def test_automatic_padding_allows_for_dilation(auto_pad, pads):
    proto = single(
        "Conv", (1, 1, 7), random(1, 1, 2), strides=[2], dilations=[3], auto_pad=auto_pad
    )
    (conv,) = ops_of(import_graph(proto), ops.Conv)
    assert (conv.before[1], conv.after[1]) == pads


def test_automatic_padding_is_never_negative():
    proto = single("Conv", (1, 1, 4), [[floats(1)]], strides=[4], auto_pad="SAME_UPPER")
    assert_same(evaluate(import_graph(proto), {"x": floats([[1, 2, 3, 4]])}), [floats([[1]])])


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_weights_may_arrive_at_run_time(op_type):
    feeds = {"x": random(1, 3, 6, 5), "w": random(3, 3, 3, 2), "b": random(3)}
    check(model([node(op_type, "x w b", "y", strides=[2, 2])], feeds), **feeds)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_conv_transpose(groups):
    rng = np.random.default_rng(groups)
    for window, extents in geometries(60, groups):
        x, weights = random(2, 4, *extents), random(4, 3, *window["kernel_shape"])
        extra = rng.integers(0, window["strides"]).tolist()
        bias = random(3 * groups)
        check_single(
            "ConvTranspose", x, weights, bias, group=groups, output_padding=extra, **window
        )


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_to_a_given_size(auto_pad):
    x, weights = random(1, 2, 4, 5), random(2, 3, 3, 4)
    window = {"strides": [2, 3], "auto_pad": auto_pad}
    check_single("ConvTranspose", x, weights, **window)
    check_single("ConvTranspose", x, weights, output_padding=[1, 2], **window)
    for size in product(range(7, 10), range(13, 17)):
        check_single("ConvTranspose", x, weights, output_shape=size, **window)


def test_conv_transpose_with_same_padding_fills_out_a_short_kernel():
    proto = single("ConvTranspose", (1, 1, 2), [[floats(2)]], strides=[2], auto_pad="SAME_UPPER")
    result = evaluate(import_graph(proto), {"x": floats([[1, 3]])})
    assert_same(result, [floats([[2, 0, 6, 0]])])


@pytest.mark.parametrize(("size", "pad", "convs"), [(2, 0, 1), (4, 1, 1), (3, 1, 4)])
def test_conv_transpose_multiplies_no_stuffed_zeros(size, pad, convs):
    x, weights = random(1, 2, 16, 16), random(2, 3, size, size)
    graph = check_single("ConvTranspose", x, weights, strides=[2, 2], pads=[pad] * 4)
    assert len(ops_of(graph, ops.Conv)) == convs
    assert graph.macs <= weights.size * 17 * 17


@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_max_pool(ceil_mode):
    for window, extents in geometries(80, ceil_mode):
        x = -np.abs(random(2, 2, *extents))  # Padding with zeros would show.
        check_single("MaxPool", x, ceil_mode=ceil_mode, **window)


@pytest.mark.parametrize(("ceil_mode", "include"), list(product([0, 1], [0, 1])))
def test_average_pool(ceil_mode, include):
    for window, extents in geometries(80, ceil_mode):
        x = random(2, 2, *extents)
        if ceil_mode and include:
            del window["dilations"]  # Their overhang is refused.
        check_single("AveragePool", x, ceil_mode=ceil_mode, count_include_pad=include, **window)


@pytest.mark.parametrize("auto_pad", AUTO_PADS)
def test_pooling_with_automatic_padding(auto_pad):
    for window, extents in geometries(30, 0):
        x, window = random(1, 2, *extents), automatic(window, auto_pad)
        check_single("MaxPool", x, opset=8, **window)
        check_single("AveragePool", x, opset=7, **window)
        check_single("AveragePool", x, count_include_pad=1, **window)


def test_a_uniform_average_is_scaled_by_a_scalar():
    graph = check_single("AveragePool", random(1, 1, 2, 2), kernel_shape=[3, 3], pads=[1] * 4)
    assert run_passes(graph, PORTABLE).outputs["y"].operands[1].constant.size == 1
