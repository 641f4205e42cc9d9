"""What the compiler knows about a chip. Generators read these facts, never a target's name."""

from dataclasses import dataclass

from edgekiln.dtypes import DType


@dataclass(frozen=True)
class Instruction:
    """A multiply-accumulate of an m×k matrix by a k×n one into m×n sums.

    `sums[i * n + j] += Σ left[i * k + t] * right[j * k + t]`, with the operands widened to the
    accumulator's type first. A vector FMA is 1×lanes×1, `sdot` 1×4×4 and `smmla` 2×2×8.
    """

    left: DType
    right: DType
    accumulator: DType
    m: int
    n: int
    k: int
    name: str = ""
    """What the renderers call it. One without a name is written out as its meaning."""
    partial: DType | None = None
    """A narrower type that products pass through, and can overflow. Each sum has several of these,
    which share its k products evenly, and they may gather several steps before they are flushed."""
    spare_registers: int = 0
    most_abreast: int = 8
    """How many of it a register tile may have side by side."""


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    cpu: str
    """The processor, as LLVM names it."""
    requires: frozenset[str]
    """The CPU features that its code needs, as Linux names them."""
    vector_bytes: int
    registers: int
    """How many vector registers there are."""
    l1_bytes: int
    l2_bytes: int
    """Each core's share of the second-level cache."""
    has_fma: bool = True
    has_masks: bool = False
    """Whether part of a vector loads and stores as cheaply as all of it."""
    has_permute: bool = False
    """Whether one instruction picks the words of two vectors by a vector of positions."""
    features: str = ""
    """What LLVM may use beyond the processor's own."""
    instructions: tuple[Instruction, ...] = ()
    """Multiply-accumulates that beat a plain vector one, best first."""

    @property
    def triple(self) -> str:
        return f"{self.architecture}-unknown-linux-gnu"

    def lanes(self, dtype: DType) -> int:
        return max(1, self.vector_bytes // dtype.size)

    def plain_instruction(self, left: DType, right: DType, accumulator: DType) -> Instruction:
        """One element times a vector, which every target can do for every type."""
        return Instruction(left, right, accumulator, 1, self.lanes(accumulator), 1)
