"""Turns k vectors of channels into the operands of a dot instruction, which sums along k."""

from collections.abc import Sequence

from edgekiln.dtypes import DType
from edgekiln.loops import Value, joined
from edgekiln.targets import Instruction

_SEGMENT_BYTES = 16  # Shuffles are cheapest when nothing leaves its segment of a register.
_DOUBLED = {1: DType.u16, 2: DType.u32}


def channel_order(instruction: Instruction, lanes: int) -> list[int]:
    """The channel of each sum that `interleaved` operands give, end to end."""
    if lanes <= instruction.n:
        return list(range(lanes))
    segment = _SEGMENT_BYTES // instruction.left.size
    run = segment // instruction.k
    return sorted(range(lanes), key=lambda channel: channel % segment // run)


def interleaved(instruction: Instruction, vectors: Sequence[Value]) -> list[Value]:
    """One operand from up to n channels, or k operands from n × k channels.

    Missing vectors meet zero weights, so they hold whatever is cheapest.
    """
    n, k = instruction.n, instruction.k
    if k == 1:
        return list(vectors)
    if vectors[0].lanes > n:
        filled = [*vectors, *[vectors[-1]] * (k - len(vectors))]
        return [x.reinterpret(instruction.left) for x in _zipped(filled)]
    first, *others = (x.widened(n, 0) for x in vectors)
    if not others:
        return [first.reinterpret(first.dtype.unsigned).convert(DType.u32).reinterpret(first.dtype)]
    picks = [min(t, len(others)) * n + j for j in range(n) for t in range(k)]
    return [joined([first, *others]).shuffle(picks)]


def _zipped(vectors: Sequence[Value]) -> list[Value]:
    if not (half := len(vectors) // 2):
        return list(vectors)
    pairs = zip(_zipped(vectors[:half]), _zipped(vectors[half:]), strict=True)
    return [_zipped_half(x, y, which) for x, y in pairs for which in (0, 1)]


def _zipped_half(x: Value, y: Value, which: int) -> Value:
    """Half of each segment of both, in turns. Each pair becomes one element."""
    half = _SEGMENT_BYTES // x.dtype.size // 2
    picks = [i + side for i in range(x.lanes) if i // half % 2 == which for side in (0, x.lanes)]
    return x.shuffle(picks, y).reinterpret(_DOUBLED[x.dtype.size])
