"""Targets, as data."""

from edgekiln.targets.catalog import (
    BOARDS,
    TARGETS,
    detect_host,
    find,
    find_npu,
    names_a_gpu,
    names_an_npu,
)
from edgekiln.targets.description import Gpu, Instruction, Target

__all__ = [
    "BOARDS",
    "TARGETS",
    "Gpu",
    "Instruction",
    "Target",
    "detect_host",
    "find",
    "find_npu",
    "names_a_gpu",
    "names_an_npu",
]
