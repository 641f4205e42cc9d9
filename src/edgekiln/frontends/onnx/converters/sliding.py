"""Convolution and pooling. One spatial axis is treated as a map of height 1."""

from collections.abc import Sequence

from edgekiln.frontends import windows as sliding
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.transposed import convolve_transposed, uncropped_length
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.symbolic import Dim


def _per_axis(node: Node, name: str, count: int, least: int) -> list[int]:
    """A list attribute whose default is also its least value."""
    values = node.integers(name, ()) or [least] * count
    require(len(values) == count, f"{name} {values} must have {count} elements")
    require(min(values) >= least, f"{name} {values} must be at least {least}")
    return values


def _windows(node: Node, kernel: Sequence[int]) -> tuple[list[Window], str]:
    """The window along each spatial axis with its explicit padding, and the `auto_pad` mode."""
    rank = len(kernel)
    require(rank and min(kernel) >= 1, f"the kernel has the shape {list(kernel)}")
    refuse_if(rank > 2, f"{rank}-D windows are not supported")
    strides, dilations = _per_axis(node, "strides", rank, 1), _per_axis(node, "dilations", rank, 1)
    pads = _per_axis(node, "pads", 2 * rank, 0)
    mode = node.choice("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    require(mode == "NOTSET" or not any(pads), f"it has both pads and auto_pad {mode}")
    return list(map(Window, kernel, strides, dilations, pads[:rank], pads[rank:])), mode


def _padded(x: Tensor, windows: Sequence[Window], mode: str) -> list[Window]:
    if not mode.startswith("SAME"):
        return list(windows)
    return [
        sliding.pad_to_same(window, extent, odd_cell_last=mode == "SAME_UPPER")
        for window, extent in zip(windows, x.shape[2:], strict=True)
    ]


def _data(node: Node, windows: Sequence[Window]) -> Tensor:
    x = node.input()
    require(x.rank == 2 + len(windows), f"a {len(windows)}-D window does not fit {x.type}")
    return x


def _as_map(x: Tensor) -> Tensor:
    return x if x.rank == 4 else x.reshape(*x.shape[:2], 1, x.shape[2])


def _as_pair(windows: Sequence[Window]) -> list[Window]:
    return [sliding.POINT, *windows][-2:]


def _with_rank_of(x: Tensor, y: Tensor) -> Tensor:
    return y if x.rank == 4 else y.squeeze([2])


@converts("Conv", "ConvTranspose")
def convolution(node: Node) -> Tensor:
    groups, weights = node.integer("group", 1), node.input(1)
    require(groups >= 1, f"it has {groups} groups")
    refuse_if(not weights.dtype.is_float, "integer convolution is not supported")
    kernel = [fixed(dim, "the shape of the weights") for dim in weights.shape][2:]
    stated = node.integers("kernel_shape", kernel)
    require(stated == kernel, f"kernel_shape {stated} does not fit the weights {weights.type}")
    windows, mode = _windows(node, kernel)
    x = _data(node, windows)
    if node.op_type == "Conv":
        windows, convolve = _padded(x, windows, mode), sliding.convolve
    else:
        windows, convolve = _cropped(node, x, windows, mode), convolve_transposed
    y = convolve(_as_map(x), _as_map(weights), _as_pair(windows), groups)
    if bias := node.optional(2):
        require(bias.shape == y.shape[1:2], f"the bias {bias.type} does not fit {y.type}")
        y += bias.along(1, 4)
    return _with_rank_of(x, y)


def _cropped(node: Node, x: Tensor, windows: Sequence[Window], mode: str) -> list[Window]:
    """A transposed convolution's windows, with what is cropped from each end as their padding."""
    extents = x.shape[2:]
    extras = _per_axis(node, "output_padding", len(windows), 0)
    lengths: list[Dim] = [*node.integers("output_shape", ())]
    if len(lengths) == x.rank:  # Some exporters include the batch and the channels.
        del lengths[:2]
    if not lengths and mode.startswith("SAME"):
        lengths = [extent * window.stride for extent, window in zip(extents, windows, strict=True)]
    if not lengths:
        return [w._replace(after=w.after - extra) for w, extra in zip(windows, extras, strict=True)]
    require(len(lengths) == len(windows), f"output_shape {lengths} does not fit {x.type}")
    cropped = []
    for window, extent, extra, length in zip(windows, extents, extras, lengths, strict=True):
        excess = fixed(uncropped_length(window, extent) - length, "the crop")
        # A result that is too short grows at its end only.
        total = max(excess + extra, 0)
        window = sliding.share_padding(window, total, odd_cell_last=mode == "SAME_UPPER")
        cropped.append(window._replace(after=excess - window.before))
    return cropped


def _pooling(node: Node) -> tuple[Tensor, list[Window], list[Window]]:
    """The input, its windows as declared, and the same padded further for `ceil_mode`."""
    windows, mode = _windows(node, node.integers("kernel_shape"))
    rounds_up = node.flag("ceil_mode")
    x = _data(node, windows)
    declared = windows = _padded(x, windows, mode)
    if rounds_up and mode == "NOTSET":  # The automatic modes give the same size either way.
        windows = list(map(sliding.pad_to_ceiling, windows, x.shape[2:]))
    return x, _as_pair(declared), _as_pair(windows)


@converts("MaxPool")
def max_pool(node: Node) -> Tensor:
    node.ignore("storage_order")  # It orders the indices, an output that is refused.
    x, _, windows = _pooling(node)
    return _with_rank_of(x, sliding.pool(_as_map(x), "max", windows))


@converts("AveragePool")
def average_pool(node: Node) -> Tensor:
    counts_padding = node.flag("count_include_pad")
    x, declared, windows = _pooling(node)
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    counted = [(w.before, w.after) if counts_padding else (0, 0) for w in declared]
    return _with_rank_of(x, sliding.average(_as_map(x), windows, counted))
