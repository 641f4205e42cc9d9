"""The order of the passes."""

from functools import partial

from edgekiln import schedule
from edgekiln.ir import Graph
from edgekiln.passes import absorb, algebra, cleanup, halves, lower, no_ops, transposes
from edgekiln.passes.manager import Pass, rewriting
from edgekiln.targets import Target

PORTABLE = (
    Pass("remove_dead", Graph.without_dead_nodes),
    rewriting("widen_halves", halves.compute_in_f32),
    rewriting("fold_constants", cleanup.fold_constants, *no_ops.RULES),
    Pass("merge_duplicates", cleanup.merge_duplicates),
    rewriting("eliminate_transposes", *no_ops.RULES, *transposes.RULES),
    rewriting("simplify", *no_ops.RULES, *algebra.RULES, *absorb.RULES),
    rewriting("lower", *no_ops.RULES, *lower.RULES),
)


def pipeline(target: Target) -> tuple[Pass, ...]:
    return (
        *PORTABLE,
        Pass("choose_layouts", schedule.choose_layouts),
        Pass("fuse", schedule.fuse),
        Pass("run_in_strips", partial(schedule.run_in_strips, target=target)),
        Pass("run_by_rows", partial(schedule.run_by_rows, target=target)),
    )
