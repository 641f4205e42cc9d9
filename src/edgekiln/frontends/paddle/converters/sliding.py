"""Convolutions, and the windows that they share with pools."""

from collections.abc import Sequence

from edgekiln.frontends import windows as sliding
from edgekiln.frontends.paddle.converters.registry import converts
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.regions import convolve_deformably
from edgekiln.frontends.tensor import Tensor, concat
from edgekiln.frontends.transposed import convolve_transposed, uncropped_length
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.symbolic import Dim


def _per_axis(node: Node, name: str, count: int, least: int) -> list[int]:
    """A list whose default is also its least value."""
    values = node.integers(name) or [least] * count
    require(len(values) == count and min(values) >= least, f"its {name} cannot be {values}")
    return values


def windows_of(node: Node, x: Tensor, kernel: Sequence[Dim]) -> list[Window]:
    """The window along each spatial axis of a channel-first tensor."""
    sizes, rank = [fixed(size, "its kernel") for size in kernel], len(kernel)
    require(
        rank and x.rank == 2 + rank and min(sizes) >= 1,
        f"a kernel of {sizes} does not fit {x.type}",
    )
    strides, dilations = _per_axis(node, "strides", rank, 1), _per_axis(node, "dilations", rank, 1)
    algorithm = node.choice("padding_algorithm", ["EXPLICIT", "VALID", "SAME"])
    if algorithm == "SAME":  # Which also undoes any dilation.
        return [
            sliding.pad_to_same(Window(size, stride, 1, 0, 0), extent, odd_cell_last=True)
            for size, stride, extent in zip(sizes, strides, x.shape[2:], strict=True)
        ]
    if algorithm == "VALID":
        before = after = [0] * rank
    elif len(node.integers("paddings")) == 2 * rank:
        pads = _per_axis(node, "paddings", 2 * rank, 0)
        before, after = (
            (pads[:rank], pads[rank:]) if node.kind == "unfold" else (pads[::2], pads[1::2])
        )
    else:
        before = after = _per_axis(node, "paddings", rank, 0)
    return list(map(Window, sizes, strides, dilations, before, after))


@converts(
    *(f"{x}{y}" for x in ("conv2d", "conv3d", "depthwise_conv2d") for y in ("", "_transpose")),
    inputs="Input Filter output_size",
    outputs="Output",
)
def convolution(node: Node) -> Tensor:
    x, weights = node.channels_first(node.floats("Input")), node.floats("Filter")
    windows, groups = windows_of(node, x, weights.shape[2:]), node.integer("groups", default=1)
    require(groups >= 1, f"it has {groups} groups")
    if node.kind.endswith("_transpose"):
        y = convolve_transposed(x, weights, _cropped(node, x, windows), groups)
    else:
        y = sliding.convolve(x, weights, windows, groups)
    bias = node.optional("Bias")
    return node.in_own_layout(y + bias.reshape(y.shape[1]).along(1, y.rank) if bias else y)


def _cropped(node: Node, x: Tensor, windows: Sequence[Window]) -> list[Window]:
    """A transposed convolution's windows. A longer result grows at its end."""
    if lengths := node.dims("output_size"):
        return [
            w._replace(after=fixed(uncropped_length(w, extent) - w.before - length, "the crop"))
            for w, extent, length in zip(windows, x.shape[2:], lengths, strict=True)
        ]
    extras = _per_axis(node, "output_padding", len(windows), 0)
    return [w._replace(after=w.after - extra) for w, extra in zip(windows, extras, strict=True)]


@converts(
    "deformable_conv", "deformable_conv_v1", inputs="Input Offset Filter Mask", outputs="Output"
)
def deformable_convolution(node: Node) -> Tensor:
    x, weights, offsets = node.floats("Input", rank=4), node.floats("Filter"), node.floats("Offset")
    windows = windows_of(node, x, weights.shape[2:])
    groups = node.integer("groups"), node.integer("deformable_groups")
    return convolve_deformably(x, weights, offsets, node.optional("Mask"), windows, *groups)


@converts("unfold", outputs="Y")
def unfold(node: Node) -> Tensor:
    x = node.floats(rank=4)
    rows, columns = windows_of(node, x, node.integers("kernel_sizes"))
    lines = [sliding.tapped(x, 2, rows, tap) for tap in range(rows.size)]
    taps = [sliding.tapped(line, 3, columns, tap) for line in lines for tap in range(columns.size)]
    batch, channels, height, width = taps[0].shape
    stacked = concat([tap.reshape(batch, channels, 1, height * width) for tap in taps], 2)
    return stacked.reshape(batch, channels * len(taps), height * width)
