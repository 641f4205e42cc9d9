"""Named rewrites of the graph, and the list that orders them."""

from edgekiln.passes.manager import Observer, Pass, run_passes
from edgekiln.passes.pipeline import (
    PORTABLE,
    SIMPLIFYING,
    for_gpu,
    for_npu,
    in_fixed_point,
    in_integers,
    pipeline,
)

__all__ = [
    "PORTABLE",
    "SIMPLIFYING",
    "Observer",
    "Pass",
    "for_gpu",
    "for_npu",
    "in_fixed_point",
    "in_integers",
    "pipeline",
    "run_passes",
]
