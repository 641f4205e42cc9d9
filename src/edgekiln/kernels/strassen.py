"""One level of Strassen's product, for a wide 1×1 convolution.

The 2×2 blocks are two neighbouring pixels by two neighbouring vectors of channels.
"""

from collections.abc import Sequence

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.ir import Index
from edgekiln.kernels.bilinear import F32, BilinearKernel
from edgekiln.kernels.memory import lane
from edgekiln.loops import Value
from edgekiln.symbolic import Dim


class StrassenKernel(BilinearKernel):
    def transformed_weights(self, weights: Array) -> Array:
        outputs, inputs = (n // 2 for n in weights.shape[:2])
        blocks = weights.reshape(-1, 2, self.lanes, inputs // self.lanes, 2, self.lanes)
        (e, f), (g, h) = blocks.transpose(4, 1, 0, 2, 3, 5).reshape(2, 2, outputs, inputs)
        return np.stack([e + h, e, f - h, g - e, h, e + f, g + h], 1)

    def transformed_data(self, k: Dim, lanes: int) -> Sequence[Value]:
        a, b, c, d = (
            self.b.load(self.pixel(0, j), 2 * k + half, F32, lanes)
            for j in (0, 1)
            for half in (0, lanes)
        )
        return a + d, c + d, a, d, a + b, c - a, b - d

    def finish_tile(self, corner: Index, lanes: int, sums: Value, rows: Dim) -> None:
        m1, m2, m3, m4, m5, m6, m7 = (self.sum_of(sums, product) for product in range(7))
        image, channel, y, x = corner
        low, high = (2 * channel + half + lane(lanes) for half in (0, lanes))
        self.finish_row(
            [
                [((image, low, y, x), m1 + m4 - m5 + m7), ((image, high, y, x), m3 + m5)],
                [((image, low, y, x + 1), m2 + m4), ((image, high, y, x + 1), m1 - m2 + m3 + m6)],
            ]
        )
