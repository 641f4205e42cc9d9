"""Whether a layer is within one NPU's limits."""

import numpy as np

from edgekiln.backends.npu.layers import ADD_SHIFT, Layer
from edgekiln.targets.npu import Npu

_MOST_EXTENT = (1 << 16) - 1
_MOST_SHIFT = 63
_MOST_WEIGHT_SUM = 127 << 16


def obstacle(layer: Layer, npu: Npu) -> str:
    """Why the NPU cannot run it, or nothing."""
    for kind in layer.kind, *(["lookup"] if layer.table is not None else []):
        if kind not in npu.kinds:
            return f"the NPU has no {kind}"
    windows = layer.rows, layer.columns
    limits = (
        ("stride", max(w.stride for w in windows), npu.most_stride),
        ("dilation", max(w.dilation for w in windows), npu.most_dilation),
        ("window", max(w.reach for w in windows), npu.most_window),
        ("upsampling factor", layer.factor, npu.most_upsampling),
        (
            "longest side",
            max(*layer.shape, *(x.channels.stop for x in layer.operands)),
            _MOST_EXTENT,
        ),
    )
    for what, size, most in limits:
        if size > most:
            return f"its {what} is {size}, and the NPU's most is {most}"
    if layer.kind == "max_pool" and any(w.dilation > 1 for w in windows):
        return "the NPU's pools have no dilation"
    if layer.weights is not None:
        most = (1 << npu.weight_bits - 1) - 1
        if not -most - (npu.weight_bits == 8) <= layer.weights.min() <= layer.weights.max() <= most:
            return f"its weights need more than {npu.weight_bits} bits"
    return _beyond_registers(layer) if npu.is_ethos else ""


def _beyond_registers(layer: Layer) -> str:
    """What an Ethos-U's registers and accumulators cannot hold."""
    if layer.scale and not 0 <= layer.scale.shift.min() <= layer.scale.shift.max() <= _MOST_SHIFT:
        return f"its scale needs a shift outside 0 to {_MOST_SHIFT}"
    if any(x.scale and not ADD_SHIFT <= x.scale.shift[0] <= _MOST_SHIFT for x in layer.operands):
        return "its terms' scales are too far apart"
    if layer.weights is not None:
        weights = layer.weights.reshape(len(layer.weights), -1).astype(np.int16)
        if abs(weights).sum(axis=1).max() > _MOST_WEIGHT_SUM:
            return "its sums could overflow"
    return ""
