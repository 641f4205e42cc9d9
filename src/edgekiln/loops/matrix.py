"""The meaning of a target's multiply-accumulate instructions, in loop IR.

Any host can run it, so a tiling for any instruction shape can be tested anywhere.
"""

from collections.abc import Sequence

from edgekiln.loops.builder import Value, Variable
from edgekiln.targets import Instruction


def multiply_accumulate(
    instruction: Instruction, sums: Sequence[Variable], left: Value, rights: Sequence[Value]
) -> None:
    """Add `left` (m×k) times each of `rights` (n×k) to its own one of `sums` (m×n)."""
    m, n, k = instruction.m, instruction.n, instruction.k
    left = left.convert(instruction.accumulator)
    for t in range(k):
        column = left.shuffle([i * k + t for i in range(m) for _ in range(n)])
        for total, right in zip(sums, rights, strict=True):
            row = right.convert(instruction.accumulator).shuffle(list(range(t, n * k, k)) * m)
            total.set(column.fma(row, total))
