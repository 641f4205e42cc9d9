"""The code of the steps that steer a run. Each gives the distance to the step that follows it."""

from collections.abc import Mapping

from edgekiln.dtypes import DType
from edgekiln.kernels import Site
from edgekiln.loops import Value, maths
from edgekiln.schedule import Count, Jump, Test
from edgekiln.symbolic import Symbol


def steer(
    step: Jump | Test | Count, site: Site, frame: Value, slots: Mapping[Symbol, int]
) -> Value:
    b = site.b
    scalars = [site.bind(view).load((0,) * len(view.shape)) for view in step.views]
    match step:
        case Jump(distance):
            return b.word(distance)
        case Test(distance, _, counter, trips):
            # Read as a word, since the symbol's own bounds say that it never reaches `trips`.
            scalars += [b.load(frame, slots[counter], DType.i64) < b.word(trips)] if counter else []
            for holds in scalars:
                with b.when(~holds):
                    b.leave(distance)
        case Count(unknown, "zero"):
            b.store(frame, slots[unknown], b.word(0))
        case Count(unknown, "next"):
            b.store(frame, slots[unknown], b.load(frame, slots[unknown], DType.i64) + 1)
        case Count(unknown, "read", _, limit):
            wanted = maths.maximum(scalars[0].convert(DType.i64), 0)
            b.store(frame, slots[unknown], maths.minimum(wanted, b.word(limit)))
    return b.word(1)
