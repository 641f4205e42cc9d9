"""A tensor, as LiteRT describes it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from edgekiln.frontends.tflite.parsing import TensorInfo

Details: TypeAlias = dict[str, Any]

_STAND_INS = {"string": np.bytes_, "int4": np.int8, "int2": np.int8, "uint4": np.uint8}


def details(info: TensorInfo, index: int, shape: Sequence[int]) -> Details:
    """`shape` is the present one, which need not be the file's."""
    coding = info.quantization
    scales, zero_points = (coding.scales, coding.zero_points) if coding else ((), ())
    signature = [-1 if axis in info.open_axes else size for axis, size in enumerate(info.shape)]
    return {
        "name": info.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(signature if info.open_axes else shape, np.int32),
        "dtype": _scalar_type(info.element_type),
        "quantization": (scales[0], zero_points[0]) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(scales, np.float32),
            "zero_points": np.array(zero_points, np.int32),
            "quantized_dimension": (coding and coding.axis) or 0,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


def _scalar_type(element_type: str) -> type:
    return _STAND_INS.get(element_type) or np.sctypeDict.get(element_type, np.object_)
