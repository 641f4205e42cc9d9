"""Inputs for when the user has none."""

from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.package import Tensor
from edgekiln.symbolic import upper


def random_inputs(tensors: Sequence[Tensor]) -> dict[str, Array]:
    """The same arrays on every call. A range of sizes is at its largest."""
    generator = np.random.default_rng(0)

    def sample(dtype: DType, shape: list[int]) -> Array:
        if dtype.is_float:
            return generator.standard_normal(shape, np.float32)
        if dtype.is_integer and dtype.size == 1:
            return generator.integers(0, 256, shape, np.uint8)
        # Wider integers are mostly indices or masks, which larger values would not fit.
        return generator.integers(0, 2, shape)

    return {
        t.name: sample(t.dtype, [upper(dim) for dim in t.shape]).astype(t.dtype.numpy)
        for t in tensors
    }
