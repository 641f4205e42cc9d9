"""Ops that work through their elements in order. Each has a kernel to itself."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from edgekiln.dtypes import Array, DType
from edgekiln.ir import Op, TensorType, require
from edgekiln.ops.elementwise import FUNCTIONS
from edgekiln.ops.reduction import REDUCERS
from edgekiln.symbolic import Dim, lower, upper


def _working_type(x: Array) -> npt.DTypeLike:
    """f16 is rounded once, at the end."""
    return np.float32 if x.dtype == np.float16 else x.dtype


class Sequential(Op):
    """The trait of ops that read back what they have written, so that nothing fuses into them."""


@dataclass(frozen=True)
class Accumulate(Sequential):
    """The running "sum" or "prod" along `axis`, each element included in its own."""

    kind: str
    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1, "expected 1 operand")
        (x,) = operands
        require(self.kind in ("sum", "prod") and x.dtype != DType.bool, f"no {self.kind} of {x}")
        require(0 <= self.axis < x.rank, f"there is no axis {self.axis}")
        return TensorType(x.dtype, x.shape)

    def reference(self, *operands: Array) -> Array:
        (x,) = operands
        running = np.cumsum if self.kind == "sum" else np.cumprod
        return running(x, self.axis, _working_type(x)).astype(x.dtype)


@dataclass(frozen=True)
class Scatter(Sequential):
    """`data[n, w]`, after row `positions[i]` has taken in `updates[i]`, for each `i` in turn.

    `kind` is "replace" or one of `REDUCERS`. A position outside the data is skipped.
    """

    kind: str

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 3, "expected 3 operands")
        data, positions, updates = operands
        require((positions.dtype, positions.rank) == (DType.i32, 1), "positions must be i32[m]")
        fits = data.rank == 2 and updates.shape == (*positions.shape, data.shape[1])
        require(fits and updates.dtype == data.dtype, f"cannot scatter {updates} into {data}")
        can_combine = self.kind in REDUCERS and data.dtype != DType.bool
        require(self.kind == "replace" or can_combine, f"no {self.kind!r} scatter of {data.dtype}")
        return TensorType(data.dtype, data.shape)

    def reference(self, *operands: Array) -> Array:
        data, positions, updates = operands
        result = data.astype(_working_type(data))
        for position, row in zip(positions, updates, strict=True):
            if 0 <= position < len(result):
                if self.kind != "replace":
                    row = FUNCTIONS[REDUCERS[self.kind]].reference(result[position], row)
                result[position] = row
        return result.astype(data.dtype)


@dataclass(frozen=True)
class Sort(Sequential):
    """For each row of `[rows, n]`, the positions of its `count` first elements in sorted order.

    Equal elements keep their order, and NaN is the greatest.
    """

    count: Dim
    descending: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 1 and operands[0].rank == 2, "expected one matrix")
        (x,) = operands
        require(x.dtype != DType.bool, "cannot sort bool")
        fits = lower(self.count) >= 0 and lower(x.shape[1] - self.count) >= 0
        require(fits, f"cannot take {self.count} of {x.shape[1]} elements")
        return TensorType(DType.i32, (x.shape[0], self.count))

    def reference(self, *operands: Array) -> Array:
        (x,) = operands
        if self.descending:
            order = x.shape[1] - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
        else:
            order = np.argsort(x, kind="stable")
        return np.asarray(order[:, : upper(self.count)], np.int32)


@dataclass(frozen=True)
class Suppress(Sequential):
    """Greedy non-maximum suppression, for each class of each image apart.

    The operands are boxes f32[images, n, 4] as (low, low, high, high) corners, their scores
    [images, classes, n], bools of that shape for those that may be kept, the overlap f32[1] beyond
    which a kept box removes a worse one, and the most to keep in a class, i64[1]. Overlap is
    intersection over union, and 0 for an empty box. Scores are ranked as by a descending `Sort`.

    The result has `count` places for each class: the positions of the boxes that are kept, best
    first, and then -1.
    """

    count: Dim

    def infer(self, *operands: TensorType) -> TensorType:
        require(len(operands) == 5 and operands[1].rank == 3, "expected 5 operands")
        scores = operands[1]
        images, classes, length = scores.shape
        expected = [
            (DType.f32, (images, length, 4)),
            (scores.dtype, scores.shape),
            (DType.bool, scores.shape),
            (DType.f32, (1,)),
            (DType.i64, (1,)),
        ]
        require([(x.dtype, x.shape) for x in operands] == expected, "the operands do not fit")
        require(scores.dtype != DType.bool, "cannot rank bool")
        fits = lower(self.count) >= 0 and lower(length - self.count) >= 0
        require(fits, f"cannot keep {self.count} of {length} boxes")
        return TensorType(DType.i32, (images, classes, self.count))

    def reference(self, *operands: Array) -> Array:
        boxes, scores, eligible, threshold, most = operands
        result = np.full((*scores.shape[:2], upper(self.count)), -1, np.int32)
        for row in np.ndindex(scores.shape[:2]):
            (order,) = Sort(scores.shape[2], descending=True).reference(scores[row][None])
            kept: list[int] = []
            for i in order[eligible[row][order]]:
                if len(kept) >= min(most[0], upper(self.count)):
                    break
                if not (_overlaps(boxes[row[0], kept], boxes[row[0], i]) > threshold[0]).any():
                    kept.append(i)
            result[row][: len(kept)] = kept
        return result


def _overlaps(others: Array, box: Array) -> Array:
    area, their_areas = ((x[..., 2:] - x[..., :2]).prod(-1) for x in (box, others))
    sides = np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2])
    shared = np.maximum(sides, 0).prod(-1)
    return np.where(shared > 0, shared / (their_areas + area - shared), 0)
