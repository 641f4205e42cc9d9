"""Convolution and pooling."""

from collections.abc import Sequence
from functools import reduce

from edgekiln.dtypes import DType
from edgekiln.frontends import windows as sliding
from edgekiln.frontends.addressing import row_numbers, scatter_rows
from edgekiln.frontends.onnx.converters.registry import converts
from edgekiln.frontends.onnx.node import Node
from edgekiln.frontends.refusal import fixed, refuse_if
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.transposed import convolve_transposed, uncropped_length
from edgekiln.ir import require
from edgekiln.ops import Window
from edgekiln.symbolic import Dim, lower, product


def _per_axis(node: Node, name: str, count: int, least: int) -> list[int]:
    """A list attribute whose default is also its least value."""
    values = node.integers(name, ()) or [least] * count
    require(len(values) == count, f"{name} {values} must have {count} elements")
    require(min(values) >= least, f"{name} {values} must be at least {least}")
    return values


def declared_windows(node: Node, kernel: Sequence[int]) -> tuple[list[Window], str]:
    """The window along each spatial axis with its explicit padding, and the `auto_pad` mode."""
    rank = len(kernel)
    require(rank and min(kernel) >= 1, f"the kernel has the shape {list(kernel)}")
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


def _require_fit(x: Tensor, windows: Sequence[Window]) -> None:
    require(x.rank == 2 + len(windows), f"a {len(windows)}-D window does not fit {x.type}")


def kernel_of(node: Node, weights: Tensor) -> list[int]:
    kernel = [fixed(dim, "the shape of the weights") for dim in weights.shape][2:]
    stated = node.integers("kernel_shape", kernel)
    require(stated == kernel, f"kernel_shape {stated} does not fit the weights {weights.type}")
    return kernel


def convolved(node: Node, x: Tensor, weights: Tensor, *, transposed: bool = False) -> Tensor:
    """The convolution that the node's attributes describe."""
    groups = node.integer("group", 1)
    require(groups >= 1, f"it has {groups} groups")
    windows, mode = declared_windows(node, kernel_of(node, weights))
    _require_fit(x, windows)
    if transposed:
        return convolve_transposed(x, weights, _cropped(node, x, windows, mode), groups)
    return sliding.convolve(x, weights, _padded(x, windows, mode), groups)


def biased(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    require(bias.shape == y.shape[1:2], f"the bias {bias.type} does not fit {y.type}")
    return y + bias.along(1, y.rank)


@converts("Conv", "ConvTranspose")
def convolution(node: Node) -> Tensor:
    weights = node.input(1)
    require(weights.dtype.is_float, f"it takes floats, not {weights.dtype.value}")
    y = convolved(node, node.input(), weights, transposed=node.op_type == "ConvTranspose")
    return biased(y, node.optional(2))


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
    windows, mode = declared_windows(node, node.integers("kernel_shape"))
    rounds_up = node.flag("ceil_mode")
    x = node.input()
    _require_fit(x, windows)
    declared = windows = _padded(x, windows, mode)
    if rounds_up and mode == "NOTSET":  # The automatic modes give the same size either way.
        windows = list(map(sliding.pad_to_ceiling, windows, x.shape[2:]))
    return x, declared, windows


@converts("MaxPool")
def max_pool(node: Node) -> list[Tensor]:
    is_column_major = node.flag("storage_order")
    x, _, windows = _pooling(node)
    y = sliding.pool(x, "max", windows)
    if not any(node.outputs[1:]):
        return [y]
    axes = [0, 1, *range(2, x.rank)[:: -1 if is_column_major else 1]]
    labels = row_numbers([x.positions(axis) for axis in axes], tuple(x.shape[a] for a in axes))
    return [y, sliding.label_of_maximum(x, y, labels, windows).cast(DType.i64)]


@converts("AveragePool")
def average_pool(node: Node) -> Tensor:
    counts_padding = node.flag("count_include_pad")
    x, declared, windows = _pooling(node)
    require(x.dtype.is_float, f"it takes floats, not {x.dtype.value}")
    # ONNX counts such an overhang, and runtimes do not. Without dilation, exporters settle it.
    is_disputed = counts_padding and declared != windows and any(w.dilation > 1 for w in windows)
    refuse_if(is_disputed, "count_include_pad is ambiguous where a dilated window overhangs")
    counted = [(w.before, w.after) if counts_padding else (0, 0) for w in declared]
    return sliding.average(x.widened(), windows, counted).cast(x.dtype)


@converts("LpPool", "GlobalLpPool")
def norm_pool(node: Node) -> Tensor:
    order = node.integer("p", 2)
    require(order >= 1, f"p is {order}")
    windows = _pooling(node)[2] if node.op_type == "LpPool" else None
    x = node.input()
    require(x.dtype.is_float and x.rank >= 2, f"expected floats with channels, not {x.type}")
    powers = abs(x.widened()).map("pow", order)
    sums = (
        sliding.pool(powers, "sum", windows) if windows else powers.reduce("sum", range(2, x.rank))
    )
    return sums.map("pow", 1 / order).cast(x.dtype)


@converts("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    windows, _ = declared_windows(node, node.integers("kernel_shape"))
    x, indices = node.inputs(2)
    _require_fit(x, windows)
    require(indices.shape == x.shape, f"the indices {indices.type} do not fit {x.type}")
    pairs = zip(windows, x.shape[2:], strict=True)
    shape = [*x.shape[:2], *(uncropped_length(w, n) - w.before - w.after for w, n in pairs)]
    if node.has_input(2):
        shape = node.dims(2, "output shape")
    require(len(shape) == x.rank and min(map(lower, shape)) >= 0, f"its output would be {shape}")
    rows = indices.as_positions(product(shape), from_end=False)
    return scatter_rows(x.full(tuple(shape), 0), x.rank, rows, x, "replace")


@converts("Col2Im")
def columns_to_image(node: Node) -> Tensor:
    extents, kernel = node.dims(1, "image shape"), node.dims(2, "block shape")
    windows, _ = declared_windows(node, [fixed(size, "the block shape") for size in kernel])
    x = node.input()
    require(x.rank == 3 and len(extents) == len(windows), f"cannot fold {x.type} to {extents}")
    counts = [window.positions(extent) for window, extent in zip(windows, extents, strict=True)]
    y = x.reshape(x.shape[0], x.shape[1] // product(kernel), *kernel, *counts)
    place = 1 + len(windows)  # Each step removes one axis of taps, so this stays the next one's.
    for window, extent in zip(windows, extents, strict=True):
        taps = ((tap, y.slice(2, tap, 1).squeeze([2])) for tap in range(window.size))
        y = reduce(Tensor.__add__, [sliding.spread(t, place, window, i, extent) for i, t in taps])
    return y
