"""The order of the passes."""

from dataclasses import replace
from functools import partial

from edgekiln import schedule
from edgekiln.choices import Choices
from edgekiln.ir import Graph
from edgekiln.passes import (
    absorb,
    algebra,
    blocks,
    cleanup,
    gates,
    halves,
    lower,
    narrowing,
    no_ops,
    qdq,
    siblings,
    transposes,
    windows,
)
from edgekiln.passes.integers import (
    codes,
    contractions,
    proved_floats,
    proved_sums,
    recoding,
    scaling,
)
from edgekiln.passes.manager import Pass, only_where, rewriting, run_passes
from edgekiln.targets import Target

_TIDYING = (
    Pass("remove_dead", Graph.without_dead_nodes),
    rewriting("widen_halves", halves.compute_in_f32),
    rewriting("fold_constants", cleanup.fold_constants, *no_ops.RULES),
    Pass("merge_duplicates", cleanup.merge_duplicates),
)
SIMPLIFYING = (
    *_TIDYING,
    *qdq.PASSES,
    rewriting("fold_float_weights", cleanup.fold_constants, scaling.fold_float_weights),
    rewriting("eliminate_transposes", *no_ops.RULES, *transposes.RULES),
    rewriting("simplify", *no_ops.RULES, *algebra.RULES, *absorb.RULES),
)
_LOWER = rewriting("lower", *no_ops.RULES, *lower.RULES)
PORTABLE = (*SIMPLIFYING, _LOWER)


def in_integers(graph: Graph) -> Graph:
    """A quantised graph with the exact arithmetic of its compiled code. Others stay as they are."""
    return run_passes(graph, (*_TIDYING, *qdq.PASSES)) if qdq.has_scales(graph) else graph


def in_fixed_point(graph: Graph) -> Graph:
    """Like `in_integers`, but requantising as TFLite does."""
    return run_passes(graph, (*_TIDYING, *qdq.IN_FIXED_POINT))


def for_npu(graph: Graph) -> Graph:
    """Of a graph in fixed point. Source nodes stay whole, so that either side can take each."""
    steps = rewriting(
        "eliminate_transposes",
        cleanup.fold_constants,
        transposes.keep_names,
        *no_ops.RULES,
        transposes.cancel_transposes,
        transposes.merge_reshapes,
        absorb.distant_padding_into_window,
    )
    naming = rewriting("name_reshapes", transposes.name_reshaped)
    return run_passes(graph, (*_TIDYING, steps, *qdq.WITH_EVEN_CLAMPS, naming))


def _has_integers(graph: Graph) -> bool:
    return any(x.dtype.is_integer for node in graph.nodes for x in (*node.inputs, *node.results))


def _for_integers(target: Target, choices: Choices) -> tuple[Pass, ...]:
    tidy = *no_ops.RULES, *recoding.RULES
    by_floats = target.has_fma and choices.allows("float-requantizing")
    proved = [proved_floats.requantize_by_floats] if by_floats else []
    if not choices.allows("narrow-sums"):
        target = replace(
            target, instructions=tuple(i for i in target.instructions if not i.partial)
        )
    return only_where(
        _has_integers,
        rewriting(
            "merge_recodes", *tidy, recoding.move_before_widening, recoding.quantize_by_requantizing
        ),
        Pass("widen_for_each_reader", recoding.widen_for_each_reader),
        Pass("choose_codes", partial(codes.choose_codes, target=target)),
        rewriting("write_codes", cleanup.fold_constants, *tidy),
        rewriting("choose_instructions", *tidy, *contractions.rules(target)),
        # Any earlier, a layer's bytes would be i16 before it had chosen to take them as they are.
        rewriting("round_into_codes", recoding.recode_when_rounding),
        rewriting("shorten_sums", proved_sums.add_in_one_step, recoding.merge_recodes),
        rewriting("lower_scaling", *no_ops.RULES, recoding.idle_recode, *proved, *scaling.RULES),
    )


def _restructuring(target: Target) -> tuple[Pass, ...]:
    return (
        rewriting("restructure", *no_ops.RULES, *blocks.RULES, *windows.RULES),
        rewriting("move_squeezes", gates.pool_everything, gates.squeeze_before_convolving),
        rewriting("move_gates", cleanup.fold_constants, gates.gate_the_weights),
        Pass("merge_siblings", partial(siblings.merge_siblings, target=target)),
    )


def pipeline(target: Target, choices: Choices | None = None, threads: int = 1) -> tuple[Pass, ...]:
    choices = choices or Choices()
    return (
        *to_kernels(target, choices),
        *for_caches(target, choices, threads),
        *by_rows(target, choices),
    )


def to_kernels(target: Target, choices: Choices, *, is_small: bool = False) -> tuple[Pass, ...]:
    """The form that `is_small` keeps bytes as they are, and converts images a row at a time."""
    target = replace(target, keeps_bytes=True) if is_small else target
    images_first = rewriting("reorder_images", transposes.reorder_images_first)
    return (
        *SIMPLIFYING,
        *_for_integers(target, choices),
        *(_restructuring(target) if choices.allows("restructuring") else ()),
        *narrowing.passes(choices.precision, target),
        _LOWER,
        *([images_first] if is_small else ()),
        Pass("choose_layouts", schedule.choose_layouts),
        Pass("fuse", schedule.fuse),
    )


def for_caches(target: Target, choices: Choices, threads: int) -> tuple[Pass, ...]:
    """A microcontroller has no cache to stay in, so there strips only ever cost time."""
    if target.system == "none" or not choices.allows("strips"):
        return ()
    model = schedule.CacheModel(target, threads)
    return (Pass("run_in_strips", partial(schedule.run_in_strips, model=model, choices=choices)),)


def by_rows(target: Target, choices: Choices) -> tuple[Pass, ...]:
    rows = partial(schedule.run_by_rows, target=target, is_frugal=choices.is_frugal)
    return (Pass("run_by_rows", rows),) if choices.allows("rows") else ()


def for_gpu(choices: Choices) -> tuple[Pass, ...]:
    """Of a simplified graph. Every kernel costs a launch, so none is split to save it work."""
    rules = (
        *no_ops.RULES,
        *blocks.RULES,
        windows.compose_convolutions,
        windows.separate_maximum,
        gates.pool_everything,
    )
    return (
        *([rewriting("restructure", *rules)] if choices.allows("restructuring") else ()),
        *narrowing.for_gpu(choices.precision),
        _LOWER,
        Pass("choose_layouts", schedule.choose_layouts),
        Pass("fuse", schedule.fuse),
    )
