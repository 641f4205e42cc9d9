"""Targets, as data."""

from edgekiln.targets.catalog import BOARDS, TARGETS, detect_host, find
from edgekiln.targets.description import Instruction, Target

__all__ = ["BOARDS", "TARGETS", "Instruction", "Target", "detect_host", "find"]
