"""Decides whether a convolution takes a scheme with fewer multiplies, and which."""

from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import DType
from edgekiln.kernels.bilinear import BilinearKernel
from edgekiln.kernels.memory import Memory
from edgekiln.kernels.site import Site
from edgekiln.kernels.strassen import StrassenKernel
from edgekiln.kernels.winograd import WinogradKernel
from edgekiln.ops import Conv, Fused
from edgekiln.schedule.bilinear import STRASSEN, WINOGRAD, Scheme, Sizes, ranked_methods
from edgekiln.symbolic import typical

_LEAST_CHANNELS = {"winograd": 8, "strassen": 256}
_LARGEST_WEIGHT = 2.0**100  # Sums of larger ones could overflow where no result does.


def shortcut(
    site: Site, op: Fused, operands: Sequence[Memory], result: Memory
) -> BilinearKernel | None:
    conv = op.anchor
    if not (conv and isinstance(conv.op, Conv)):
        return None
    x, weights = conv.inputs
    if x.dtype != DType.f32 or x.constant is not None or weights.constant is None:
        return None
    outputs, inputs = weights.type.static_shape[:2]
    strides = operands[op.body.inputs.index(x)].view.strides
    if not (strides and strides[1] == 1 and (schemes := _schemes(site, conv.op, inputs, outputs))):
        return None
    images, _, height, width = (max(1, typical(dim)) for dim in conv.result.shape)
    layer = Sizes(conv.op.size[0], images, height, width, inputs, outputs)
    methods = ranked_methods(layer, schemes, site.target, site.threads)
    if site.packs_alike:
        usual = ranked_methods(layer.nominal(), schemes, site.target, 1)[0].scheme
        methods = [method for method in methods if method.scheme == usual]
    method = site.choices.pick(f"method of {layer}", methods)
    if not (method.scheme and np.abs(weights.constant).max() < _LARGEST_WEIGHT):
        return None
    kernel = StrassenKernel if method.scheme == STRASSEN else WinogradKernel
    return kernel(site, op, operands, result, method)


def _schemes(site: Site, op: Conv, inputs: int, outputs: int) -> Sequence[Scheme]:
    def suits(technique: str) -> bool:
        return site.choices.allows(technique) and min(inputs, outputs) >= _LEAST_CHANNELS[technique]

    if op == Conv(size=(3, 3), before=op.before, after=op.after) and suits("winograd"):
        return WINOGRAD
    pair = 2 * site.target.lanes(DType.f32)
    halves_evenly = inputs % pair == outputs % pair == 0
    is_pointwise = op == Conv(size=(1, 1), strides=op.strides)
    return [STRASSEN] if is_pointwise and halves_evenly and suits("strassen") else []
