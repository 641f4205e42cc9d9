"""Convolution and pooling."""

from collections.abc import Sequence
from functools import partial

from edgekiln.frontends import regions
from edgekiln.frontends import windows as sliding
from edgekiln.frontends.addressing import row_numbers
from edgekiln.frontends.axes import resolve_axis
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.transposed import convolve_transposed, uncropped_length
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.symbolic import Dim, ceil_div

_MOST_BINS = 256


def _per_axis(node: Node, name: str, count: int, usual: int) -> list[int]:
    values = node.attributes.integers(name, ()) or [usual] * count
    require(len(values) == count, f"{name} {values} must have {count} elements")
    return values


def _declared(node: Node, kernel: Sequence[Dim]) -> tuple[list[Window], str]:
    """The window along each spatial axis with any explicit padding, and the `auto_pad` mode."""
    modes = ["explicit", "notset", "valid", "same_upper", "same_lower"]
    mode, x = node.attributes.choice("auto_pad", modes, "explicit"), node.input()
    sizes, rank = [fixed(size, "the kernel's size") for size in kernel], len(kernel)
    require(rank and x.rank == 2 + rank, f"a {rank}-D window does not fit {x.type}")
    strides, dilations = (_per_axis(node, name, rank, 1) for name in ("strides", "dilations"))
    require(min(sizes + strides + dilations) >= 1, "a size, a stride or a dilation is under 1")
    before, after = (
        _per_axis(node, name, rank, 0) if mode in modes[:2] else [0] * rank
        for name in ("pads_begin", "pads_end")
    )
    return list(map(Window, sizes, strides, dilations, before, after)), mode


def _padded(node: Node, kernel: Sequence[Dim]) -> list[Window]:
    windows, mode = _declared(node, kernel)
    refuse_if(any(min(w.before, w.after) < 0 for w in windows), "negative padding is not supported")
    if not mode.startswith("same"):
        return windows
    same = partial(sliding.pad_to_same, odd_cell_last=mode == "same_upper")
    return list(map(same, windows, node.input().shape[2:]))


def _weights(node: Node) -> tuple[Tensor, int]:
    """With any axis of groups merged into the next, and how many groups there are."""
    weights = node.floats(1)
    if not node.kind.startswith("group"):
        return weights, 1
    groups, each, *rest = weights.shape
    require(groups != 0, "it has no groups")
    return weights.reshape(groups * each, *rest), fixed(groups, "the number of groups")


@converts("Convolution", "GroupConvolution")
def convolution(node: Node) -> Tensor:
    weights, groups = _weights(node)
    return sliding.convolve(node.floats(), weights, _padded(node, weights.shape[2:]), groups)


@converts("ConvolutionBackpropData", "GroupConvolutionBackpropData")
def transposed_convolution(node: Node) -> Tensor:
    x, (weights, groups) = node.floats(), _weights(node)
    windows, mode = _declared(node, weights.shape[2:])
    extras = _per_axis(node, "output_padding", len(windows), 0)
    windows = [w._replace(after=w.after - extra) for w, extra in zip(windows, extras, strict=True)]
    if node.has_input(2):
        lengths = node.dims(2, "output shape")
        require(len(lengths) == len(windows), f"the output shape {lengths} does not fit {x.type}")
        windows = list(map(partial(_cropped, mode), windows, x.shape[2:], extras, lengths))
    return convolve_transposed(x, weights, windows, groups)


def _cropped(mode: str, window: Window, extent: Dim, extra: int, length: Dim) -> Window:
    """A transposed convolution's window, with the crop that leaves `length` as its padding."""
    excess = fixed(uncropped_length(window, extent) - length, "the crop")
    if mode.startswith("same"):
        total = max(excess + extra, 0)
        window = sliding.share_padding(window, total, odd_cell_last=mode == "same_lower")
    return window._replace(after=excess - window.before)


@converts("DeformableConvolution", since=8)
def deformable_convolution(node: Node) -> Tensor:
    given, (x, offsets, weights) = node.attributes, map(node.floats, range(3))
    pads_zeros = given.flag("bilinear_interpolation_pad", False)
    refuse_if(not pads_zeros, "it is supported only with bilinear_interpolation_pad")
    groups, shifts = given.integer("group", 1), given.integer("deformable_group", 1)
    windows = _padded(node, weights.shape[2:])
    return regions.convolve_deformably(
        x, weights, offsets, node.optional(3), windows, groups, shifts
    )


def _pooling(node: Node) -> list[Window]:
    """The windows, padded further if a last partial step counts."""
    windows, extents = _padded(node, node.attributes.integers("kernel")), node.input().shape[2:]
    rounding = node.attributes.choice("rounding_type", ["floor", "ceil", "ceil_torch"], "floor")
    if rounding == "floor" or node.attributes.text("auto_pad", "").lower().startswith("same"):
        return windows
    return list(
        map(_rounded_up if rounding == "ceil" else sliding.pad_to_ceiling, windows, extents)
    )


def _rounded_up(window: Window, extent: Dim) -> Window:
    """Like `pad_to_ceiling`, but a last window counts even if it starts beyond the data."""
    usual = sliding.pad_to_ceiling(window, extent)
    longest = window._replace(after=window.after + window.stride - 1)
    return usual if usual.positions(extent) == longest.positions(extent) else longest


@converts("MaxPool")
def max_pool(node: Node) -> list[Tensor]:
    x, windows = node.input(), _pooling(node)
    y = sliding.pool(x, "max", windows)
    if not node.is_read(1):
        return [y]
    first = resolve_axis(node.attributes.integer("axis", 0), x.rank)
    labels = row_numbers([x.positions(axis) for axis in range(first, x.rank)], x.shape[first:])
    found = sliding.label_of_maximum(x, y, labels.broadcast(x.shape), windows)
    return [y, found.cast(node.dtype("index_element_type", "i64"))]


@converts("AvgPool")
def average_pool(node: Node) -> Tensor:
    """If there is padding and it counts, so does any part of a window that overhangs it."""
    windows, unrounded = _pooling(node), _padded(node, node.attributes.integers("kernel"))
    has_padding = any(w.before != 0 or w.after != 0 for w in unrounded)
    skips_padding = node.attributes.flag("exclude-pad") or not has_padding
    counted = [(0, 0) if skips_padding else (w.before, w.after) for w in windows]
    return sliding.average(node.floats(), windows, counted)


@converts("AdaptiveAvgPool", "AdaptiveMaxPool")
def adaptive_pool(node: Node) -> Tensor:
    refuse_if(node.is_read(1), "its positions are not supported")
    x, sizes = node.floats(), node.integers(1, "output shape")
    require(len(sizes) == x.rank - 2 > 0 and min(sizes) >= 1, f"{sizes} do not fit {x.type}")

    def pooled(x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.mean(axes) if node.kind == "adaptiveavgpool" else x.reduce("max", axes)

    x = pooled(x, [axis for axis, size in enumerate(sizes, 2) if size == 1])
    for axis, size in enumerate(sizes, 2):
        extent = fixed(x.shape[axis], "a pooled axis")
        if extent % size == 0 and extent != size:
            bins = x.reshape(*x.shape[:axis], size, extent // size, *x.shape[axis + 1 :])
            x = pooled(bins, [axis + 1]).squeeze([axis + 1])
        elif extent != size:
            refuse_if(size > _MOST_BINS, f"over {_MOST_BINS} uneven bins are not supported")
            spans = ((i * extent // size, ceil_div((i + 1) * extent, size)) for i in range(size))
            x = concat([pooled(x.slice(axis, a, b - a), [axis]) for a, b in spans], axis)
    return x
