"""Decisions about layout, fusion, tiling and memory. Kernels carry them out."""

from edgekiln.schedule.caches import CacheModel
from edgekiln.schedule.fusion import fuse
from edgekiln.schedule.layouts import choose_layouts
from edgekiln.schedule.memory import MemoryPlan, aligned, plan_memory
from edgekiln.schedule.rows import run_by_rows
from edgekiln.schedule.steps import Compute, Count, Jump, Step, Test
from edgekiln.schedule.storage import assign_storage
from edgekiln.schedule.strips import run_in_strips
from edgekiln.schedule.views import Buffer, View

__all__ = [
    "Buffer",
    "CacheModel",
    "Compute",
    "Count",
    "Jump",
    "MemoryPlan",
    "Step",
    "Test",
    "View",
    "aligned",
    "assign_storage",
    "choose_layouts",
    "fuse",
    "plan_memory",
    "run_by_rows",
    "run_in_strips",
]
