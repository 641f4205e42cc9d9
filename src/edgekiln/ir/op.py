"""What every op defines."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from edgekiln.dtypes import Array
from edgekiln.ir.types import TensorType
from edgekiln.symbolic import Dim


class Op(ABC):
    """An operation and its attributes: a frozen dataclass whose fields are the attributes.

    Ops are pure, so equal ops on the same operands give the same results.
    """

    registry: ClassVar[dict[str, type[Op]]] = {}
    mnemonic: ClassVar[str]
    folds: ClassVar[bool] = True
    """Whether its reference is quick enough to run while compiling."""
    defines_symbol: ClassVar[bool] = False
    """If so, later shapes may depend on it even where nothing reads its results."""

    def __init_subclass__(cls) -> None:
        cls.mnemonic = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        Op.registry[cls.mnemonic] = cls

    @abstractmethod
    def infer(self, *operands: TensorType) -> TensorType | tuple[TensorType, ...]:
        """The result types. Raises InvalidGraph if the operands do not suit the op."""

    @abstractmethod
    def reference(self, *operands: Array) -> Array | tuple[Array, ...]:
        """The meaning, in plain NumPy. It serves constant folding and tests, never a run."""

    def macs(self, operands: Sequence[TensorType], result: TensorType) -> Dim:
        """Multiply-accumulates, counted for convolutions and matrix products only."""
        return 0

    def rows_needed(
        self, operand: TensorType, result: TensorType, axis: int, start: Dim, stop: Dim
    ) -> tuple[Dim, Dim]:
        """Which positions along `axis` of a same-rank operand give the result's `start..stop`."""
        return 0, operand.shape[axis]
