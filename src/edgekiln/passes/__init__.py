"""Named rewrites of the graph, and the list that orders them."""

from edgekiln.passes.manager import Observer, Pass, run_passes
from edgekiln.passes.pipeline import PORTABLE, pipeline

__all__ = ["PORTABLE", "Observer", "Pass", "pipeline", "run_passes"]
