"""Looking bytes up in a table of 256."""

from edgekiln.dtypes import DType
from edgekiln.loops import Value, joined
from edgekiln.targets import Target


def look_up(table: Value, x: Value, target: Target) -> Value:
    b, lanes = x.builder, target.lanes(DType.u32)
    if not target.has_permute or 4 * target.vector_bytes < 256 or x.lanes <= 2:
        positions = (b.index(x.shuffle([i]), 0, 255) for i in range(x.lanes))
        return joined([b.load(table, i, DType.u8) for i in positions])
    if x.lanes > lanes:
        pieces = (range(x.lanes)[start : start + lanes] for start in range(0, x.lanes, lanes))
        return joined([look_up(table, x.shuffle(piece), target) for piece in pieces])
    # The table is four vectors of words. Pick each byte's word, and shift the byte down.
    index = x.convert(DType.u32).widened(lanes, 0)
    parts = [b.load(table, i * lanes, DType.u32, lanes) for i in range(4)]
    low, high = ((index >> 2).apply("permute", *pair) for pair in (parts[:2], parts[2:]))
    word = (index < 128).select(low, high)
    return word.apply("shr", (index << 3) & 24).convert(DType.u8).shuffle(range(x.lanes))
