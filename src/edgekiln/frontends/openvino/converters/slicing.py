"""Operations that cut a tensor along its axes, or add to its edges."""

from functools import reduce

from edgekiln import ops
from edgekiln.frontends import limits, padding, shaping, slicing
from edgekiln.frontends.axes import resolve_axes, resolve_axis
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, apply_many
from edgekiln.ir import TensorType, require
from edgekiln.symbolic import lower, maximum, minimum

_MASKS = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"


@converts("Slice")
def plain_slice(node: Node) -> Tensor:
    x, starts, ends = node.input(), node.dims(1, "starts"), node.dims(2, "stops")
    steps = node.integers(3, "steps")
    axes = node.integers(4, "axes") if node.has_input(4) else range(len(starts))
    require(len(starts) == len(ends) == len(steps) == len(axes), "its lists differ in length")
    for subscript in zip(resolve_axes(axes, x.rank), starts, ends, steps, strict=True):
        x = slicing.sliced(x, *subscript)
    return x


@converts("StridedSlice")
def strided_slice(node: Node) -> Tensor:
    starts, ends = node.dims(1, "begin"), node.dims(2, "end")
    steps = node.integers(3, "strides") if node.has_input(3) else [1] * len(starts)

    def bits(name: str) -> int:
        flags = node.attributes.integers(name, ())[: len(starts)]
        require(set(flags) <= {0, 1}, f"its {name} is {flags}")
        return sum(flag << place for place, flag in enumerate(flags))

    masks = slicing.Masks(*map(bits, _MASKS))
    steps = [1 if masks.single >> place & 1 else step for place, step in enumerate(steps)]
    return slicing.subscripted(node.input(), starts, ends, steps, masks)


@converts("Split")
def split_evenly(node: Node) -> list[Tensor]:
    count, x, axis = node.attributes.integer("num_splits"), node.input(), node.axis(1)
    require(0 < count == len(node.layer.ports), f"it must have {count} outputs")
    return apply_many(ops.Split(axis, (x.shape[axis] // count,) * count), x)


@converts("VariadicSplit")
def split(node: Node) -> list[Tensor]:
    x, axis, sizes = node.input(), node.axis(1), node.dims(2, "lengths")
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[axis] - sum(sizes) - 1
    return apply_many(ops.Split(axis, tuple(sizes)), x)


@converts("Pad")
def pad(node: Node) -> Tensor:
    mode = node.attributes.choice("pad_mode", ["constant", "edge", "reflect", "symmetric"])
    x, before, after = node.input(), node.dims(1, "padding"), node.dims(2, "padding")
    require(len(before) == len(after) == x.rank, f"its padding does not fit {x.type}")
    limits.check_tensor(
        TensorType(x.dtype, tuple(map(sum, zip(x.shape, before, after, strict=True))))
    )
    fill = node.input(3).reshape() if node.has_input(3) else x.scalar(0)
    value = fill if fill.data is None or fill.is_symbolic else fill.data.item()
    # Unlike ONNX's, it mirrors the whole tensor, and only then crops.
    added, cropped = (
        [[limit(width, 0) for width in side] for side in (before, after)]
        for limit in (maximum, minimum)
    )
    return padding.padded(
        padding.padded(x, added[0], added[1], mode, value), cropped[0], cropped[1]
    )


@converts("Reverse")
def reverse(node: Node) -> Tensor:
    x = node.input()
    if node.attributes.choice("mode", ["index", "mask"]) == "index":
        axes = node.axes(1)
    else:
        axes = [axis for axis, is_chosen in enumerate(node.reals(1, "mask")) if is_chosen]
    return reduce(Tensor.flipped, axes, x)


@converts("Roll")
def roll(node: Node) -> Tensor:
    x, shifts, axes = node.input(), node.integers(1, "shift"), node.integers(2, "axes")
    require(len(shifts) in (1, len(axes)), "its lists differ in length")
    for listed, shift in zip(axes, shifts * len(axes), strict=False):
        axis = resolve_axis(listed, x.rank)
        extent = x.shape[axis]
        cut = (
            -shift
            if lower(extent) >= abs(shift)
            else -shift % max(fixed(extent, "a short axis"), 1)
        )
        x = shaping.join(
            [slicing.sliced(x, axis, cut, None), slicing.sliced(x, axis, None, cut)], axis
        )
    return x
