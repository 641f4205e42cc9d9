"""Element types, and the constants in the .bin file."""

import math
from collections.abc import Iterable

import ml_dtypes
import numpy as np

from edgekiln.dtypes import MODEL_DTYPES, Array, DType
from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.openvino.parsing import Layer, reading
from edgekiln.frontends.refusal import refuse_if
from edgekiln.ir import TensorType, require

_DTYPES = {dtype.name: dtype for dtype in MODEL_DTYPES} | {"boolean": DType.bool}
_SHORT_FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
_NIBBLES = {
    "u4": np.arange(16, dtype=np.uint8),
    "i4": np.roll(np.arange(-8, 8, dtype=np.int8), 8),
}
_ALIGNMENT = 64


def element_type(name: str) -> DType:
    """By either spelling, as in "f16" and "FP16"."""
    name = name.lower().replace("fp", "f")
    refuse_if(name not in _DTYPES, f"the element type {name!r} is not supported")
    return _DTYPES[name]


class Weights:
    def __init__(self, data: bytes | None, constants: Iterable[Layer]) -> None:
        """Checks that the file is the one that the `constants` lie in."""
        self._data = data or b""
        self._arrays: dict[Layer, Array] = {}
        needed, size = max(map(_end, constants), default=0), len(self._data)
        if needed and data is None:
            raise ModelError("its weights are missing: the .bin file must lie beside the .xml file")
        if needed > size:
            raise ModelError(f"its .bin file is cut short: it has {size:,} of {needed:,} bytes")
        # Nothing else ties the two files together, and copies in several precisions are common.
        if size > 1.5 * needed + _ALIGNMENT:
            problem = f"it has {size:,} bytes, and the layers read {needed:,}"
            raise ModelError(f"its .bin file is that of another model or precision: {problem}")

    def array(self, layer: Layer) -> Array:
        """Read once, so that graphs for different shapes share their weights.

        Floats have at least single precision, and integers at least a byte.
        """
        if layer not in self._arrays:
            self._arrays[layer] = self._read(layer)
        return self._arrays[layer]

    def _read(self, layer: Layer) -> Array:
        given = layer.attributes
        kind, shape = given.text("element_type"), tuple(given.integers("shape"))
        require(min(shape, default=0) >= 0, f"its shape is {list(shape)}")
        limits.check_tensor(TensorType(DType.u8, shape))
        raw = np.frombuffer(self._data, np.uint8, given.integer("size"), given.integer("offset"))
        count = math.prod(shape)

        def holding(bits: int) -> Array:
            size = (count * bits + 7) // 8
            fits = raw.size in (size, max(size, 1))  # An empty constant may be given a byte.
            require(fits, f"its {raw.size} bytes are not those of {kind}{list(shape)}")
            return raw[:size]

        if kind in _NIBBLES:
            pairs = holding(4)
            flat = _NIBBLES[kind][np.stack([pairs & 15, pairs >> 4], 1).reshape(-1)[:count]]
        elif kind == "u1":
            flat = np.unpackbits(holding(1), count=count)
        elif kind in _SHORT_FLOATS:
            short = np.dtype(_SHORT_FLOATS[kind])
            flat = holding(8 * short.itemsize).view(short).astype(np.float32)
        elif (dtype := element_type(kind)) == DType.bool:
            flat = holding(8) != 0
        else:
            flat = np.require(holding(8 * dtype.size).view(dtype.numpy), requirements="A")
        return flat.reshape(shape)


def _end(layer: Layer) -> int:
    with reading(f"layer {layer.name!r}"):
        offset, size = layer.attributes.integer("offset"), layer.attributes.integer("size")
        require(min(offset, size) >= 0, "its offset or its size is negative")
    return offset + size
