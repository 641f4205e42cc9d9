"""Resizing, and sampling at coordinates that are themselves data."""

import math

from edgekiln.frontends import limits, padding, regions, stretching, warping
from edgekiln.frontends.axes import resolve_axes
from edgekiln.frontends.dimensions import is_less
from edgekiln.frontends.openvino.converters.registry import converts
from edgekiln.frontends.openvino.node import Node
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.resizing import ROUNDINGS
from edgekiln.frontends.stretching import Method, Stretch
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import TensorType, require

_MODES = {
    "nearest": "nearest",
    "linear": "linear",
    "linear_onnx": "linear",
    "bilinear_pillow": "linear",
    "cubic": "cubic",
    "bicubic_pillow": "cubic",
}
_PILLOWS_SLOPE = -0.5


@converts("Interpolate")
def interpolate(node: Node) -> Tensor:
    x = _padded(node)
    stretches, method = _stretches(node, x), _method(node)
    if method.antialias:  # Pillow knows only sizes, so a scale counts as what it was rounded to.
        stretches = {
            a: stretching.to_size(s.extent, s.size) if s.size != 0 else s
            for a, s in stretches.items()
        }
    if method.rounding != "simple":
        return stretching.resize(x, stretches, method)
    # That rounds up along the axes that shrink, and down along the others.
    shrunk = {a: stretches.pop(a) for a, s in list(stretches.items()) if is_less(s.size, s.extent)}
    x = stretching.resize(x, shrunk, method._replace(rounding="ceil"))
    return stretching.resize(x, stretches, method._replace(rounding="floor"))


def _padded(node: Node) -> Tensor:
    x = node.input()
    before, after = (
        [*node.attributes.integers(name, ()), *[0] * x.rank][: x.rank]
        for name in ("pads_begin", "pads_end")
    )
    return padding.padded(x, before, after)


def _stretches(node: Node, x: Tensor) -> dict[int, Stretch]:
    by_scales, position, axes_position = False, 1, 2
    if node.opset >= 4:
        by_scales = (
            node.attributes.choice("shape_calculation_mode", ["sizes", "scales"]) == "scales"
        )
    if 4 <= node.opset < 11:  # It has both sizes and scales, of which the mode picks one.
        position, axes_position = 1 + by_scales, 3
        node.ignore_input(2 - by_scales)
    if node.has_input(axes_position):
        axes = resolve_axes(node.integers(axes_position, "axes"), x.rank)
    else:
        axes = resolve_axes(node.attributes.integers("axes", range(x.rank)), x.rank)
    require(node.input(position).type.size == len(axes), f"its sizes do not fit {len(axes)} axes")
    extents = [x.shape[axis] for axis in axes]
    if by_scales:
        scales = node.reals(position, "scales")
        require(all(0 < scale < math.inf for scale in scales), f"scales {scales} must be positive")
        stretches = map(stretching.by_scale, extents, scales)
    else:
        stretches = map(stretching.to_size, extents, node.dims(position, "sizes"))
    changed = {a: s for a, s in zip(axes, stretches, strict=True) if s.size != s.extent}
    shape = tuple(changed[a].size if a in changed else dim for a, dim in enumerate(x.shape))
    limits.check_tensor(TensorType(x.dtype, shape))
    return changed


def _method(node: Node) -> Method:
    given = node.attributes
    refuse_if(given.text("mode") == "area", "the mode 'area' is not supported")
    mode, slope = given.choice("mode", _MODES), given.real("cube_coeff", -0.75)
    require(math.isfinite(slope), f"cube_coeff is {slope}")
    if mode.endswith("pillow"):
        # The specification has it heed the coefficient, and OpenVINO on a CPU does not.
        is_disputed = mode == "bicubic_pillow" and slope != _PILLOWS_SLOPE
        refuse_if(is_disputed, f"a cube_coeff other than {_PILLOWS_SLOPE} is ambiguous in {mode!r}")
        return Method(_MODES[mode], slope=slope, antialias=True, exclude_outside=True)
    if node.opset < 4:
        coordinates = "align_corners" if given.flag("align_corners", True) else "asymmetric"
        return Method(_MODES[mode], coordinates, "simple" if mode == "nearest" else "floor")
    coordinates = given.choice(
        "coordinate_transformation_mode", stretching.COORDINATES, "half_pixel"
    )
    if mode == "nearest":
        rounding = given.choice("nearest_mode", [*ROUNDINGS, "simple"], "round_prefer_floor")
        return Method(mode, coordinates, rounding)
    # The specification has it blur, and OpenVINO on a CPU does not.
    is_disputed = mode == "linear" and given.flag("antialias", False)
    refuse_if(is_disputed, "antialias is ambiguous in the mode 'linear'")
    return Method(_MODES[mode], coordinates, slope=slope)


@converts("GridSample")
def grid_sample(node: Node) -> Tensor:
    given = node.attributes
    mode = given.choice("mode", ["bilinear", "bicubic", "nearest"], "bilinear").removeprefix("bi")
    edge = given.choice("padding_mode", ["zeros", "border", "reflection"], "zeros")
    on_corners = given.flag("align_corners", False)
    return warping.sample_grid(node.input(), node.input(1), mode, edge, on_corners=on_corners)


@converts("ROIAlign")
def roi_align(node: Node) -> Tensor:
    given, modes = node.attributes, ["asymmetric", "half_pixel_for_nn", "half_pixel"]
    mode, scale = given.choice("aligned_mode", modes, modes[0]), given.real("spatial_scale")
    corners = (node.floats(1) + 0.5 * (mode == "half_pixel")) * scale - 0.5 * (mode != modes[0])
    bins, ratio = (
        (given.integer("pooled_h"), given.integer("pooled_w")),
        given.integer("sampling_ratio"),
    )
    kind = "mean" if given.choice("mode", ["avg", "max"]) == "avg" else "max"
    x, images = node.floats(), node.indices(2)
    y = regions.align(x, corners, images, bins, ratio, kind, may_be_thin=mode != modes[0])
    return y if kind == "mean" else y.map("max", 0)  # OpenVINO's search starts from 0.
