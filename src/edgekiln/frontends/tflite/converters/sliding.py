"""Convolution and pooling. TFLite's maps are NHWC and the core's NCHW, so each is transposed."""

import struct
from collections.abc import Sequence

from edgekiln.frontends import windows as sliding
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.tflite import options
from edgekiln.frontends.tflite.converters.activations import activated
from edgekiln.frontends.tflite.converters.products import biased
from edgekiln.frontends.tflite.converters.registry import converts
from edgekiln.frontends.tflite.node import Node
from edgekiln.frontends.transposed import convolve_transposed, uncropped_length
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.symbolic import Dim, maximum

_ConvSettings = options.Conv | options.DepthwiseConv

_SAME, _VALID = 0, 1
_LONGEST_REACH = 1 << 16
_MOST_PHASES = 1 << 12


def channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 3, 1)


def _windows(
    size: Sequence[Dim], strides: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> list[Window]:
    kernel = [fixed(dim, "the window's size") for dim in size]
    require(min(*kernel, *strides, *dilations) >= 1, "window sizes and steps must be positive")
    windows = [Window(*axis, 0, 0) for axis in zip(kernel, strides, dilations, strict=True)]
    is_modest = all(max(w.reach, w.stride) <= _LONGEST_REACH for w in windows)
    require(is_modest, f"a window's reach or stride exceeds the limit of {_LONGEST_REACH}")
    return windows


def _padded(windows: Sequence[Window], extents: Sequence[Dim], padding: int) -> list[Window]:
    require(padding in (_SAME, _VALID), f"there is no padding mode {padding}")
    return [
        sliding.pad_to_same(window, extent, odd_cell_last=True) if padding == _SAME else window
        for window, extent in zip(windows, extents, strict=True)
    ]


@converts("CONV_2D", "DEPTHWISE_CONV_2D", weights=[1])
def convolution(node: Node) -> Tensor:
    settings, weights = settings_and_kernels(node, node.weights(1, rank=4))
    y = convolve(channels_first(node.floats(rank=4)), weights, settings)
    return activated(biased(channels_last(y), node, 2), settings.activation)


def settings_and_kernels(node: Node, weights: Tensor) -> tuple[_ConvSettings, Tensor]:
    """Of either kind of convolution. The weights come in the core's order."""
    if node.kind == "CONV_2D":
        return node.options(options.Conv), channels_first(weights)
    require(weights.shape[0] == 1, "the first axis of its weights must have size 1")
    return node.options(options.DepthwiseConv), weights.transpose(3, 0, 1, 2)


def convolve(x: Tensor, weights: Tensor, settings: _ConvSettings) -> Tensor:
    """With channels first."""
    require(weights.type.size != 0, "its weights are empty")
    groups = fixed(x.shape[1] // weights.shape[1], "the number of channels")
    windows = _windows(
        weights.shape[2:],
        (settings.stride_h, settings.stride_w),
        (settings.dilation_h, settings.dilation_w),
    )
    return sliding.convolve(x, weights, _padded(windows, x.shape[2:], settings.padding), groups)


@converts("CONV_3D")
def volume_convolution(node: Node) -> Tensor:
    settings, x = node.options(options.Conv3D), node.floats(rank=5).move_axis(-1, 1)
    weights = node.floats(1, rank=5).transpose(4, 3, 0, 1, 2)
    windows = _windows(
        weights.shape[2:],
        (settings.stride_d, settings.stride_h, settings.stride_w),
        (settings.dilation_d, settings.dilation_h, settings.dilation_w),
    )
    y = sliding.convolve(x, weights, _padded(windows, x.shape[2:], settings.padding), groups=1)
    return activated(biased(y.move_axis(1, -1), node, 2), settings.activation)


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def pool(node: Node) -> Tensor:
    settings, x = node.options(options.Pool), channels_first(node.floats(rank=4))
    windows, no_padding = pool_windows(x, settings), [(0, 0), (0, 0)]
    if node.kind == "MAX_POOL_2D":
        y = sliding.pool(x, "max", windows)
    elif node.kind == "AVERAGE_POOL_2D":
        y = sliding.average(x, windows, counted=no_padding)
    else:
        y = sliding.average(x * x, windows, counted=no_padding).map("sqrt")
    return activated(channels_last(y), settings.activation)


def pool_windows(x: Tensor, settings: options.Pool) -> list[Window]:
    """Over a map with channels first."""
    size, strides = (settings.filter_h, settings.filter_w), (settings.stride_h, settings.stride_w)
    return _padded(_windows(size, strides), x.shape[2:], settings.padding)


@converts("TRANSPOSE_CONV", weights=[1])
def transposed_convolution(node: Node) -> Tensor:
    settings, shape = node.options(options.TransposeConv), node.dims(0, "output shape")
    y = spread_to(shape, node.floats(2, rank=4), node.weights(1, rank=4), settings)
    return activated(biased(y, node, 3), settings.activation)


def spread_to(
    shape: Sequence[Dim], x: Tensor, weights: Tensor, settings: options.TransposeConv
) -> Tensor:
    """The transposed convolution that has this shape, with channels last."""
    fits = len(shape) == 4 and (shape[0], shape[3]) == (x.shape[0], weights.shape[0])
    require(fits, f"the output shape {shape} does not fit {x.type} and {weights.type}")
    # The crop is the padding of the convolution that leads from the result back to the input.
    windows = _windows(weights.shape[1:3], (settings.stride_h, settings.stride_w))
    windows = _padded(windows, shape[1:3], settings.padding)
    extents = tuple(map(Window.positions, windows, shape[1:3]))
    require(extents == x.shape[1:3], f"the output shape {shape} does not fit {x.type}")
    windows = [
        window._replace(after=fixed(uncropped_length(window, old) - window.before - new, "a crop"))
        for window, old, new in zip(windows, extents, shape[1:3], strict=True)
    ]
    return _spread(x, weights, windows)


@converts("Convolution2DTransposeBias", custom=True)
def mediapipe_transposed_convolution(node: Node) -> Tensor:
    """Its options are a C structure, in which the padding modes count from 1."""
    raw = node.operator.custom_options.tobytes()
    require(len(raw) >= 12, "its options are missing")
    refuse_if(any(raw[12:]), "options other than padding and strides are not supported")
    padding, stride_w, stride_h = struct.unpack_from("<3i", raw)
    require(padding - 1 in (_SAME, _VALID), f"there is no padding mode {padding}")
    x, weights = node.floats(rank=4), node.floats(1, rank=4)
    windows = _windows(weights.shape[1:3], (stride_h, stride_w))
    if padding - 1 == _SAME:
        windows = list(map(_cropped_as_mediapipe, windows, x.shape[1:3]))
    y = _spread(x, weights, windows)
    # MediaPipe computes the result's size, while LiteRT takes it from the file.
    declared = node.operator.outputs[0].shape
    is_disputed = x.shape == node.info(0).shape and y.shape != declared
    refuse_if(is_disputed, f"it declares the shape {list(declared)} but gives {y.type}")
    return biased(y, node, 2)


def _cropped_as_mediapipe(window: Window, extent: Dim) -> Window:
    total = maximum(0, window.size - (extent - 1) % window.stride - 1)
    return sliding.share_padding(window, fixed(total, "a crop"), odd_cell_last=True)


def _spread(x: Tensor, weights: Tensor, windows: Sequence[Window]) -> Tensor:
    phases = windows[0].stride * windows[1].stride
    require(phases <= _MOST_PHASES, f"its strides' product exceeds the limit of {_MOST_PHASES}")
    inputs_first = weights.transpose(3, 0, 1, 2)
    return channels_last(convolve_transposed(channels_first(x), inputs_first, windows, groups=1))
